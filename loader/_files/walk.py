"""Finds the images in a folder, in an order that does not depend on the file system."""

from __future__ import annotations

import heapq
import itertools
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from recordio import RecordError
from recordio._format import INDEX_NAME, PART_NAME, SKIPPED_NAME, part_of
from recordio._image import formats
from recordio._writing import PackedList

_SYSTEM_NAMES = frozenset(
    {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "lost+found"}
    | {"$recycle.bin", "system volume information"}
)
# These often hold an image, but as a second copy or an unfinished one.
_LEFTOVERS = ("~", ".bak", ".orig", ".old", ".tmp", ".part", ".crdownload", ".thm")
_SORTED_AT_ONCE = 1 << 15


def is_system_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in formats.SUFFIXES


@dataclass
class Tally:
    """Counts things that are passed over, and keeps the first as an example."""

    count: int = 0
    first: str = ""

    def add(self, name: str) -> None:
        self.first = self.first or name
        self.count += 1


class Found(NamedTuple):
    path: str  # Relative to the root, with "/".
    status: Any  # From os.stat, or None where there is a problem.
    problem: str | None = None


class _OpenFolder(NamedTuple):
    prefix: str
    status: os.stat_result
    names: Iterator[str]
    is_output: bool


class Walk:
    """Iterates over the images, or all files, under `root`, but for the dataset in `output`."""

    def __init__(self, root: str, output: str | None = None, takes_all: bool = False) -> None:
        self._takes_all = takes_all
        self._root = os.path.join(root, "")
        self._output = output and os.path.realpath(os.path.expanduser(output))
        self.not_images = Tally()
        self.system = Tally()
        self.empty_folders: list[str] = []  # Directly inside the root.

    def __iter__(self) -> Iterator[Found]:
        stack = [self._open("", os.stat(self._root))]
        while stack:
            folder = stack[-1]
            name = next(folder.names, None)
            if name is None:
                stack.pop()
            elif folder.is_output and _belongs_to_dataset(name):
                continue
            elif is_system_name(name):
                self.system.add(folder.prefix + name)
            elif found := self._visit(folder.prefix + name, stack):
                yield found

    def _visit(self, path: str, stack: list[_OpenFolder]) -> Found | None:
        try:
            status = os.stat(self._root + path)
            is_folder = stat.S_ISDIR(status.st_mode)
            is_wanted = self._takes_all or has_image_suffix(path)
            if not is_folder and (is_wanted or _is_image(self._root + path, status)):
                return Found(path, status)
        except OSError as error:
            what = "the link's target" if os.path.islink(self._root + path) else "it"
            return Found(path, None, f"{what} cannot be read: {error.strerror}")
        if not is_folder:
            self.not_images.add(path)
        elif status.st_ino and any(os.path.samestat(status, above.status) for above in stack):
            raise RecordError(
                f"{self._root + path} is a link to a folder that holds it, which makes a loop. "
                "Remove the link."
            )
        else:
            if len(stack) == 1 and self._is_empty(path):
                self.empty_folders.append(path)
            stack.append(self._open(path + "/", status))
        return None

    def _open(self, prefix: str, status: os.stat_result) -> _OpenFolder:
        folder = self._root + prefix
        is_output = os.path.realpath(folder) == self._output
        return _OpenFolder(prefix, status, _sorted_names(folder), is_output)

    def _is_empty(self, path: str) -> bool:
        folder = os.path.realpath(self._root + path)
        if self._output and (self._output + os.sep).startswith(folder + os.sep):
            return False
        with os.scandir(folder) as entries:
            return all(is_system_name(entry.name) for entry in entries)


def _belongs_to_dataset(name: str) -> bool:
    is_part = PART_NAME.fullmatch(part_of(name))
    return bool(is_part) or name in (INDEX_NAME, SKIPPED_NAME) or name.startswith(".")


def _is_image(path: str, status: os.stat_result) -> bool:
    """Whether a file that is not named like an image holds one."""
    if not stat.S_ISREG(status.st_mode) or path.lower().endswith(_LEFTOVERS):
        return False
    with open(path, "rb") as file:
        return formats.is_image_file(file, status.st_size)


def _sorted_names(folder: str) -> Iterator[str]:
    # Sorted in runs, since a million names as objects would outweigh the rest of the process.
    runs = []
    with os.scandir(os.fsencode(folder)) as entries:
        while names := sorted(entry.name for entry in itertools.islice(entries, _SORTED_AT_ONCE)):
            runs.append(PackedList())
            for name in names:
                runs[-1].append(name)
    return map(os.fsdecode, heapq.merge(*runs))
