"""Turns the file names in a COCO file into paths inside the folder of images."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path, PureWindowsPath


class ImagePaths:
    """Labelling tools write absolute paths, and paths that start from the annotation file."""

    def __init__(self, folder: Path, annotation_file: Path) -> None:
        self._folders = Path(os.path.abspath(folder)), folder.resolve()
        self._starts = self._folders[0], annotation_file.absolute().parent
        self._old_place: str | None = None  # Where the folder was when the file was written.

    def inside(self, name: str) -> str:
        """The path from the folder, with "/". Raises ValueError for one that ends elsewhere."""
        name = name.replace("\\", "/")
        has_drive = ":" in name and PureWindowsPath(name).drive
        if not (name.startswith("/") or ".." in name.split("/") or has_drive):
            return name
        paths = [] if has_drive and os.name != "nt" else [start / name for start in self._starts]
        for path in paths:
            path = Path(os.path.normpath(path))
            for folder in self._folders:
                if folder in path.parents:
                    return path.relative_to(folder).as_posix()
        for path in filter(os.path.exists, paths):
            real = path.parent.resolve() / path.name
            if self._folders[1] not in real.parents:
                raise self._outside(name)  # It is another file than any of that name in the folder.
            return real.relative_to(self._folders[1]).as_posix()
        return self._moved(name)

    def _moved(self, name: str) -> str:
        """What follows the folder's own name, in a path from another machine."""
        place, found, rest = posixpath.normpath(name).rpartition(f"/{self._folders[0].name}/")
        if not found or ".." in rest.split("/") or self._old_place not in (None, place):
            raise self._outside(name)
        self._old_place = place
        return rest

    def _outside(self, name: str) -> ValueError:
        return ValueError(
            f"the file_name {name!r} leads outside the image folder, {self._folders[0]}"
        )
