"""Joins samples into a batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from loader._collating import Collation, Padding, Path, Rules, dotted
from loader._common import Batch, Sample, one_of, whole_number
from loader._sources import Views
from recordio._format import MALFORMED
from recordio._workers import Empty

__all__ = ["Collator", "FlatteningCollator"]

Axes = int | tuple[int, ...]

_MODES = "stack", "pad", "list"


class Collator:
    """Stacks arrays and numbers, field by field, through dicts, lists, tuples and namedtuples.

    Tuples and lists become a list of their columns; text, bytes and undecoded images stay as
    they are. For fields that vary in size, `modes` maps a key, a position or a dotted path to
    "pad", "list" or "stack". One word sets them all, and makes each list of numbers, or of text,
    one value. A field with a None in the batch is a list, unless it is padded.

    Padding puts `pad_value`, or an empty string in text, on the `pad_side` of every axis, and
    rounds a value's `pad_axis` up to `pad_to_multiple_of`. Each of the four may be a dict by field.
    `masks` maps a field to the name of a boolean array that the batch gains, which has the
    field's `pad_axis` and is false on padding. A batch that is a list gains them at its end.
    """

    def __init__(
        self,
        modes: Mapping[Any, str] | str | None = None,
        pad_value: Any = 0,
        *,
        pad_side: str | Mapping[Any, str] = "right",
        pad_to_multiple_of: int | Mapping[Any, int] = 1,
        pad_axis: Axes | Mapping[Any, Axes] = 0,
        masks: Mapping[Any, str] | None = None,
    ) -> None:
        if not isinstance(modes, Mapping | str | None):
            raise TypeError('modes is one word, or maps a field to one, as in {"tokens": "pad"}')
        if not isinstance(masks, Mapping | None):
            raise TypeError('masks maps a field to a name, as in {"input_ids": "attention_mask"}')
        self._default = one_of("a mode", modes, *_MODES) if isinstance(modes, str) else None
        chosen = modes if isinstance(modes, Mapping) else {}
        self._modes = {str(key): one_of("a mode", mode, *_MODES) for key, mode in chosen.items()}
        self._masks = {str(key): name for key, name in (masks or {}).items()}
        if len(set(self._masks.values())) < len(self._masks):
            raise ValueError(f"each mask needs a name of its own, but masks is {masks}")
        self.pad_value = pad_value
        self._side, self._multiple, self._axes = pad_side, pad_to_multiple_of, pad_axis
        pads = "pad" in (self._default, *self._modes.values())
        if not pads and (pad_side != "right" or pad_to_multiple_of != 1):
            raise ValueError('pad_side and pad_to_multiple_of need the mode "pad"')
        for key in ("", *self._named_fields):
            self._padding((key,))  # Refuses a wrong setting now.

    @property
    def _named_fields(self) -> list[str]:
        settings = self.pad_value, self._side, self._multiple, self._axes
        return [str(key) for setting in settings if isinstance(setting, Mapping) for key in setting]

    def _padding(self, path: Path) -> Padding:
        def own(setting: Any, default: object) -> Any:
            if not isinstance(setting, Mapping):
                return setting
            return next((it for key, it in setting.items() if str(key) == dotted(path)), default)

        side = one_of("pad_side", own(self._side, "right"), "right", "left")
        multiple = whole_number("pad_to_multiple_of", own(self._multiple, 1), 1)
        axes = own(self._axes, 0)
        axes = tuple(axes) if isinstance(axes, Sequence) else (axes,)
        return Padding(path, own(self.pad_value, 0), side, multiple, axes)

    @property
    def _only_stacks(self) -> bool:
        return self._default in (None, "stack") and not (self._modes or self._masks)

    def _stacks(self, path: Path) -> bool:
        """Whether a field of the sample is stacked, by its own mode and that of the sample."""
        is_reached = not path or "" not in self._modes
        return is_reached and self._modes.get(dotted(path), self._default) in (None, "stack")

    def apply(self, inputs: Sequence[Sample]) -> Batch:
        """The batch of these samples."""
        return self._batch_of(inputs, {}, np.empty)

    def __call__(self, inputs: Sequence[Sample]) -> Batch:
        return self.apply(inputs)

    def _collation(self, drawn: Mapping[Path, Batch], empty: Empty) -> Collation:
        rules = Rules(self._default, self._modes, self._masks, self._padding)
        return Collation(rules, drawn, empty, {})

    def _batch_of(
        self, samples: Sequence[Sample], drawn: Mapping[Path, Batch], empty: Empty
    ) -> Batch:
        if not len(samples):
            raise ValueError("cannot collate an empty batch")
        collation = self._collation(drawn, empty)
        return self._finished(collation.collate(samples, ()), collation.masks)

    def _batch_of_views(self, views: Views, empty: Empty) -> Batch:
        """What `_batch_of` gives for the samples of these fields, or None if it must be asked."""
        if "" in self._modes:
            return None
        collation = self._collation({}, empty)
        batch: Batch
        try:
            if isinstance(views, dict):
                batch = {key: collation.of_view(view, (key,), list) for key, view in views.items()}
            else:
                batch = [collation.of_view(view, (at,), tuple) for at, view in enumerate(views)]
        except MALFORMED:  # Going sample by sample raises it again, and names the record.
            return None
        return self._finished(batch, collation.masks)

    def _finished(self, batch: Batch, masks: dict[str, Batch]) -> Batch:
        """The batch with its masks. A misspelt field would be padded with zeros, so is refused."""
        if (named := self._named_fields) and (unknown := set(named) - _fields_of(batch)):
            raise ValueError(
                f"the collator has a setting for field {min(unknown)!r}, which the samples lack; "
                f"choose from {sorted(_fields_of(batch) - {''})}"
            )
        if not self._masks:
            return batch
        for field, name in self._masks.items():
            if name not in masks:
                raise ValueError(f"cannot mask field {field!r}: the batch has no such array")
            if isinstance(batch, dict) and name in batch:
                raise ValueError(
                    f"the mask of field {field!r} would replace the samples' own {name!r}; give it "
                    "another name, or pad that field and ask for no mask"
                )
        if isinstance(batch, dict):
            return batch | masks
        fields = batch if isinstance(batch, list | tuple) else [batch]
        return [*fields, *map(masks.get, self._masks.values())]


def _fields_of(batch: Batch, path: Path = ()) -> set[str]:
    if isinstance(batch, Mapping):
        items: Any = batch.items()
    elif isinstance(batch, list | tuple):
        items = zip(getattr(batch, "_fields", range(len(batch))), batch, strict=True)
    else:
        items = ()
    return {dotted(path)}.union(*(_fields_of(value, (*path, key)) for key, value in items))


class FlatteningCollator:
    """Joins rows of PackedSequences into one row, with the boundaries that FlashAttention takes.

    Those are "cu_seq_lens_q" and "cu_seq_lens_k", which are int32, and "max_length_q" and
    "max_length_k", as transformers names them. "use_cache" is false, since with a cache a model
    would let the documents see each other.
    """

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not isinstance(rows[0], Mapping) or "position_ids" not in rows[0]:
            raise TypeError('FlatteningCollator takes rows of PackedSequences with "position_ids"')
        batch: dict[str, Any] = {
            key: np.concatenate([row[key] for row in rows])[None] for key in rows[0]
        }
        positions = batch["position_ids"][0]
        bounds = np.append(np.flatnonzero(positions == 0), len(positions)).astype(np.int32)
        longest = int(np.diff(bounds).max())
        for side in "qk":
            batch |= {f"cu_seq_lens_{side}": bounds, f"max_length_{side}": longest}
        return batch | {"use_cache": False}
