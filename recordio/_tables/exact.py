"""Values to Arrow columns from which they come back exactly."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from recordio._common import Value
from recordio._format import NARROW_FLOATS, text_of
from recordio._image import Image
from recordio._tables import tagged_json
from recordio._tables.forms import IMAGE, JSON, Form, arrow_type, pyarrow

_NUMBERS = re.compile(r"\|b1|[<|][iu][1248]|<f[248]|" + "|".join(NARROW_FLOATS))
_TIMES = re.compile(r"<M8\[(D|ms|us|ns)\]|<m8\[(ms|us|ns)\]")
_LEAVES = {bool: "bool", bytes: "bytes", float: "float", list: "list", Image: IMAGE}


class Survey:
    """Is shown all of a field's values. Whatever no one Arrow type holds gets the form JSON."""

    def __init__(self) -> None:
        self._kinds: set[Any] = set()
        self._members: dict[str, Survey] = {}  # Of dicts, or under "" the items of lists.
        self._shapes: list[set[int]] = []  # The least and the most of each axis.
        self._first_hidden = 99  # The lists of an empty array do not show its further axes.

    def see(self, values: Iterable[Value]) -> None:
        values = [value for value in values if value is not None]
        if len(self._kinds) < 2:
            self._kinds |= set(map(_kind, values))
        match list(self._kinds):
            case ["list"]:
                self._members.setdefault("", Survey()).see(itertools.chain.from_iterable(values))
            case [("dict", keys)]:
                for key in keys:
                    self._members.setdefault(key, Survey()).see(value[key] for value in values)
            case [("array", _, rank)]:
                self._see_shapes({value.shape for value in values}, rank)

    def _see_shapes(self, shapes: set[tuple[int, ...]], rank: int) -> None:
        self._shapes = self._shapes or [set() for _ in range(rank)]
        for shape in shapes:
            pairs = zip(self._shapes, shape, strict=True)
            self._shapes = [{min({size, *seen}), max({size, *seen})} for seen, size in pairs]
            if 0 in shape:
                self._first_hidden = min(self._first_hidden, shape.index(0) + 1)

    @property
    def form(self) -> Form:
        match list(self._kinds):
            case []:
                return "none"
            case ["list"]:
                return ["list", self._members[""].form]
            case [("dict", keys)]:
                return ["dict", {key: self._members[key].form for key in keys}]
            case [("array", dtype, _)]:
                shape = [min(seen) if len(seen) == 1 else None for seen in self._shapes]
                return JSON if None in shape[self._first_hidden :] else ["array", dtype, shape]
            case [kind]:
                return kind if isinstance(kind, str) else list(kind)
        return JSON


def _kind(value: Value) -> Any:
    kind = type(value)
    if kind is int:
        return "int" if -(2**63) <= value < 2**63 else JSON
    if kind is str:
        return "str" if tagged_json.is_unicode(value) else JSON
    if kind is dict:
        # Parquet has no empty struct, and Hugging Face would take "_type" for its own.
        is_struct = value and "_type" not in value and all(map(tagged_json.is_unicode, value))
        return ("dict", tuple(value)) if is_struct else JSON
    if kind in _LEAVES:
        return _LEAVES[kind]
    dtype = text_of(value.dtype)
    if kind is np.ndarray:
        return ("array", dtype, value.ndim) if value.ndim and _NUMBERS.fullmatch(dtype) else JSON
    is_time = _TIMES.fullmatch(dtype) and not np.isnat(value)
    return ("scalar", dtype) if is_time or _NUMBERS.fullmatch(dtype) else JSON


def arrow_array(values: list[Value], form: Form) -> Any:
    arrow, kind = pyarrow(), arrow_type(form)
    present = [value for value in values if value is not None]
    if not present:
        return arrow.nulls(len(values), kind)
    if len(present) < len(values):
        is_absent = np.array([value is None for value in values])
        places = arrow.array(np.cumsum(~is_absent) - 1, mask=is_absent)
        return arrow_array(present, form).take(places)
    match form:
        case ["list", inner]:
            items = arrow_array(list(itertools.chain.from_iterable(values)), inner)
            return _in_lists(items, list(map(len, values)))
        case ["dict", members]:
            columns = [arrow_array([it[key] for it in values], members[key]) for key in members]
            return arrow.StructArray.from_arrays(columns, list(members))
        case ["scalar", dtype] | ["array", dtype, _]:
            numbers = np.concatenate([value.ravel() for value in values])
            array = arrow.array(numbers.astype("f4") if dtype in NARROW_FLOATS else numbers)
            shapes = np.array([value.shape for value in values], np.int64)
            for axis in reversed(range(shapes.shape[1])):
                array = _in_lists(array, shapes[:, axis].repeat(shapes[:, :axis].prod(1)))
            return array
        case "image":
            values = [{"bytes": bytes(image), "path": None} for image in values]
        case "json":
            values = list(map(tagged_json.dumps, values))
    return arrow.array(values, kind)


def _in_lists(items: Any, lengths: Any) -> Any:
    return pyarrow().ListArray.from_arrays(np.cumsum([0, *lengths]), items)
