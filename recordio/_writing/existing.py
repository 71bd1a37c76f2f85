"""What a folder already holds when a pack begins: a dataset to append to, or to replace."""

from recordio._common import RecordError, StorageError
from recordio._format import (
    INDEX_NAME,
    PART_NAME,
    SHARD_SUFFIXES,
    SKIPPED_NAME,
    WORK_FOLDER,
    Index,
    idx,
    load_index,
    part_name,
    part_of,
)
from recordio._reading import sample_parts
from recordio._storage import Folder


def contents(folder: Folder) -> set[str]:
    """The names that keep a folder from counting as empty."""
    return set(folder.names()) - {WORK_FOLDER, "lost+found"}


def base_to_append_to(folder: Folder, classes: list[str]) -> Index:
    try:
        base = load_index(folder)
    except FileNotFoundError:
        raise RecordError(
            f"cannot append to {folder.locate()}: it has no {INDEX_NAME}. Check the path."
        ) from None
    if not all(s.checksummed and s.name == part_name(n) for n, s in enumerate(base.shards)):
        raise RecordError(
            f"cannot append to {folder.locate()}: it holds plain OneFlow parts. "
            "Join the two in a new folder with `recordio merge`."
        )
    if classes and classes[: len(base.classes)] != base.classes:
        raise RecordError(
            f"the classes differ from those of {folder.locate()}, so labels would change "
            "their meaning. Keep its classes first and in order, or use `recordio merge`."
        )
    return base


def dataset_files(folder: Folder) -> list[str]:
    """The files of the dataset that is there now. One that only has such a name is an error."""
    names = set(folder.names())
    parts = {name for name in names if PART_NAME.fullmatch(name)}
    try:
        listed = {shard.name for shard in load_index(folder).shards}
    except StorageError:
        raise
    except (FileNotFoundError, RecordError):
        listed = set()
        if INDEX_NAME in names and not parts:
            raise _foreign_error(folder, INDEX_NAME) from None
    for name in sorted(parts - listed):
        if name + idx.SUFFIX not in names:
            try:
                sample_parts(folder, [name])
            except RecordError:
                raise _foreign_error(folder, name) from None
    own = {name + suffix for name in parts | listed for suffix in SHARD_SUFFIXES}
    return sorted(names & (own | {INDEX_NAME, SKIPPED_NAME})) if own else []


def _foreign_error(folder: Folder, name: str) -> RecordError:
    return RecordError(
        f"{folder.locate(name)} is not part of a dataset, but a pack would replace it. "
        "Move it away, or choose another folder."
    )


def parts_from(folder: Folder, first_number: int) -> list[str]:
    return [
        name
        for name in folder.names()
        if (match := PART_NAME.fullmatch(part_of(name))) and int(match[1]) >= first_number
    ]
