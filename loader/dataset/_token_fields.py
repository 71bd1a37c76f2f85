"""The fields of a dataset that have one item for each token."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from loader._common import Indexed
from loader._sources import by_store, measured, stored_in
from loader.dataset._row_plans import Lengths
from recordio import CorruptRecordError
from recordio._format import NONE, present_type
from recordio._reading import MixedRanksError, Store, shapes_of

DType = np.dtype[Any]

_SEQUENCE = re.compile(r"list|array\[(bool|u?int\d+|float(?:16|32|64))\]")
_TRIES = 100  # Records to read for a list's dtype, in case the first are damaged.


class TokenFields:
    """`lengths` has each document's number of tokens."""

    def __init__(self, dataset: Indexed, field: str) -> None:
        self.dataset, self.field = dataset, field
        self._stored = stored_in(dataset)
        if not self._stored or any(it.is_changed for it in self._stored):
            raise TypeError(
                "PackedSequences packs records as they are stored. Give it a RecordDataset or a "
                "RecordStream with no transform, or subsets or concatenations of RecordDatasets."
            )
        for it in self._stored:
            it.store.decoder([field])  # Refuses an unknown field.
        lengths = self._lengths(field)
        if lengths is None or self._dtype(field, lengths) != np.int64:
            raise ValueError(
                f"field {field!r} is {self._stored[0].store.index.fields[field]}, and not a list "
                "or 1-D array of token ids. To make those from text, pack it with --tokenizer."
            )
        self.lengths = lengths

    @property
    def others(self) -> list[str]:
        names = (name for it in self._stored for name in it.fields if name != self.field)
        return list(dict.fromkeys(names))

    def beside(self, names: Collection[str], required: Collection[str]) -> dict[str, DType]:
        """Those of `names` that have a number for each token, with their dtypes in a row."""
        fitting = [name for name in names if self._fits(name, name in required)]
        dtypes = {name: self._dtype(name, self.lengths) for name in fitting}
        return {name: dtype for name, dtype in dtypes.items() if dtype.kind in "bif"}

    def _fits(self, name: str, must: bool) -> bool:
        lengths = self._lengths(name)
        if lengths is None:
            if not (must and self.lengths.any()):
                return False
            lengths = np.zeros_like(self.lengths)
        if not (differs := lengths != self.lengths).any():
            return True
        # A field that mostly fits is surely meant to, so leaving it out would be a silent loss.
        if must or np.count_nonzero(lengths[~differs]) * 2 > np.count_nonzero(lengths):
            at = int(differs.argmax())
            raise ValueError(
                f"field {name!r} must have one number for each of {self.field!r}, but sample "
                f"{at} has {lengths[at]} for {self.lengths[at]} tokens. Mend the data, or leave "
                "that field out of the dataset's `fields`."
            )
        return False

    def _lengths(self, name: str) -> Lengths | None:
        """None unless the field is a sequence. A record that lacks it has a length of 0."""
        if all(map(_SEQUENCE.fullmatch, self._types(name))):
            with contextlib.suppress(MixedRanksError):
                return measured(self.dataset, partial(_lengths_in, name))
        return None

    def _types(self, name: str) -> set[str]:
        return {present_type(it.store.index.fields.get(name, NONE)) for it in self._stored} - {NONE}

    def _dtype(self, name: str, lengths: Lengths) -> DType:
        """Integers of every kind become int64, as models take them."""
        dtypes = [
            self._list_dtype(name, lengths)
            if kind == "list"
            else np.dtype(kind[len("array[") : -1])
            for kind in self._types(name)
        ]
        widened = [np.int64 if dtype.kind in "iu" else dtype for dtype in dtypes]
        return np.result_type(*widened or [np.int64])

    def _list_dtype(self, name: str, lengths: Lengths) -> DType:
        """The index does not say what a list holds, so a record must show it."""
        filled = (np.array([at]) for at, length in enumerate(lengths) if length)
        for document in itertools.islice(filled, _TRIES):
            ((store, record, _),) = by_store(self.dataset, document, document)
            with contextlib.suppress(CorruptRecordError):
                return np.asarray(store.rows(record, store.decoder([name]))[0][0]).dtype
        return np.dtype(np.int64)


def _lengths_in(name: str, store: Store) -> Lengths:
    if name not in store.index.fields:
        return np.zeros(store.count_records(), np.uint32)
    shapes = shapes_of(store, name)
    if shapes.shape[1] > 1:
        raise MixedRanksError
    lengths: Lengths = np.maximum(shapes, 0, out=shapes).sum(1, np.uint32)
    return lengths
