"""The folder that holds a dataset, wherever it is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from recordio._storage.base import Folder, NewFile, Range
from recordio._storage.local import LocalFolder

__all__ = ["Folder", "LocalFolder", "Location", "NewFile", "Options", "Range", "open_folder"]

Location = str | os.PathLike[str]
Options = Mapping[str, Any] | None


def open_folder(location: Location, storage_options: Options = None) -> Folder:
    """The folder at a path or URL. Nothing is read or created yet."""
    return LocalFolder(os.fspath(location))
