"""`recordio pack`, for every benchmark that packs."""

from __future__ import annotations

import subprocess
import sysconfig
from pathlib import Path


def pack_command(source: Path, out: Path, *flags: str, kind: str = "images") -> list[str]:
    # Unlike `python -m`, the script never imports a checkout that is in the working folder.
    program = [str(Path(sysconfig.get_path("scripts"), "recordio"))]
    return [*program, "pack", kind, str(source), str(out), "--no-progress", *flags]


def pack_images(source: Path, out: Path, *flags: str) -> None:
    subprocess.run(pack_command(source, out, *flags), check=True, stdout=subprocess.DEVNULL)
