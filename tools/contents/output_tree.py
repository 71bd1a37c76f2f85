"""A new folder that takes files under names from a dataset, which cannot be trusted."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from recordio import RecordError

# Under what common file systems allow, with room to tell duplicates apart.
_LONGEST_NAME, _LONGEST_PATH, _LONGEST_SUFFIX = 255, 900, 16

if sys.platform == "win32":
    _FORBIDDEN = re.compile(
        r'[\x00-\x1f\\:*?"<>|]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$))', re.IGNORECASE
    )
else:
    _FORBIDDEN = re.compile(r"\x00|^\.\.$")


class OutputFile:
    """A file that is whole when its `with` block ends, or else is removed. Errors name it.

    A temporary file has no name of its own, so it takes the `path` of the file that it is for.
    """

    def __init__(self, file: IO[bytes], path: Path, *, temporary: bool = False) -> None:
        self._file = file
        self._path = path
        self._temporary = temporary

    def write(self, data: bytes) -> None:
        with self._named():
            self._file.write(data)

    def copy_to(self, other: OutputFile) -> None:
        with self._named():
            self._file.seek(0)
        while block := self._file.read(1 << 20):
            other.write(block)

    @contextlib.contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._discard()
            raise RecordError(
                f"cannot write {self._path}: {error.strerror}. The unfinished file was removed. "
                "Make room, or write to another disk."
            ) from None

    def _discard(self) -> None:
        with contextlib.suppress(OSError):  # Closing tries to write the rest again.
            self._file.close()
        if not self._temporary:
            self._path.unlink(missing_ok=True)

    def __enter__(self) -> OutputFile:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure:
            self._discard()
        else:
            with self._named():
                self._file.close()


class OutputTree:
    """Writes only into folders that it made itself, so it follows no link and replaces nothing."""

    def __init__(self, path: str) -> None:
        self._root = Path(path)
        self._root.mkdir(parents=True, exist_ok=True)
        if any(self._root.iterdir()):
            raise RecordError(f"{path} is not empty. Choose a new or empty folder.")
        self._folders: dict[tuple[Path, str], Path] = {}
        self._clashes = 0

    def create(self, name: str) -> tuple[OutputFile, str]:
        """A new file, and its name: `name` itself where that is safe and free."""
        steps = [_safe_step(step) for step in name.split("/") if step not in ("", ".")] or ["_"]
        if len(os.fsencode("/".join(steps))) > _LONGEST_PATH:
            steps = steps[-1:]
        folder = self._root
        for step in steps[:-1]:
            folder = self._subfolder(folder, step)
        path = folder / steps[-1]
        while True:
            try:
                return OutputFile(path.open("xb"), path), path.relative_to(self._root).as_posix()
            except (FileExistsError, PermissionError):  # Windows says the latter of a folder.
                if not os.path.lexists(path):
                    raise
                path = folder / self._another_name(steps[-1])

    def write(self, name: str, data: bytes) -> str:
        file, name = self.create(name)
        with file:
            file.write(data)
        return name

    def _subfolder(self, parent: Path, name: str) -> Path:
        path = parent / name
        while (parent, name) not in self._folders:
            try:
                path.mkdir()
                self._folders[parent, name] = path
            except FileExistsError:
                path = parent / self._another_name(name)
        return self._folders[parent, name]

    def _another_name(self, name: str) -> str:
        self._clashes += 1
        return _fitted(name, f"~{self._clashes}")


def _safe_step(step: str) -> str:
    try:
        os.fsencode(step)
    except UnicodeEncodeError:
        step = step.encode("ascii", "replace").decode().replace("?", "_")
    return _fitted(_FORBIDDEN.sub("_", step), "")


def _fitted(name: str, mark: str) -> str:
    """`name` with `mark` before its suffix, and no longer than a file's name may be."""
    stem, suffix = os.path.splitext(name)
    if len(suffix) > _LONGEST_SUFFIX:
        stem, suffix = name, ""
    stem = stem[:_LONGEST_NAME]
    while len(os.fsencode(stem + mark + suffix)) > _LONGEST_NAME:
        stem = stem[:-1]
    return stem + mark + suffix
