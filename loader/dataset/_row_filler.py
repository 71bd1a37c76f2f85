"""What a row of packed sequences holds: tokens, labels, positions and the fields beside them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from loader._common import one_of
from loader._sources import by_store
from loader.dataset._row_plans import Layout
from loader.dataset._token_fields import TokenFields
from recordio._common import Array, Indices, kernels
from recordio._reading import Target, copy_pieces

_IDS, _LABELS, _POSITIONS = "input_ids", "labels", "position_ids"
_LOSS_MASKS = "loss_mask", "assistant_masks", "completion_mask", "attention_mask"
_IGNORED = -100  # The label that torch's losses leave out.
_ABSENT = np.empty(0, np.int64)


class RowFiller:
    """Gives rows of `length` the chosen `keys`, or else all that the documents have."""

    def __init__(
        self, tokens: TokenFields, keys: Sequence[str] | None, length: int, pad_value: int
    ) -> None:
        if isinstance(keys, str):
            raise TypeError(f"keys is a sequence of names: write keys=[{keys!r}]")
        if keys is not None and not len(keys):
            raise ValueError('a row needs at least one key, as in keys=["input_ids"]')
        self._documents, self._length, self._pad_value = tokens.dataset, length, pad_value
        for_labels = (_LABELS, *_LOSS_MASKS) if keys is None or _LABELS in keys else ()
        required = {*for_labels, *(keys or ())}
        others = [name for name in tokens.others if name not in (_IDS, _POSITIONS)]
        beside = tokens.beside([it for it in others if keys is None or it in required], required)
        dtypes = dict.fromkeys([_IDS, _LABELS, _POSITIONS], _ABSENT.dtype)
        dtypes |= {name: dtype for name, dtype in beside.items() if name != _LABELS}
        # Given an attention mask, transformers lets the documents of a row see each other.
        known = [name for name in dtypes if name != "attention_mask"]
        self._kept = {one_of("a key", key, *known): dtypes[key] for key in keys or known}
        self._unkept = {key: dtypes[key] for key in (_IDS, *beside) if key not in self._kept}
        self._key_of = {tokens.field: _IDS} | {name: name for name in beside}  # By stored field.
        self._label_source = _LABELS if _LABELS in beside else _IDS
        self._masks = [name for name in _LOSS_MASKS if name in beside and _LABELS in self._kept]

    def filled(self, layout: Layout, target: Target) -> dict[str, Array]:
        """The target's batch, with these rows in it."""
        batch, flat = {}, {}
        for key, dtype in self._kept.items():
            batch[key] = target.column((self._length,), dtype)
            flat[key] = batch[key].ravel()
        for key, dtype in self._unkept.items():
            flat[key] = np.empty(target.length * self._length, dtype)
        stored = {field: flat[key] for field, key in self._key_of.items()}
        for store, records, pieces in by_store(self._documents, layout.documents, layout.pieces):
            copy_pieces(store, records, pieces, stored)
        if _LABELS in batch or _POSITIONS in batch:
            labels, positions = flat.get(_LABELS, _ABSENT), flat.get(_POSITIONS, _ABSENT)
            label = kernels.label_pieces if kernels else _label_pieces
            label(layout.pieces, flat[self._label_source], labels, positions)
        for mask in self._masks:
            is_kept = flat[mask].reshape(-1, self._length)[target.rows]
            batch[_LABELS][target.rows] = np.where(is_kept, batch[_LABELS][target.rows], _IGNORED)
        for padding in layout.padding:
            # Padding counts as a document, so that no real one attends to it.
            ramp = np.arange(padding.stop - padding.start)
            fills = {_IDS: self._pad_value, _LABELS: _IGNORED, _POSITIONS: ramp}
            for key in batch:
                flat[key][padding] = fills.get(key, 0)
        return batch


def _label_pieces(pieces: Indices, source: Array, labels: Array, positions: Array) -> None:
    """Fill the pieces' places in the last two, unless they are empty."""
    for _, count, place, _ in pieces.tolist():
        if labels.size:
            labels[place : place + count] = source[place : place + count]
            labels[place] = _IGNORED
        if positions.size:
            positions[place : place + count] = np.arange(count)
