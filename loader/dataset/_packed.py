"""Documents packed into rows of one length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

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
from loader._sources import BuiltinDataset, Units, by_store, has_traversal
from loader.dataset._record_stream import RecordStream
from loader.dataset._records import Records
from loader.dataset._row_plans import IGNORED, BestFit, EndToEnd, Plan
from loader.dataset._token_fields import TokenFields
from recordio._common import Array, Indices
from recordio._reading import Target, copy_pieces

_IDS, _LABELS, _POSITIONS = "input_ids", "labels", "position_ids"
_LOSS_MASKS = "loss_mask", "assistant_masks", "completion_mask", "attention_mask"
_ABSENT = np.empty(0, np.int64)


class PackedSequences(BuiltinDataset):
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
        self._is_traversed = isinstance(dataset, RecordStream) and has_traversal(dataset)
        self._documents: Any = (
            getattr(dataset, "_records", dataset) if self._is_traversed else dataset
        )
        tokens = TokenFields(self._documents, field)
        self._choose_fields(tokens, keys)
        overlong = one_of("overlong", overlong, "raise", "split", "truncate")
        self._plan: Plan
        if flag("split", split):
            one_of("with split=True, overlong", overlong, "raise", "split")
            self._plan, self._manner = EndToEnd(tokens.lengths, self.length), "split=True"
            return
        if overlong == "raise":
            self._refuse_overlong(tokens.lengths)
        truncates = overlong == "truncate"
        self._plan = BestFit(tokens.lengths, self.length, truncates, self._shard_starts())
        self._manner = "split=False" + ", truncated" * truncates

    def _choose_fields(self, tokens: TokenFields, keys: Sequence[str] | None) -> None:
        if isinstance(keys, str):
            raise TypeError(f"keys is a sequence of names: write keys=[{keys!r}]")
        if keys is not None and not len(keys):
            raise ValueError('a row needs at least one key, as in keys=["input_ids"]')
        for_labels = {_LABELS, *_LOSS_MASKS} if keys is None or _LABELS in keys else set()
        names = [name for name in tokens.others if name not in (_IDS, _POSITIONS)]
        names = [name for name in names if keys is None or name in {*keys, *for_labels}]
        self._beside = tokens.beside(names, {*for_labels, *(keys or ())})
        self._dtypes = dict.fromkeys([_IDS, _LABELS, _POSITIONS], _ABSENT.dtype)
        self._dtypes |= {name: dtype for name, dtype in self._beside.items() if name != _LABELS}
        # Given an attention mask, transformers lets the documents of a row see each other.
        known = [name for name in self._dtypes if name != "attention_mask"]
        self._keys = [one_of("a key", key, *known) for key in (known if keys is None else keys)]
        self._unkept = {_IDS, *self._beside} - {*self._keys}

    def _refuse_overlong(self, lengths: Array) -> None:
        if count := np.count_nonzero(lengths > self.length):
            raise ValueError(
                f"{count} of the documents have more than a row's {self.length} tokens, and sample "
                f"{lengths.argmax()} has {lengths.max()}. Raise the length, or pass "
                'overlong="split" to cut them into rows, or "truncate" to drop their ends.'
            )

    def _shard_starts(self) -> Indices:
        count = len(self._documents)
        is_whole = isinstance(self._documents, Records)
        return np.minimum(self._documents._store.index.starts if is_whole else [0, count], count)

    def __len__(self) -> int:
        return self._plan.size

    @property
    def fingerprint(self) -> str:
        rows = f"rows of {self.length} from {self.field!r} ({self._manner})"
        return fingerprint_of(self._documents) + DETAILS + rows

    def _traversal(self, shuffle: bool) -> Traversal:
        stream: Any = self.dataset
        units = Units(self._plan.first_rows(self._shard_starts()), self._plan.first_documents)
        traversal: Traversal = stream._traversal(shuffle, units)
        return traversal._replace(source=self)

    def _sample(self, index: int) -> Sample:
        return next(iter(self._stored(np.array([index]))))

    def _stored(self, indices: Indices) -> Iterable[Sample]:
        batch = self._columns(indices, 0, Target.whole(np.empty, len(indices)))
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]

    def _columns(self, indices: Indices, epoch: int, target: Target) -> dict[str, Array]:
        layout, shape = self._plan.layout(indices, target.rows), (self.length,)
        batch = {key: target.column(shape, self._dtypes[key]) for key in self._keys}
        flat = {key: array.ravel() for key, array in batch.items()}
        for key in self._unkept:
            flat[key] = np.empty(target.length * self.length, self._dtypes[key])
        stored = {self.field: flat[_IDS], **{name: flat[name] for name in self._beside}}
        for store, records, pieces in by_store(self._documents, layout.documents, layout.pieces):
            copy_pieces(store, records, pieces, stored)
        if _LABELS in batch or _POSITIONS in batch:
            source = flat[_LABELS if _LABELS in self._beside else _IDS]
            layout.label(source, flat.get(_LABELS, _ABSENT), flat.get(_POSITIONS, _ABSENT))
        for mask in self._beside.keys() & _LOSS_MASKS if _LABELS in batch else ():
            is_kept = flat[mask].reshape(-1, self.length)[target.rows]
            batch[_LABELS][target.rows] = np.where(is_kept, batch[_LABELS][target.rows], IGNORED)
        for padding in layout.padding:
            # Padding counts as a document, so that no real one attends to it.
            ramp = np.arange(padding.stop - padding.start)
            fills = {_IDS: self.pad_value, _LABELS: IGNORED, _POSITIONS: ramp}
            for key in batch:
                flat[key][padding] = fills.get(key, 0)
        return batch
