"""Turns a sequence of frames into an output's shards."""

from collections.abc import Sequence

from recordio._common import Indices
from recordio._format import Fields, Index, Piece, Shard, with_classes
from recordio._writing.cutting import Cutter
from recordio._writing.output import Output
from recordio._writing.shard import ShardWriter
from recordio._writing.work_folder import Receipt, Skipped


def checked_classes(classes: Sequence[str] | None) -> list[str]:
    names = list(classes) if classes is not None else []
    if isinstance(classes, str) or not all(isinstance(name, str) for name in names):
        raise TypeError("classes must be a sequence of str, in the order of their labels")
    return [str(name) for name in names]


class Builder:
    """Frames are expected from `position`: after the finished shards, if the job names its source.

    Otherwise they come from the start, and a finished shard is kept if it comes out the same.
    """

    def __init__(self, output: Output, cutter: Cutter, may_skip: bool = False) -> None:
        self.output, self.cutter = output, cutter
        self._writer: ShardWriter | None = None
        self._skipped: list[Skipped] = []  # Since the last receipt.
        trusted = output.receipts if output.job["source"] is not None else []
        if not may_skip and any(receipt.skipped for receipt in trusted):
            trusted = []
        self.finished = self.reused = len(trusted)
        self.position = trusted[-1].next_position if trusted else 0
        self._base = output.base or Index({}, [], [])
        self.fields: Fields = trusted[-1].fields if trusted else self._base.fields
        self.classes: list[str] = output.job["classes"] or self._base.classes

    def add(self, position: int, frames: Piece, sizes: Indices | None = None) -> None:
        """One frame, or several of these sizes."""
        if sizes is None:
            self._add_one(position, frames)
            return
        rest = memoryview(frames)
        while len(sizes):
            writer = self._add_one(position, rest[: sizes[0]])
            end = 1 + self.cutter.take_fitting(position + 1, sizes[1:])
            if end > 1:
                writer.add(rest[sizes[0] : sizes[:end].sum()], sizes[1:end])
            position, rest, sizes = position + end, rest[sizes[:end].sum() :], sizes[end:]

    def _add_one(self, position: int, frame: Piece) -> ShardWriter:
        if self.classes and not self.finished and self._writer is None:
            frame = with_classes(frame, self.classes)
        if self.cutter.starts_shard(position, len(frame)) or self._writer is None:
            self._finish_shard(position)
            self._writer = ShardWriter(self.output.folder, self.output.shard_name(self.finished))
        self._writer.add(frame)
        return self._writer

    def skip(self, *skipped: Skipped) -> None:
        self._skipped += skipped

    def _finish_shard(self, next_position: int) -> None:
        if self._writer is None:
            return
        if not self.reuse(self._writer.shard):
            self.add_shard(self._writer.commit(), next_position, self._skipped)
        self._writer.close()
        self._writer, self._skipped = None, []

    def reuse(self, shard: Shard) -> bool:
        """Keep the next shard of an earlier try if it is this one; else make way for this one."""
        receipts = self.output.receipts
        if self.finished < len(receipts) and receipts[self.finished].shard == shard:
            self.reused += 1
            self.finished += 1
            return True
        self.output.drop_receipts_from(self.finished)
        return False

    def add_shard(self, shard: Shard, next_position: int, skipped: list[Skipped]) -> None:
        """Record the next shard, which has been committed."""
        self.output.add_receipt(Receipt(shard, self.fields, next_position, skipped))
        self.finished += 1

    @property
    def skipped(self) -> list[Skipped]:
        earlier = self.output.receipts[: self.finished]
        return [entry for receipt in earlier for entry in receipt.skipped] + self._skipped

    def commit(self, end_position: int) -> Index:
        self._finish_shard(end_position)
        self.output.drop_receipts_from(self.finished)
        # With no new record, nothing in the parts would carry new class names.
        classes = self._base.classes if self.output.base and not self.finished else self.classes
        return self.output.commit(self.fields, classes, self.skipped)

    def close(self) -> None:
        """Drop the shard in hand, and release the output."""
        if self._writer is not None:
            self._writer.close()
        self.output.close()
