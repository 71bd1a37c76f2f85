"""What an unfinished pack keeps in the work folder, and how its commit is carried out.

While a pack runs, the work folder holds its lock, `job.json` (what is being packed) and a receipt
for each finished shard. `commit.json` appears once every shard is there. From then on the pack
counts as done, and whoever next takes the lock completes the remaining steps.
"""

import json
from typing import Any, NamedTuple

from recordio._common import RecordError
from recordio._format import (
    INDEX_NAME,
    SKIPPED_NAME,
    WORK_FOLDER,
    Fields,
    Index,
    Shard,
    col,
    idx,
    parse_index,
)
from recordio._reading import work_files
from recordio._storage import Folder

JOB = f"{WORK_FOLDER}/job.json"
COMMIT = f"{WORK_FOLDER}/commit.json"
Skipped = tuple[str, str]  # What was left out, and why.
Json = dict[str, Any]


class Receipt(NamedTuple):
    """A finished shard, and what a resumed pack needs to go on after it."""

    shard: Shard
    fields: Fields
    next_position: int
    skipped: list[Skipped]


def receipt_name(number: int) -> str:
    return f"{WORK_FOLDER}/receipt-{number:05d}.json"


def read_receipts(folder: Folder) -> list[Receipt]:
    receipts: list[Receipt] = []
    while saved := read_json(folder, receipt_name(len(receipts))):
        shard = Shard(*saved["shard"])
        if not _is_whole(folder, shard):
            break
        skipped = [(source, cause) for source, cause in saved["skipped"]]
        receipts.append(Receipt(shard, saved["fields"], saved["next_position"], skipped))
    return receipts


def _is_whole(folder: Folder, shard: Shard) -> bool:
    ends = [
        (shard.name, shard.bytes - 1, 2),
        (shard.name + idx.SUFFIX, idx.file_size(shard.records) - 1, 2),
    ]
    try:
        return all(len(data) == 1 for data in folder.read_ranges(ends))
    except FileNotFoundError:
        return False


def complete_commit(folder: Folder) -> Json | None:
    """Carry out the commit that the work folder holds, if any. Every step can be repeated."""
    commit = read_json(folder, COMMIT)
    if commit is None:
        return None
    if commit["staged"]:
        # The new dataset goes live where it lies, which frees the old one's names.
        index = parse_index(commit["index"], folder.locate(COMMIT))
        staged = [shard._replace(name=f"{WORK_FOLDER}/{shard.name}") for shard in index.shards]
        live = Index(index.fields, index.classes, staged)
        folder.write(INDEX_NAME, live.to_json().encode(), WORK_FOLDER)
        for shard in index.shards:
            for name in (shard.name, shard.name + idx.SUFFIX):
                folder.copy(f"{WORK_FOLDER}/{name}", name)
            name = shard.name + col.SUFFIX  # A pack that release 0.1.0 began has none.
            if folder.read_if_there(f"{WORK_FOLDER}/{name}", 1):
                folder.copy(f"{WORK_FOLDER}/{name}", name)
    for name in commit["obsolete"]:
        if "/" not in name and "\\" not in name:
            folder.remove(name)
    if commit["report"]:
        folder.write(SKIPPED_NAME, commit["report"].encode(), WORK_FOLDER)
    folder.write(INDEX_NAME, commit["index"].encode(), WORK_FOLDER)
    if commit["staged"]:
        write_json(folder, COMMIT, {**commit, "staged": False})
    clear_work_folder(folder, last=COMMIT)
    return commit


def clear_work_folder(folder: Folder, last: str) -> None:
    for name in work_files(folder):
        if name != last:
            folder.remove(name)
    folder.remove(last)


def read_json(folder: Folder, name: str) -> Json | None:
    try:
        return dict(json.loads(folder.read(name)))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, RecursionError):
        raise RecordError(
            f"{folder.locate(name)} is damaged, so the unfinished pack cannot go on. "
            f"Delete {folder.locate(WORK_FOLDER)} and pack again with --overwrite."
        ) from None


def write_json(folder: Folder, name: str, content: Json) -> None:
    folder.write(name, json.dumps(content).encode(), WORK_FOLDER)
