"""`recordio pack images`, for every benchmark that packs photos."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path


def pack_command(source: Path, out: Path, *flags: str) -> list[str]:
    program = [sys.executable, "-m", "recordio_tools"]
    return [*program, "pack", "images", str(source), str(out), "--no-progress", *flags]


def pack_images(source: Path, out: Path, *flags: str) -> None:
    subprocess.run(pack_command(source, out, *flags), check=True, stdout=subprocess.DEVNULL)
