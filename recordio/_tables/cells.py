"""The values in an Arrow column."""

import itertools
from collections.abc import Callable
from typing import Any

from recordio._common import Array, RecordError, Value
from recordio._format import Numbers, dtype_of
from recordio._image import Image, formats
from recordio._tables import tagged_json
from recordio._tables.forms import FILE, IMAGE, JSON, TEXT, Form, is_list, pyarrow

Cells = list[Value] | Array  # An array only where all are numbers, which packs much faster.
ReadFile = Callable[[str], bytes]


def cells_of(column: Any, form: Form, read_file: ReadFile) -> Cells:
    """`read_file` gets the paths of Hugging Face's images and recordings that are not embedded."""
    array, types = _stored(column.combine_chunks()), pyarrow().types
    is_number = types.is_integer(array.type) or types.is_floating(array.type)
    if array.null_count or not (is_number or types.is_boolean(array.type)):
        return _values(array, form, read_file)
    numbers: Array = array.to_numpy(zero_copy_only=False)
    return numbers.view(Numbers) if isinstance(form, str) else numbers.astype(dtype_of(form[1]))


def _stored(array: Any) -> Any:
    arrow = pyarrow()
    if isinstance(array, arrow.ExtensionArray):
        return _stored(array.storage)
    return array.dictionary_decode() if isinstance(array, arrow.DictionaryArray) else array


def _values(array: Any, form: Form, read_file: ReadFile) -> list[Value]:
    array = _stored(array)
    if array.null_count and not (isinstance(form, str) and form not in (IMAGE, FILE, JSON, TEXT)):
        present = iter(_values(array.drop_null(), form, read_file))
        return [next(present) if has else None for has in array.is_valid().to_pylist()]
    match form:
        case ["list", inner]:
            items = iter(_values(array.flatten(), inner, read_file))
            lengths = pyarrow("compute").list_value_length(array).to_pylist()
            return [list(itertools.islice(items, length)) for length in lengths]
        case ["map", inner]:
            return [_mapping(_values(cell.values, inner, read_file)) for cell in array]
        case ["dict", members]:
            columns = [_values(array.field(key), members[key], read_file) for key in members]
            rows = zip(*columns, strict=True) if columns else [()] * len(array)
            return [dict(zip(members, row, strict=True)) for row in rows]
        case ["scalar", dtype]:
            return list(array.to_numpy(zero_copy_only=False).astype(dtype_of(dtype)))
        case ["array", dtype, shape]:
            return [_array(cell.values, dtype, shape) for cell in array]
        case "image" | "file":
            files = [_file(cell, read_file) for cell in array.to_pylist()]
            return [Image(formats.storable(it)) if it and form == IMAGE else it for it in files]
        case "json":
            return list(map(tagged_json.loads, array.to_pylist()))
        case "text":
            return list(array.cast("string").to_pylist())
    return list(array.to_pylist())


def _mapping(entries: list[dict[str, Value]]) -> Value:
    """A dict where that loses nothing, and else a list of pairs."""
    pairs = [list(entry.values()) for entry in entries]
    keys = {key for key, _ in pairs if isinstance(key, str)}
    return dict(pairs) if len(keys) == len(pairs) else pairs


def _file(cell: dict[str, Any], read_file: ReadFile) -> bytes | None:
    if cell["bytes"] is None and cell["path"] is not None:
        return read_file(cell["path"])
    return bytes(cell["bytes"]) if cell["bytes"] else None


def _array(items: Any, dtype: str, shape: list[int | None]) -> Array:
    """`shape` has the axes that nested lists cannot tell: those of a flat or empty array."""
    found = [len(items)]
    while is_list(items.type) and not items.null_count:
        lengths = pyarrow("compute").list_value_length(items).unique().to_pylist()
        if len(lengths) > 1:
            raise RecordError(f"its rows have the lengths {lengths[:5]}, so they make no array")
        found.append(lengths[0] if lengths else shape[len(found)] or 0)
        items = items.flatten()
    if items.null_count:
        raise RecordError("an array cannot hold its nulls")
    array: Array = items.to_numpy(zero_copy_only=False).astype(dtype_of(dtype))
    return array.reshape(found if len(found) == len(shape) else [size or 0 for size in shape])
