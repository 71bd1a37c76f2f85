"""Finds the file that a table means, however the table spells its path."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
from collections.abc import Iterator
from itertools import chain

import numpy as np

from loader._files import has_image_suffix, is_system_name
from recordio import RecordError
from recordio._common import Array

from ..files import Stamp, stamp_of
from ..spelling import composed

_MAX_PATH = 4096


class ImagePaths:
    """Takes backslashes, other letter case, a missing suffix and a path that includes `root`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._root_name = _key(os.path.basename(os.path.abspath(root)))
        self._folders: dict[str, dict[str, list[str]]] = {}
        self._hashes: dict[str, Array] = {}  # Of the keys in each folder, sorted.

    def find(self, text: str) -> tuple[str, Stamp]:
        """The file's real path relative to the root, with "/", and its stamp."""
        spellings = dict.fromkeys(map(posixpath.normpath, (text, text.replace("\\", "/"))))
        candidates = [path for spelling in spellings for path in self._inside_root(spelling)]
        for path in chain(candidates, filter(None, map(self._respelled, candidates))):
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(os.path.join(self.root, path))).st_mode):
                    return path, stamp_of(status)
        try:
            os.fsencode(text)
        except UnicodeEncodeError as error:
            raise RecordError(
                f"{text!r} cannot be a file's name in {error.encoding}, this locale's encoding "
                "(PYTHONUTF8=1 changes that)"
            ) from None
        cause = "is not a file in" if candidates else "lies outside"
        raise RecordError(f"{text!r:.300} {cause} {self.root}, the folder that paths start from")

    def file_of(self, cell: object) -> str | None:
        text = str(cell).strip() if type(cell) is int or isinstance(cell, str) else ""
        try:
            return self.find(text)[0] if 0 < len(text) < _MAX_PATH else None
        except RecordError:
            return None

    def _inside_root(self, path: str) -> list[str]:
        if os.sep == "\\" and "\\" in path:
            return []
        parts = path.split("/")
        is_relative = parts[0] not in ("", "..") and not os.path.splitdrive(path)[0]
        tails = [parts[n + 1 :] for n, part in enumerate(parts) if _key(part) == self._root_name]
        rooted = [parts[1:]] * (not parts[0])  # Places365 starts its paths with a slash.
        return ["/".join(tail) for tail in [parts] * is_relative + tails + rooted if any(tail)]

    def _respelled(self, path: str) -> str | None:
        real = ""
        for part in path.split("/"):
            names = self._names_for(real, _key(part))
            names = [part] if part in names else names
            if len(names) > 1:
                raise RecordError(
                    f"{path!r} may mean {names[0]!r} or {names[1]!r}; write the name in full"
                )
            if not names:
                return None
            real = posixpath.join(real, names[0])
        return real

    def _names_for(self, folder: str, key: str) -> list[str]:
        """Names are held only once one is needed, since trying a wrong delimiter also asks."""
        if folder not in self._folders:
            if folder not in self._hashes:
                hashes = (hash(known) for known, _ in self._keys_in(folder))
                self._hashes[folder] = np.sort(np.fromiter(hashes, np.int64))
            listed = self._hashes[folder]
            if hash(key) not in listed[listed.searchsorted(hash(key)) :][:1]:
                return []
            names = self._folders[folder] = {}
            for known, name in self._keys_in(folder):
                names.setdefault(known, []).append(name)
        return sorted(self._folders[folder].get(key, []))

    def _keys_in(self, folder: str) -> Iterator[tuple[str, str]]:
        """Each key that means a name in the folder, with that name."""
        if os.path.isdir(path := os.path.join(self.root, folder)):
            with os.scandir(path) as entries:
                for name in (entry.name for entry in entries):
                    yield _key(name), name
                    if has_image_suffix(name) and not is_system_name(name):
                        yield _key(name.rpartition(".")[0]), name


def is_image_name(cell: object) -> bool:
    return isinstance(cell, str) and has_image_suffix(cell.strip()) and "://" not in cell


def _key(name: str) -> str:
    return composed(name).casefold()
