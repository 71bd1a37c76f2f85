"""A new folder that takes files under names from a dataset, which cannot be trusted."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Literal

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
    """A file that is whole when its `with` block ends, or else is removed. Errors name it."""

    def __init__(self, path: Path, mode: Literal["xb", "wb"] = "xb") -> None:
        self.path, self._file = path, path.open(mode)

    def write(self, data: bytes) -> None:
        try:
            self._file.write(data)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> RecordError:
        return RecordError(
            f"cannot write {self.path}: {error.strerror}. The unfinished file was removed. "
            "Make room, or write to another disk."
        )

    def __enter__(self) -> OutputFile:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            self._file.close()
        except OSError as error:
            if not failure:
                self.path.unlink(missing_ok=True)
                raise self._failure(error) from None
        if failure:
            self.path.unlink(missing_ok=True)


def write_file(path: str | Path, data: bytes) -> None:
    with OutputFile(Path(path), "wb") as file:
        file.write(data)


class OutputTree:
    """Writes only into folders that it made itself, so it follows no link and replaces nothing."""

    def __init__(self, path: str) -> None:
        self._root = Path(path)
        self._root.mkdir(parents=True, exist_ok=True)
        if any(self._root.iterdir()):
            raise RecordError(f"{path} is not empty. Choose a new or empty folder.")
        self._folders: dict[tuple[Path, str], Path] = {}
        self._clashes = 0

    def create(self, name: str) -> OutputFile:
        """A new file, under `name` itself where that is safe and free."""
        steps = [_safe_step(step) for step in name.split("/") if step not in ("", ".")] or ["_"]
        if len(os.fsencode("/".join(steps))) > _LONGEST_PATH:
            steps = steps[-1:]
        folder = self._root
        for step in steps[:-1]:
            folder = self._subfolder(folder, step)
        path = folder / steps[-1]
        while True:
            try:
                return OutputFile(path)
            except (FileExistsError, PermissionError):  # Windows says the latter of a folder.
                if not os.path.lexists(path):
                    raise
                path = folder / self._another_name(steps[-1])

    def write(self, name: str, data: bytes) -> str:
        """Returns the name that the file got."""
        with self.create(name) as file:
            file.write(data)
        return file.path.relative_to(self._root).as_posix()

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
