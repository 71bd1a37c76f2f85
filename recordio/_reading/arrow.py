"""Fields as Arrow's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recordio._common import RecordError, Value, require
from recordio._format import NARROW_FLOATS, is_number, present_type, with_leaves
from recordio._image import Image
from recordio._reading.columns import values_of
from recordio._reading.store import Store

ARROW_ERRORS = OverflowError, ValueError, TypeError, NotImplementedError
_DATE = "M8[D]"
_ARROW_TYPES = {
    "bool": "bool",
    "bytes": "binary",
    "float": "float64",
    "image": "binary",
    "int": "int64",
    "str": "string",
}


def arrow_table(store: Store, fields: Sequence[str]) -> Any:
    pyarrow, columns = require("pyarrow", "tables"), {}
    for name in fields:
        values, kind = values_of(store, name), store.index.fields[name]
        try:
            if values.ndim == 1 and is_number(values.dtype):
                columns[name] = pyarrow.array(values)
            else:
                columns[name] = arrow_column(list(values), kind)
        except ARROW_ERRORS as error:
            raise RecordError(
                f"{store.folder.locate()}: field {name!r} does not fit an Arrow column: {error}. "
                "Leave it out with `fields`."
            ) from None
    return pyarrow.table(columns)


def arrow_column(values: list[Value], kind: str) -> Any:
    """Images become their files, and arrays lists. Raises one of ARROW_ERRORS if no type fits."""
    pyarrow, kind = require("pyarrow", "tables"), present_type(kind)
    if kind == "image" or kind not in (*_ARROW_TYPES, "list"):
        values = with_leaves(values, _plain)
    return pyarrow.array(values, _ARROW_TYPES.get(kind))


def _plain(value: Value) -> Value:
    if not isinstance(value, np.ndarray | np.generic):
        return bytes(value) if isinstance(value, Image) else value
    array: Value = np.asarray(value)
    if array.dtype.name in NARROW_FLOATS:
        array = array.astype(np.float32)  # Arrow has none of them, and this holds each exactly.
    elif array.dtype.kind in "mM":
        is_date = array.dtype.kind == "M" and np.can_cast(array.dtype, _DATE)
        array = array.astype(_DATE) if is_date else in_arrow_unit(array)
    if array.ndim == 1 and array.dtype.kind in "iuf":
        return array
    if array.ndim:
        return list(map(_plain, array))
    if array.dtype.names:
        return {name: _plain(array[name]) for name in array.dtype.names}
    if array.dtype == _DATE:  # pyarrow takes Python's dates, but not NumPy's.
        if isinstance(date := array.item(), int):
            raise OverflowError(f"the date {array} is not within the years 1 to 9999")
        return date
    return array.item() if array.dtype.kind in "bSU" else array[()]


def in_arrow_unit(times: Value) -> Value:
    """Arrow has no unit above seconds, and it would read a multiple such as [10s] as [s]."""
    unit, _ = np.datetime_data(times.dtype)
    is_coarse = unit in ("W", "D", "h", "m") or (unit in ("Y", "M") and times.dtype.kind == "M")
    return times.astype(f"{times.dtype.kind}8[{'s' if is_coarse else unit}]")
