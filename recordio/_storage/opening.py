"""Finds the folder for a path or a URL."""

import os
import re

from recordio._storage.base import Folder
from recordio._storage.local import LocalFolder
from recordio._storage.urls import Location, Options, parse_url, scheme_of


def open_folder(location: Location, storage_options: Options = None) -> Folder:
    """Nothing is read or created yet."""
    text = os.fspath(location)
    if (scheme := scheme_of(text)) is None:
        return LocalFolder(text)
    # These imports bring asyncio, http and ssl, which are slow to load and of no use to a path.
    if scheme == "file":
        from urllib.request import url2pathname

        return LocalFolder(url2pathname(re.sub(r"^localhost(?=/)", "", text[len("file://") :])))
    from recordio._storage.remote import FsspecFolder

    return FsspecFolder(parse_url(text, scheme), storage_options or {})
