"""The manual's snippets run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from public_api import commands

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def path_of(page):
    return page.relative_to(ROOT).as_posix()


def program_of(page):
    """The page's Python blocks at their own line numbers, so that a traceback points at them."""
    text, lines = page.read_text(), []
    for block in BLOCK.finditer(text):
        if not block[1]:
            lines += [""] * (text.count("\n", 0, block.start(2)) - len(lines))
            lines += block[2].splitlines()
    return "\n".join(lines)


@pytest.mark.parametrize("page", list(filter(program_of, PAGES)), ids=path_of)
def test_snippets_run(page, tmp_path):
    (tmp_path / "page.py").write_text(program_of(page))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    run = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    extra = re.search(
        r"ModuleNotFoundError: .*\b(torch|torchvision|albumentations|ray|fsspec|s3fs|aiohttp)\b",
        run.stderr,
    )
    if extra and not os.environ.get("CI"):
        pytest.skip(f"{extra[1]} is not installed")
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=path_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [path for path in map(path_of, PAGES[1:]) if f"({path})" not in readme] == []


def test_every_command_and_flag_is_documented():
    text = (ROOT / "docs/reference/command-line.md").read_text()
    for name, command in commands():
        flags = [param.opts[0] for param in command.params if isinstance(param, click.Option)]
        missing = [word for word in (name, *flags) if not re.search(rf"{word}(?![\w-])", text)]
        assert missing == [], name
