"""Documents packed into rows of one length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from loader._common import (
    DETAILS,
    Indexed,
    Sample,
    fingerprint_of,
    flag,
    one_of,
    whole_number,
)
from loader._order import Traversal
from loader._sources import BuiltinDataset, Traversable, Units
from loader.dataset._record_stream import RecordStream
from loader.dataset._records import Records
from loader.dataset._row_filler import RowFiller
from loader.dataset._row_plans import BestFit, EndToEnd, Lengths, Plan
from loader.dataset._token_fields import TokenFields
from recordio._common import Array, Indices
from recordio._reading import Target


class PackedSequences(BuiltinDataset, Traversable):
    """The token ids in `field` of every record, packed into rows of `length` tokens.

    With `split`, the documents lie end to end and a row's end cuts them. Otherwise each is whole,
    and rows are filled up with `pad_value`. A longer document than a row is then refused, unless
    `overlong` is "split" or "truncate". Apart from that last, every token comes once.

    A row is a dict of "input_ids", "labels" and "position_ids", and of the dataset's other fields
    that have a number for each token; `keys` chooses among these. Positions restart with each
    document. Labels are unshifted, and -100 on a document's first token, on padding, and where a
    "loss_mask" is false.

    Given a RecordStream, a DataLoader takes the rows in that stream's manner, shard by shard.
    """

    def __init__(
        self,
        dataset: Indexed | RecordStream,
        field: str,
        length: int,
        *,
        split: bool = True,
        overlong: str = "raise",
        pad_value: int = 0,
        keys: Sequence[str] | None = None,
    ) -> None:
        self.dataset, self.field = dataset, field
        self.length = whole_number("length", length, 1)
        self.pad_value = whole_number("pad_value", pad_value, None)
        self._documents: Indexed = dataset
        if isinstance(dataset, RecordStream) and dataset._has_traversal:
            self._documents = dataset._records
        tokens = TokenFields(self._documents, field)
        self._filler = RowFiller(tokens, keys, self.length, self.pad_value)
        self._plan = self._planned(tokens.lengths, split, overlong)

    def _planned(self, lengths: Lengths, split: bool, overlong: str) -> Plan:
        one_of("overlong", overlong, "raise", "split", "truncate")
        if flag("split", split):
            one_of("with split=True, overlong", overlong, "raise", "split")
            return EndToEnd(lengths, self.length)
        if overlong == "raise":
            self._refuse_overlong(lengths)
        return BestFit(lengths, self.length, overlong == "truncate", self._shard_starts())

    def _refuse_overlong(self, lengths: Lengths) -> None:
        if count := np.count_nonzero(lengths > self.length):
            raise ValueError(
                f"{count} of the documents have more than a row's {self.length} tokens, and sample "
                f"{lengths.argmax()} has {lengths.max()}. Raise the length, or pass "
                'overlong="split" to cut them into rows, or "truncate" to drop their ends.'
            )

    def _shard_starts(self) -> Indices:
        documents, count = self._documents, len(self._documents)
        starts = documents._store.index.starts if isinstance(documents, Records) else [0, count]
        return np.minimum(starts, count)

    def __len__(self) -> int:
        return self._plan.size

    @property
    def fingerprint(self) -> str:
        rows = f"rows of {self.length} from {self.field!r} ({self._plan.manner})"
        return fingerprint_of(self._documents) + DETAILS + rows

    @property
    def _has_traversal(self) -> bool:
        return isinstance(self.dataset, RecordStream) and super()._has_traversal

    def _traversal(self, shuffle: bool) -> Traversal:
        assert isinstance(self.dataset, RecordStream)
        units = Units(self._plan.first_rows(self._shard_starts()), self._plan.first_documents)
        return self.dataset._traversal(shuffle, units)._replace(source=self)

    def _sample(self, index: int) -> Sample:
        return next(iter(self._stored(np.array([index]))))

    def _stored(self, indices: Indices) -> Iterable[Sample]:
        batch = self._columns(indices, 0, Target.whole(np.empty, len(indices)))
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]

    def _columns(self, indices: Indices, epoch: int, target: Target) -> dict[str, Array]:
        return self._filler.filled(self._plan.layout(indices, target.rows), target)
