"""CI cannot pass by skipping."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("reason", "native", "passes"),
    [
        ("needs a GPU", True, True),
        ("needs the extension", False, True),
        ("needs the extension", True, False),
    ],
)
def test_a_skip_fails_in_ci(tmp_path, reason, native, passes):
    (tmp_path / "conftest.py").write_text(Path(__file__).with_name("conftest.py").read_text())
    (tmp_path / "test_a.py").write_text(f"import pytest\ndef test(): pytest.skip({reason!r})")
    (tmp_path / "test_b.py").write_text(
        f"import pytest\npytest.importorskip('x', None, {reason!r})"
    )
    variables = {"CI": "1", "RECORDIO_NO_NATIVE": str(int(not native))}
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "--continue-on-collection-errors"],
        cwd=tmp_path,
        env=os.environ | variables | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert ("2 skipped" if passes else "1 failed, 1 error") in run.stdout
    assert (run.returncode == 0) == passes
