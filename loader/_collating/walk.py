"""Goes through the fields of a batch's samples, and joins each by its mode."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from loader._collating.padding import Padding
from loader._collating.paths import Path, dotted, name_of
from loader._collating.stacking import (
    NUMBERS,
    are_single_values,
    as_array,
    joined_numbers,
    ragged,
    stacked,
    type_names,
)
from loader._common import Batch, Sample, WholeList
from recordio._format import UNSTACKED_TYPES, FieldView
from recordio._reading import HANDLE_TYPES
from recordio._workers import Empty


class Rules(NamedTuple):
    default: str | None
    modes: Mapping[str, str]  # These two are by dotted path.
    masks: Mapping[str, str]
    padding: Callable[[Path], Padding]


class Collation(NamedTuple):
    """A collator at work on one batch, of which some fields may be `drawn` into it already."""

    rules: Rules
    drawn: Mapping[Path, Batch]
    empty: Empty
    masks: dict[str, Batch]  # Filled on the way, by their names in the batch.

    def collate(self, values: Sequence[Sample], path: Path) -> Batch:
        batch = self.drawn[path] if path in self.drawn else self._joined(values, path)
        if (name := self.rules.masks.get(dotted(path))) and isinstance(batch, np.ndarray):
            shapes = [None if value is None else np.shape(value) for value in values]
            self.masks[name] = self.rules.padding(path).mask(shapes, batch)
        return batch

    def _joined(self, values: Sequence[Sample], path: Path) -> Batch:
        first, modes, default = values[0], self.rules.modes, self.rules.default
        mode = modes.get(dotted(path)) if modes else None
        if path and type(None) in map(type, values):
            return self._with_gaps(values, path, mode or default)
        if mode is None and default and are_single_values(values, path):
            mode = default
        if mode is None and WholeList in map(type, values):
            return list(values)
        if mode is None and isinstance(first, Mapping | tuple | list):
            return self._collate_fields(values, path)
        if (mode or default) == "list":
            return list(values)
        if isinstance(first, UNSTACKED_TYPES + HANDLE_TYPES):
            return values
        if isinstance(first, NUMBERS):
            return joined_numbers(values, path)
        arrays = [as_array(value, path) for value in values]
        if (mode or default) == "pad":
            return self.rules.padding(path).padded(arrays, self.empty)
        return stacked(arrays, path, self.empty)

    def of_view(self, view: FieldView, path: Path, sequence: type[Any]) -> Batch:
        """Numbers are copied straight into their batch."""
        mode = self.rules.modes.get(dotted(path), self.rules.default)
        form = view.form
        is_array = form and (mode or not form.is_list) and mode != "list" and not view.has_gaps
        if form and is_array and view.dtype is not None and dotted(path) not in self.rules.masks:
            padding = self.rules.padding(path) if mode == "pad" and form.rank > 0 else None
            allocate = partial(padding.blank, empty=self.empty) if padding else self.empty
            is_copied = not padding or padding.only_lengthens
            if is_copied and (batch := view.numbers(allocate, bool(padding))) is not None:
                return batch
        return self.collate(sequence(view.values()), path)

    def _with_gaps(self, values: Sequence[Sample], path: Path, mode: str | None) -> Batch:
        """Padding fills the row of a None, where the others are numbers or arrays of them."""
        rows = [row for row, value in enumerate(values) if value is not None]
        if mode != "pad" or not rows or isinstance(values[rows[0]], Mapping | tuple):
            return list(values)
        present = self._joined([values[row] for row in rows], path)
        if not isinstance(present, np.ndarray):
            return list(values)
        shape = len(values), *present.shape[1:]
        batch = self.rules.padding(path).blank(shape, present.dtype, self.empty)
        batch[rows] = present
        return batch

    def _collate_fields(self, values: Sequence[Sample], path: Path) -> Batch:
        first = values[0]
        kind = Mapping if isinstance(first, Mapping) else (tuple, list)
        if not all(issubclass(other, kind) for other in set(map(type, values))):
            raise TypeError(f"{name_of(path)} mixes {type_names(values)}; give it one form")
        if isinstance(first, Mapping):
            for value in values:
                if value.keys() != first.keys():
                    raise ValueError(
                        f"{name_of(path)} has keys {list(first)} in one sample and {list(value)} "
                        'in another; give every sample the same keys, or collate it as a "list"'
                    )
            return {key: self.collate([v[key] for v in values], (*path, key)) for key in first}
        if len(lengths := set(map(len, values))) > 1:
            if not path:
                raise ValueError(
                    f"cannot stack the sample: it has lengths {sorted(lengths)[:8]}, and a list or "
                    'tuple holds fields. If it is one value, make it an array, for Collator("pad").'
                )
            raise ragged(path, "lengths", sorted(lengths))
        names = getattr(first, "_fields", range(len(first)))
        columns = [
            self.collate(column, (*path, name))
            for name, column in zip(names, zip(*values, strict=True), strict=True)
        ]
        return first._make(columns) if hasattr(first, "_make") else columns
