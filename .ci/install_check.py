"""Installs the package as a user would, outside the checkout, and runs the README's main job.

    python .ci/install_check.py {wheel,sdist,git} [--python PYTHON] [--oldest] [--no-compiler]

It checks what is committed. An epoch's batches must be those of the frozen sample in the tests,
however the package was installed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def require(condition, problem):
    if not condition:
        sys.exit(problem)


def built(kind, python, work):
    """What to give pip."""
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    run("git", "clone", ROOT, work / "clone")
    run(python, "-m", "venv", work / "builder")
    run(work / "builder/bin/pip", "install", "build")
    run(work / "builder/bin/python", "-m", "build", f"--{kind}", "-o", "dist", "clone", cwd=work)
    (file,) = (work / "dist").iterdir()
    if kind == "wheel":
        names = zipfile.ZipFile(file).namelist()
        packages = {name.split("/")[0] for name in names if ".dist-info/" not in name}
        require(packages == {"loader", "recordio", "recordio_tools"}, f"it holds {packages}")
        require(all(f"{name}/py.typed" in names for name in packages), "py.typed is missing")
        require("abi3" in file.name or "cp310" in file.name, f"{file.name} is not abi3")
    return file


def oldest_dependencies():
    block = re.search(
        r"^dependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.M | re.S
    )
    return [f"{name}=={least}.0.*" for name, least in re.findall(r'"(.*)>=(.*)"', block[1])]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["wheel", "sdist", "git"])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--oldest", action="store_true", help="the least declared dependencies")
    parser.add_argument("--no-compiler", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        python, pins = work / "env/bin/python", oldest_dependencies() if options.oldest else []
        package = built(options.kind, options.python, work)
        run(options.python, "-m", "venv", work / "env")
        environment = os.environ | ({"CC": "/no/compiler"} if options.no_compiler else {})
        run(python, "-m", "pip", "install", "--no-cache-dir", package, *pins, env=environment)

        version = run(work / "env/bin/recordio", "--version", cwd=work)
        status = "not built" if options.no_compiler else "in use"
        require(f"native extension {status}" in version.stdout, version.stdout)
        demo = run(python, ROOT / "examples/demo.py", cwd=work)
        accuracy = float(re.search(r"held-out images: ([\d.]+)%", demo.stdout)[1])
        require(accuracy >= 90, demo.stdout)
        require(("not built" in demo.stderr) == options.no_compiler, demo.stderr)
        run(python, "-m", "pip", "install", "pytest", "pytest-timeout", "hypothesis")
        shutil.copytree(ROOT / "tests", work / "tests")
        run(python, "-m", "pytest", "tests/test_release.py", cwd=work)
        print(*sys.argv[1:], f"-> extension {status}, demo {accuracy}%, release tests pass")


if __name__ == "__main__":
    main()
