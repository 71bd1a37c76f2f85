"""The output folder as a transaction: it holds the old dataset or the new, never a mixture.

While a pack runs, the work folder holds its lock, `job.json` (what is being packed) and a receipt
for each finished shard. `commit.json` appears once every shard is there. From then on the pack
counts as done, and whoever next takes the lock completes the remaining steps.
"""

import contextlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from recordio._common import RecordError, StorageError
from recordio._format import (
    INDEX_NAME,
    PART_NAME,
    SHARD_SUFFIXES,
    SKIPPED_NAME,
    WORK_FOLDER,
    Fields,
    Index,
    Shard,
    col,
    idx,
    load_index,
    parse_index,
    part_name,
    part_of,
)
from recordio._reading import sample_parts
from recordio._storage import LOCK_NAME, Folder

_JOB = f"{WORK_FOLDER}/job.json"
_COMMIT = f"{WORK_FOLDER}/commit.json"

Skipped = tuple[str, str]  # What was left out, and why.
Json = dict[str, Any]


class Receipt(NamedTuple):
    """A finished shard, and what a resumed pack needs to go on after it."""

    shard: Shard
    fields: Fields
    next_position: int
    skipped: list[Skipped]


class Output:
    """Locks the folder and takes up any unfinished pack of the same `job`.

    `job` holds everything that decides the bytes. Leave by `commit`, or by `close` alone,
    which keeps the finished shards for the next try.
    """

    def __init__(self, folder: Folder, job: Json, overwrite: bool, append: bool) -> None:
        if overwrite and append:
            raise ValueError("choose overwrite or append, not both")
        self.folder, self._overwrite = folder, overwrite
        self.base: Index | None = None  # The dataset being appended to.
        self.receipts: list[Receipt] = []
        self.committed: Index | None = None
        self.job = json.loads(json.dumps({**job, "append": append}))
        self._staged = False  # Parts wait in the work folder, as their names are still in use.
        self._first_number = 0
        with contextlib.ExitStack() as lock:
            lock.enter_context(folder.lock(WORK_FOLDER))
            self._begin(overwrite, append)
            self._lock = lock.pop_all()

    def _begin(self, overwrite: bool, append: bool) -> None:
        commit = complete_commit(self.folder)
        if commit and commit["job"] == self.job and self.job["source"] is not None:
            self.committed = load_index(self.folder)
            return
        earlier = _read_json(self.folder, _JOB)
        if earlier is not None:
            self._staged, self._first_number = earlier["staged"], earlier["first_number"]
            self.receipts = self._read_receipts()
            if earlier["job"] == self.job and (overwrite or not self._staged):
                self.base = self._load_base() if earlier["base"] else None
                if earlier["base"] == (self.base and self.base.fingerprint):
                    return
            if self.receipts and not overwrite:
                raise self._changed_error(_differences(earlier["job"], self.job))
            self._discard_unfinished()

        existing = sorted(set(self.folder.names()) - {WORK_FOLDER, "lost+found"})
        if existing and not (overwrite or append):
            raise RecordError(
                f"{self.folder.locate()} is not empty: it holds {existing[0]!r}. Choose another "
                "folder, or ask to overwrite or append (--overwrite, --append)."
            )
        self.base = self._load_base() if append and existing else None
        self._staged = bool(self._own_files()) and not append
        self._first_number = len(self.base.shards) if self.base else 0
        state = {"staged": self._staged, "first_number": self._first_number}
        base = self.base and self.base.fingerprint
        _write_json(self.folder, _JOB, {"job": self.job, "base": base, **state})

    def _changed_error(self, what: str) -> RecordError:
        remedy = "start again with --overwrite (overwrite=True)"
        if INDEX_NAME in self.folder.names():
            remedy = f"drop it by deleting {self.folder.locate(WORK_FOLDER)}"
        return RecordError(
            f"{self.folder.locate()} holds an unfinished pack, and {what} changed since. "
            f"Finish it with the same command and input, or {remedy}."
        )

    def _load_base(self) -> Index:
        try:
            base = load_index(self.folder)
        except FileNotFoundError:
            raise RecordError(
                f"cannot append to {self.folder.locate()}: it has no {INDEX_NAME}. Check the path."
            ) from None
        if not all(s.checksummed and s.name == part_name(n) for n, s in enumerate(base.shards)):
            raise RecordError(
                f"cannot append to {self.folder.locate()}: it holds plain OneFlow parts. "
                "Join the two in a new folder with `recordio merge`."
            )
        if (classes := self.job["classes"]) and classes[: len(base.classes)] != base.classes:
            raise RecordError(
                f"the classes differ from those of {self.folder.locate()}, so labels would change "
                "their meaning. Keep its classes first and in order, or use `recordio merge`."
            )
        return base

    def _own_files(self) -> list[str]:
        """The files of the dataset that is there now. One that only has such a name is an error."""
        names = set(self.folder.names())
        parts = {name for name in names if PART_NAME.fullmatch(name)}
        try:
            listed = {shard.name for shard in load_index(self.folder).shards}
        except StorageError:
            raise
        except (FileNotFoundError, RecordError):
            listed = set()
            if INDEX_NAME in names and not parts:
                raise self._foreign_error(INDEX_NAME) from None
        for name in sorted(parts - listed):
            if name + idx.SUFFIX not in names:
                try:
                    sample_parts(self.folder, [name])
                except RecordError:
                    raise self._foreign_error(name) from None
        own = {name + suffix for name in parts | listed for suffix in SHARD_SUFFIXES}
        return sorted(names & (own | {INDEX_NAME, SKIPPED_NAME})) if own else []

    def _foreign_error(self, name: str) -> RecordError:
        return RecordError(
            f"{self.folder.locate(name)} is not part of a dataset, but a pack would replace it. "
            "Move it away, or choose another folder."
        )

    def shard_name(self, number: int) -> str:
        """Where this pack's shard of that number is written."""
        name = part_name(self._first_number + number)
        return f"{WORK_FOLDER}/{name}" if self._staged else name

    def _read_receipts(self) -> list[Receipt]:
        receipts: list[Receipt] = []
        while saved := _read_json(self.folder, _receipt_name(len(receipts))):
            shard = Shard(*saved["shard"])
            if not self._is_whole(shard):
                break
            skipped = [(source, cause) for source, cause in saved["skipped"]]
            receipts.append(Receipt(shard, saved["fields"], saved["next_position"], skipped))
        return receipts

    def _is_whole(self, shard: Shard) -> bool:
        ends = [
            (shard.name, shard.bytes - 1, 2),
            (shard.name + idx.SUFFIX, idx.file_size(shard.records) - 1, 2),
        ]
        try:
            return all(len(data) == 1 for data in self.folder.read_ranges(ends))
        except FileNotFoundError:
            return False

    def add_receipt(self, receipt: Receipt) -> None:
        _write_json(self.folder, _receipt_name(len(self.receipts)), receipt._asdict())
        self.receipts.append(receipt)

    def drop_receipts_from(self, number: int) -> None:
        if len(self.receipts) > number and not self._overwrite:
            raise self._changed_error("the source has")
        while len(self.receipts) > number:
            self.receipts.pop()
            self.folder.remove(_receipt_name(len(self.receipts)))

    def _parts_from(self, first_number: int) -> list[str]:
        return [
            name
            for name in self.folder.names()
            if (match := PART_NAME.fullmatch(part_of(name))) and int(match[1]) >= first_number
        ]

    def _discard_unfinished(self) -> None:
        if not self._staged:
            for name in self._parts_from(self._first_number):
                self.folder.remove(name)
        _clear_work_folder(self.folder, last=_JOB)
        self.receipts, self.base, self._staged, self._first_number = [], None, False, 0

    def commit(self, fields: Fields, classes: Sequence[str], skipped: Sequence[Skipped]) -> Index:
        """Make the receipts' shards the dataset, or the end of the one appended to."""
        shards = list(self.base.shards) if self.base else []
        for receipt in self.receipts:
            shards.append(receipt.shard._replace(name=part_name(len(shards))))
        index = Index(fields, list(classes), shards)
        report = "".join(
            json.dumps({"source": source, "cause": cause}) + "\n" for source, cause in skipped
        )
        if self.base is not None:
            earlier = self.folder.read_if_there(SKIPPED_NAME) or b""
            report = earlier.decode(errors="replace") + report
        kept = {shard.name + suffix for shard in shards for suffix in SHARD_SUFFIXES}
        old = self._own_files() if self._staged else self._parts_from(len(shards))
        commit = {
            "job": self.job,
            "index": index.to_json(),
            "report": report,
            "staged": self._staged,
            "obsolete": sorted(set(old) - kept - {INDEX_NAME}),
        }
        _write_json(self.folder, _COMMIT, commit)
        self.committed = index
        complete_commit(self.folder)
        return index

    def close(self) -> None:
        with self._lock, contextlib.suppress(RecordError):
            if self.committed is None and not self.receipts:
                self._discard_unfinished()


def complete_commit(folder: Folder) -> Json | None:
    """Carry out the commit that the work folder holds, if any. Every step can be repeated."""
    commit = _read_json(folder, _COMMIT)
    if commit is None:
        return None
    if commit["staged"]:
        # The new dataset goes live where it lies, which frees the old one's names.
        index = parse_index(commit["index"], folder.locate(_COMMIT))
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
        _write_json(folder, _COMMIT, {**commit, "staged": False})
    _clear_work_folder(folder, last=_COMMIT)
    return commit


def _clear_work_folder(folder: Folder, last: str) -> None:
    for name in folder.names(WORK_FOLDER):
        if not name.startswith(LOCK_NAME) and f"{WORK_FOLDER}/{name}" != last:
            folder.remove(f"{WORK_FOLDER}/{name}")
    folder.remove(last)


def _differences(earlier: Json, now: Json) -> str:
    changed = [name for name in now if earlier.get(name) != now[name]]
    if "source" in changed or "length" in changed:
        return "the source has"
    return f"the options ({', '.join(changed) or 'overwrite'}) have"


def _receipt_name(number: int) -> str:
    return f"{WORK_FOLDER}/receipt-{number:05d}.json"


def _read_json(folder: Folder, name: str) -> Json | None:
    try:
        return dict(json.loads(folder.read(name)))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, RecursionError):
        raise RecordError(
            f"{folder.locate(name)} is damaged, so the unfinished pack cannot go on. "
            f"Delete {folder.locate(WORK_FOLDER)} and pack again with --overwrite."
        ) from None


def _write_json(folder: Folder, name: str, content: Json) -> None:
    folder.write(name, json.dumps(content).encode(), WORK_FOLDER)
