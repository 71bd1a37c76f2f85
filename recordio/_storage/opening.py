"""Opens the folder at a path or URL."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from recordio._storage.base import Folder
from recordio._storage.local import LocalFolder
from recordio._storage.urls import parse_url, path_of_file_url, scheme_of

Location = str | os.PathLike[str]
Options = Mapping[str, Any] | None


def open_folder(location: Location, storage_options: Options = None) -> Folder:
    """The folder at a path or URL. Nothing is read or created yet."""
    text = os.fspath(location)
    scheme = scheme_of(text)
    if scheme is None:
        return LocalFolder(text)
    if scheme == "file":
        return LocalFolder(path_of_file_url(text))
    from recordio._storage.remote import RemoteFolder  # Local use never pays for asyncio.

    return RemoteFolder(parse_url(text, scheme), storage_options or {})
