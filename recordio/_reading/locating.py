"""Finds a dataset's folder, and says why one holds no dataset that can be read."""

from __future__ import annotations

import os

from recordio._common import RecordError, StorageError
from recordio._format import (
    INDEX_NAME,
    WORK_FOLDER,
    Index,
    idx,
    not_a_dataset,
)
from recordio._reading.parts import find_parts
from recordio._reading.shards import missing_file
from recordio._storage import (
    LOCK_NAME,
    Folder,
    LocalFolder,
    Location,
    Options,
    RemoteFolder,
    open_folder,
    split_query,
)

_MAX_LISTED_SHARDS = 20_000


def dataset_folder(
    location: Location | Folder, storage_options: Options = None
) -> tuple[Folder, str]:
    """The folder of a dataset given as a folder or as its index file, and that file's name."""
    if isinstance(location, Folder):
        return location, INDEX_NAME
    text, query = split_query(os.fspath(location))
    name = INDEX_NAME
    if text.endswith(".json") and not os.path.isdir(text):
        name = os.path.basename(text)
        text = text[: -len(name)] or "."
    folder = open_folder(text + query, storage_options)
    if isinstance(folder, LocalFolder) and os.path.isfile(folder.path):
        raise not_a_dataset(folder.path)
    return folder, name


def work_files(folder: Folder) -> list[str]:
    """What a pack has left in the work folder, apart from its lock."""
    names = folder.names(WORK_FOLDER)
    return [f"{WORK_FOLDER}/{name}" for name in names if not name.startswith(LOCK_NAME)]


def has_unfinished_pack(folder: Folder) -> bool:
    return WORK_FOLDER in folder.names() and bool(work_files(folder))


def require_finished(folder: Folder) -> None:
    if has_unfinished_pack(folder):
        raise RecordError(
            f"{folder.locate()} holds an unfinished pack. Run the same command again to finish it."
        )


def unindexed_parts(folder: Folder) -> list[str]:
    """The parts of a folder that has no index.json, unless they may be incomplete."""
    require_finished(folder)
    parts = find_parts(folder, folder.names())
    if not parts and _is_object(folder):
        raise not_a_dataset(folder.locate())
    if not parts:
        raise RecordError(
            f"{folder.locate()} is not a dataset: it has no {INDEX_NAME} and no part files. "
            "Check the path, or create one with `recordio pack`."
        )
    return parts


def _is_object(folder: Folder) -> bool:
    """Whether the URL of this folder is really that of a file."""
    try:
        return isinstance(folder, RemoteFolder) and bool(folder.read("", 0, 1))
    except (FileNotFoundError, StorageError):
        return False


def require_files(folder: Folder, index: Index) -> None:
    """Finds a missing shard now, and not hours into an epoch."""
    # Listing is too slow in an object store, and in a huge folder that every rank lists at once.
    if isinstance(folder, LocalFolder) and len(index.shards) <= _MAX_LISTED_SHARDS:
        present = set(folder.names())
        for shard in index.shards:
            for name in (shard.name, shard.name + idx.SUFFIX):
                if name not in present and not os.path.exists(folder.locate(name)):
                    raise missing_file(folder, name)
