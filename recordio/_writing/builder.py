"""Turns a sequence of frames into an output's shards."""

from __future__ import annotations

from collections.abc import Sequence

from recordio._common import RecordError
from recordio._format import Fields, Index, Shard, with_classes
from recordio._writing.cutting import Cutter
from recordio._writing.output import Output, Receipt, Skipped
from recordio._writing.shard import ShardWriter


def checked_classes(classes: Sequence[str] | None) -> list[str]:
    names = list(classes) if classes is not None else []
    if isinstance(classes, str) or not all(isinstance(name, str) for name in names):
        raise TypeError("classes must be a sequence of str, in the order of their labels")
    return [str(name) for name in names]


class Builder:
    """With `trust_receipts`, frames are expected from `position`, after the finished shards.

    Otherwise they come from the start, and a finished shard is kept if it comes out the same.
    """

    def __init__(
        self,
        output: Output,
        cutter: Cutter,
        classes: list[str],
        *,
        trust_receipts: bool,
        overwrite: bool,
    ) -> None:
        self.output = output
        self.cutter = cutter
        self._overwrite = overwrite
        self._writer: ShardWriter | None = None
        self._skipped: list[Skipped] = []  # Since the last receipt.
        self.finished = self.reused = len(output.receipts) if trust_receipts else 0
        self.position = output.receipts[-1].next_position if self.finished else 0
        self.fields: Fields = output.receipts[0].fields if self.finished else {}
        self.classes = classes
        if output.base is not None:
            self.fields = output.base.fields or self.fields
            self.classes = classes or output.base.classes
            if self.classes[: len(output.base.classes)] != output.base.classes:
                raise RecordError(
                    f"the classes differ from those of {output.folder.locate()}, so labels would "
                    "change their meaning. Keep its classes first and in order, or use "
                    "`recordio merge`."
                )

    def add(self, position: int, frame: bytes | memoryview) -> None:
        if self.classes and not self.finished and self._writer is None:
            frame = with_classes(bytes(frame), self.classes)
        if self.cutter.starts_shard(position, len(frame)) or self._writer is None:
            self._finish_shard(position)
            self._writer = ShardWriter(self.output.folder, self.output.shard_name(self.finished))
        self._writer.add(frame)

    def skip(self, skipped: Skipped) -> None:
        self._skipped.append(skipped)

    def _finish_shard(self, next_position: int) -> None:
        if self._writer is None:
            return
        if self.reuse(self._writer.shard):
            self._writer.discard()
        else:
            self.add_shard(self._writer.commit(), next_position, self._skipped)
        self._writer, self._skipped = None, []

    def reuse(self, shard: Shard) -> bool:
        """Keep the next shard of an earlier try if it is this one; else make way for this one."""
        receipts = self.output.receipts
        if self.finished < len(receipts) and receipts[self.finished].shard == shard:
            self.reused += 1
            self.finished += 1
            return True
        self._drop_later_receipts()
        return False

    def add_shard(self, shard: Shard, next_position: int, skipped: list[Skipped]) -> None:
        """Record the next shard, which has been committed."""
        self.output.add_receipt(Receipt(shard, self.fields, next_position, skipped))
        self.finished += 1

    def _drop_later_receipts(self) -> None:
        if self.finished < len(self.output.receipts):
            if not self._overwrite:
                raise self.output.changed_error("the source has")
            self.output.drop_receipts_from(self.finished)

    @property
    def skipped(self) -> list[Skipped]:
        earlier = self.output.receipts[: self.finished]
        return [entry for receipt in earlier for entry in receipt.skipped] + self._skipped

    def commit(self, end_position: int) -> Index:
        self._finish_shard(end_position)
        self._drop_later_receipts()
        # With no new record, nothing in the parts would carry new class names.
        base = self.output.base
        classes = base.classes if base and not self.finished else self.classes
        return self.output.commit(self.fields, classes, self.skipped)

    def discard(self) -> None:
        """Drop the shard in hand."""
        if self._writer is not None:
            self._writer.discard()
            self._writer = None
