"""Finds the file that a table means, however the table spells its path."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
from itertools import chain

from loader._files import has_image_suffix, is_system_name
from recordio import RecordError

from ..files import Stamp, stamp_of
from ..spelling import composed

_MAX_PATH = 4096


class ImagePaths:
    """Takes backslashes, other letter case, a missing suffix and a path that includes `root`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._root_name = _key(os.path.basename(os.path.abspath(root)))
        self._folders: dict[str, dict[str, list[str]]] = {}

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
            names = self._names_in(real).get(_key(part), [])
            names = [part] if part in names else names
            if len(names) > 1:
                raise RecordError(
                    f"{path!r} may mean {names[0]!r} or {names[1]!r}; write the name in full"
                )
            if not names:
                return None
            real = posixpath.join(real, names[0])
        return real

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._folders:
            names = self._folders[folder] = {}
            path = os.path.join(self.root, folder)
            for name in sorted(os.listdir(path)) if os.path.isdir(path) else ():
                names.setdefault(_key(name), []).append(name)
                if has_image_suffix(name) and not is_system_name(name):
                    names.setdefault(_key(name.rpartition(".")[0]), []).append(name)
        return self._folders[folder]


def is_image_name(cell: object) -> bool:
    return isinstance(cell, str) and has_image_suffix(cell.strip()) and "://" not in cell


def _key(name: str) -> str:
    return composed(name).casefold()
