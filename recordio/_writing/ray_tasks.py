"""What Ray's workers do in a pack: measure samples, and write shards."""

from __future__ import annotations

import contextlib
import time
import uuid
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from recordio._common import RecordError, StorageError
from recordio._format import NONE, WORK_FOLDER, Fields, Shard, with_classes
from recordio._storage import Folder
from recordio._writing.encoding import Encoded, Encoding
from recordio._writing.shard import ShardWriter
from recordio._writing.work_folder import Skipped

_CHECK_SECONDS = 2.0  # S3 takes 5,500 reads a second in one prefix: enough for 10,000 tasks.


@dataclass
class Plan:
    """One shard: the positions from `start` up to `stop`, less those `skipped`."""

    start: int
    stop: int
    size: int | None = None  # Where its samples were measured.
    skipped: dict[int, Skipped] = field(default_factory=dict)
    name: str = ""
    classes: list[str] = field(default_factory=list)  # For its first record to carry.


def are_settled(fields: Fields, keep_going: bool) -> bool:
    return bool(fields) and not (keep_going and NONE in fields.values())


class Tasks:
    """Each task runs on a copy. A file in the output tells it that the pack still wants it."""

    def __init__(self, folder: Folder, fields: Fields) -> None:
        self._folder, self._fields = folder, fields
        # A new name each time, as NFS clients remember that a name was missing.
        self._permit = f"{WORK_FOLDER}/permit-{uuid.uuid4().hex}"
        self._next_check = float("-inf")
        folder.write(self._permit, b"\n", WORK_FOLDER)

    def stop(self) -> None:
        with contextlib.suppress(StorageError):  # It would hide why the pack is stopping.
            self._folder.remove(self._permit)

    def _check_permit(self) -> None:
        if time.monotonic() >= self._next_check:
            # A driver that has stopped no longer listens, so only the other cause is named.
            if self._folder.read_if_there(self._permit) is None:
                raise StorageError(
                    f"a Ray node does not see the pack in {self._folder.locate()}. Write to a "
                    "file system that every node shares, or to an object store."
                )
            self._next_check = time.monotonic() + _CHECK_SECONDS

    def _frames(self, encoding: Encoding, start: int, stop: int | None) -> Iterator[Encoded]:
        self._check_permit()
        return replace(encoding, before_sample=self._check_permit).frames(self._fields, start, stop)

    def first_fields(self, encoding: Encoding, start: int) -> Fields:
        """Those of the first sample that does not fail. Where samples of other types are to be
        skipped, it reads on until each field has had a value, so that all tasks skip alike."""
        fields = self._fields
        for each in self._frames(encoding, start, None):
            if are_settled(fields := each.fields, encoding.keep_going):
                break
        return fields

    def measure(
        self, encoding: Encoding, start: int, stop: int
    ) -> tuple[array[int], dict[int, Skipped]]:
        """The size of each position's frame, and the positions that are skipped."""
        sizes, skipped = array("q"), {}
        for position, name, frame, _, problem, _ in self._frames(encoding, start, stop):
            sizes.append(len(frame))
            if problem is not None:
                skipped[position] = name, problem
        return sizes, skipped

    def write_shard(self, encoding: Encoding, plan: Plan, commit: bool) -> tuple[Shard, Fields]:
        """Safe to repeat: the bytes are the same."""
        outcomes, classes = self._frames(encoding, plan.start, plan.stop), plan.classes
        with contextlib.closing(ShardWriter(self._folder, plan.name)) as writer:
            for position, sample, frame, self._fields, problem, _ in outcomes:
                if position in plan.skipped:
                    continue
                if problem is not None:
                    raise _changed(f"{sample} failed ({problem})")
                writer.add(with_classes(frame, classes) if classes else frame)
                classes = []
            if plan.size not in (None, writer.shard.bytes):
                raise _changed(f"the samples of {plan.name} had another size")
            self._check_permit()
            return writer.commit() if commit else writer.shard, self._fields


def _changed(what: str) -> RecordError:
    return RecordError(
        f"{what} when read a second time. Packing on Ray needs a source that is the same each "
        "time and on every node; mend it, or pack without Ray."
    )
