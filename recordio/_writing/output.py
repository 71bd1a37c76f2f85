"""The output folder as a transaction: it holds the old dataset or the new, never a mixture."""

import contextlib
import json
from collections.abc import Sequence

from recordio._common import RecordError
from recordio._format import (
    INDEX_NAME,
    SHARD_SUFFIXES,
    SKIPPED_NAME,
    WORK_FOLDER,
    Fields,
    Index,
    load_index,
    part_name,
)
from recordio._storage import Folder
from recordio._writing.existing import base_to_append_to, contents, dataset_files, parts_from
from recordio._writing.work_folder import (
    COMMIT,
    JOB,
    Json,
    Receipt,
    Skipped,
    clear_work_folder,
    complete_commit,
    read_json,
    read_receipts,
    receipt_name,
    write_json,
)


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
        earlier, classes = read_json(self.folder, JOB), self.job["classes"]
        if earlier is not None:
            self._staged, self._first_number = earlier["staged"], earlier["first_number"]
            self.receipts = read_receipts(self.folder)
            if earlier["job"] == self.job and (overwrite or not self._staged):
                self.base = base_to_append_to(self.folder, classes) if earlier["base"] else None
                if earlier["base"] == (self.base and self.base.fingerprint):
                    return
            if self.receipts and not overwrite:
                raise self._changed_error(_differences(earlier["job"], self.job))
            self._discard_unfinished()

        existing = contents(self.folder)
        if existing and not (overwrite or append):
            raise RecordError(
                f"{self.folder.locate()} is not empty: it holds {min(existing)!r}. Choose another "
                "folder, or ask to overwrite or append (--overwrite, --append)."
            )
        self.base = base_to_append_to(self.folder, classes) if append and existing else None
        self._staged = bool(dataset_files(self.folder)) and not append
        self._first_number = len(self.base.shards) if self.base else 0
        state = {"staged": self._staged, "first_number": self._first_number}
        base = self.base and self.base.fingerprint
        write_json(self.folder, JOB, {"job": self.job, "base": base, **state})

    def _changed_error(self, what: str) -> RecordError:
        remedy = "start again with --overwrite (overwrite=True)"
        if INDEX_NAME in self.folder.names():
            remedy = f"drop it by deleting {self.folder.locate(WORK_FOLDER)}"
        return RecordError(
            f"{self.folder.locate()} holds an unfinished pack, and {what} changed since. "
            f"Finish it with the same command and input, or {remedy}."
        )

    def shard_name(self, number: int) -> str:
        """Where this pack's shard of that number is written."""
        name = part_name(self._first_number + number)
        return f"{WORK_FOLDER}/{name}" if self._staged else name

    def add_receipt(self, receipt: Receipt) -> None:
        write_json(self.folder, receipt_name(len(self.receipts)), receipt._asdict())
        self.receipts.append(receipt)

    def drop_receipts_from(self, number: int) -> None:
        if len(self.receipts) > number and not self._overwrite:
            raise self._changed_error("the source has")
        while len(self.receipts) > number:
            self.receipts.pop()
            self.folder.remove(receipt_name(len(self.receipts)))

    def _discard_unfinished(self) -> None:
        if not self._staged:
            for name in parts_from(self.folder, self._first_number):
                self.folder.remove(name)
        clear_work_folder(self.folder, last=JOB)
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
        old = dataset_files(self.folder) if self._staged else parts_from(self.folder, len(shards))
        commit = {
            "job": self.job,
            "index": index.to_json(),
            "report": report,
            "staged": self._staged,
            "obsolete": sorted(set(old) - kept - {INDEX_NAME}),
        }
        write_json(self.folder, COMMIT, commit)
        self.committed = index
        complete_commit(self.folder)
        return index

    def close(self) -> None:
        with self._lock, contextlib.suppress(RecordError):
            if self.committed is None and not self.receipts:
                self._discard_unfinished()


def _differences(earlier: Json, now: Json) -> str:
    changed = [name for name in now if earlier.get(name) != now[name]]
    if "source" in changed or "length" in changed:
        return "the source has"
    return f"the options ({', '.join(changed) or 'overwrite'}) have"
