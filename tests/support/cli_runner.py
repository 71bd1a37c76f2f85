"""Runs the `recordio` command, in this process or as a real one."""

import subprocess
import sys

from click.testing import CliRunner

from recordio_tools.cli import main


def run(*arguments):
    """click's Result, with exit_code, stdout, stderr and output. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    """The standard output of a command that must work."""
    result = run(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def fail(*arguments):
    """Everything printed by a command that must fail."""
    result = run(*arguments)
    assert result.exit_code != 0, result.output
    return result.output


def command(*arguments):
    """The argument list that starts a real process."""
    return [sys.executable, "-m", "recordio_tools", *map(str, arguments)]


def run_process(*arguments, **options):
    """A finished real process, with its output as text. `options` go to subprocess.run."""
    finished = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert "Traceback" not in finished.stderr, finished.stderr
    return finished
