"""Joins a table to a dataset's records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from recordio import RecordError
from recordio._common import Value, counted
from recordio._format import LABEL, NONE, Numbers, multi_hot, present_type
from recordio._reading import Store
from recordio._tables import Cells
from recordio._writing import Partly

from ..contents import LABEL_NAMES
from ..sources import composed, whole_number
from .keys import match, unmatched_note
from .whole_table import as_list

_DTYPE_KINDS = {"int": "i", "float": "f"}
_NUMPY = re.compile(r"(scalar|array)\[(bool|u?int[0-9]+|float(16|32|64))\]")


class Annotation:
    """`columns` is what `derive` takes. `on` is the field, and the table's column, of the keys."""

    def __init__(self, store: Store, file: str, table: dict[str, Cells], on: str) -> None:
        self._store, self._file = store, file
        if on not in table or len(table) == 1:
            raise RecordError(
                f"{file} needs a column {on!r} and at least one more, but has {list(table)}. Name "
                "the keys with --on, and rename a column with --column FIELD=COLUMN."
            )
        places, keys = match(store, on, as_list(table[on]))
        if len(set(keys)) < len(keys):
            ((key, count),) = Counter(keys).most_common(1)
            cause = "have no key" if key is None else f"have the key {key!r}"
            raise RecordError(f"{count} rows of {file} {cause}. Keep one of them.")
        self.notes = unmatched_note(file, on, keys, places)
        self._rows = np.flatnonzero(places >= 0)
        self._places, self._keys = places[self._rows], keys
        self.columns = {name: self._column(name, it) for name, it in table.items() if name != on}

    def _column(self, name: str, cells: Cells) -> Partly:
        fields, places = self._store.index.fields, self._places
        values = cells[places] if isinstance(cells, np.ndarray) else [cells[at] for at in places]
        verb = "Replaced" if name in fields else "Added"
        self.notes.append(f"{verb} {name} in {counted(len(places), 'record')}.")
        if name not in fields and name.lower() in (*LABEL_NAMES, "class") and LABEL in fields:
            self.notes.append(
                f"Warning: {LABEL} is as it was. To replace that, give --column {LABEL}={name}."
            )
        kind = present_type(fields.get(name, NONE))
        is_alike = type(values) is Numbers and values.dtype.kind == _DTYPE_KINDS.get(kind)
        if name in LABEL_NAMES:
            self._refuse_numbered_classes(name, values)
        if kind != NONE and not is_alike:
            values = self._as_type(name, kind, as_list(values))
        return Partly(self._rows, values)

    def _refuse_numbered_classes(self, name: str, values: Cells) -> None:
        """Folders called 0, 1, 2 and 10 sort as text, so that the class "2" has the label 3."""
        numbers: list[Value] = list(map(whole_number, self._store.index.classes))
        unlike = {it: label for label, it in enumerate(numbers) if it not in (None, label)}
        for value in as_list(values) if unlike else ():
            if isinstance(value, int | float | np.number) and value in unlike:
                raise RecordError(
                    f"{self._file}: the {name} {value} may be a label, or the name of the class "
                    f"whose label is {unlike[value]}. Give names as text, with --keep-text "
                    f"{name} for a CSV file, or give labels to recordio.derive."
                )

    def _as_type(self, name: str, kind: str, values: list[Value]) -> list[Value]:
        """A table has no dtypes, and may give a class by its name."""
        classes = self._store.index.classes if name in LABEL_NAMES else []
        labels = {composed(it): label for label, it in enumerate(classes) if classes.count(it) == 1}
        converted = []
        for place, value in zip(self._places.tolist(), values, strict=True):
            try:
                converted.append(
                    None if value is None else _converted(value, kind, labels, classes)
                )
            except (ValueError, TypeError, OverflowError, IndexError, FloatingPointError):
                wanted = "one of its classes" if classes else f"of its type, {kind}"
                raise RecordError(
                    f"{self._file}: the {name} of {self._keys[place]!r} is {value!r:.60}, which is "
                    f"not {wanted}. Correct it, or give the column another name."
                ) from None
        if gaps := sum(value is None for value in values):
            self.notes.append(f"Warning: {counted(gaps, 'empty cell')} of {name} became None.")
        return converted


def _converted(value: Value, kind: str, labels: dict[str, int], classes: Sequence[str]) -> Value:
    def number(item: Value) -> Value:
        if not isinstance(item, str):
            return item
        if (found := labels.get(composed(item.strip()), whole_number(item.strip()))) is None:
            raise ValueError
        return found

    if kind == "str" and type(value) is int:
        return str(value)
    if kind == "array[bool]" and classes and {*map(type, np.ravel(value).tolist())} - {bool}:
        return multi_hot([number(it) for it in np.ravel(np.array(value, object))], len(classes))
    if numpy := _NUMPY.fullmatch(kind):
        given = np.asarray(number(value))
        with np.errstate(all="raise", under="ignore"):
            array = given.astype(numpy[2])
        is_exact = array.dtype.kind == "f" or np.array_equal(array, given)
        has_its_shape = (numpy[1] == "array") == bool(array.ndim)
        if not (given.dtype.kind in "biuf" and is_exact and has_its_shape):
            raise ValueError
        return array[()]
    if plain := {"int": int, "float": float, "bool": bool}.get(kind):
        if plain(value := number(value)) != value and value == value:
            raise ValueError
        return plain(value)
    return value
