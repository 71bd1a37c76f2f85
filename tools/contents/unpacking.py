"""Turns a dataset back into ordinary files."""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio import Image
from recordio._common import counted, with_bar
from recordio._format import LABEL, NARROW_FLOATS
from recordio._reading import Store

from .output_tree import OutputTree
from .values import as_image, as_label, class_name, to_json

_FILENAME, _TABLE_NAME, _CLASSES_NAME = "filename", "records.jsonl", "classes.json"
_SUFFIXES = {"jpeg": "jpg"}
_MOST_INLINE_TEXT_BYTES, _MOST_INLINE_ARRAY_BYTES = 256, 4096
_MOST_RENAMES_SHOWN = 10

_Layout = tuple[np.dtype[np.generic], tuple[int, ...]]


def unpack_into(store: Store, out: str, progress: bool, tell: Callable[[str], None]) -> int:
    """Returns the number of records. `tell` gets a line for each thing that a user should know."""
    first = next(iter(store), {})
    tree, classes, count = OutputTree(out), store.index.classes, 0
    unpacker = _Unpacker(tree, classes, _original_file_field(first), tell)
    layouts, total = ({}, None) if unpacker.original else _stackable_fields(store, first, progress)
    with contextlib.ExitStack() as files:
        table = files.enter_context(tree.create(f"{_TABLE_NAME}.unfinished"))
        stacks = {name: files.enter_context(tree.create(f"{name}.npy")) for name in layouts}
        for name, (dtype, shape) in layouts.items():
            header = {
                "descr": np.lib.format.dtype_to_descr(dtype),
                "fortran_order": False,
                "shape": (total, *shape),
            }
            np.lib.format.write_array_header_1_0(stacks[name], header)
        for record in with_bar(iter(store), "records", progress, store.index.records or None):
            for name, stack in stacks.items():
                stack.write(np.asarray(record.pop(name)).astype(layouts[name][0]).tobytes())
            table.write(json.dumps(unpacker.row(count, record)).encode() + b"\n")
            count += 1
    # These get their names last, so that a stored file of the same name keeps it.
    if unpacker.needs_table:
        table.path.replace(Path(out, name := tree.write(_TABLE_NAME, b"")))
        tell(f"{name} has a line for each record")
    table.path.unlink(missing_ok=True)
    if classes and (unpacker.needs_table or not unpacker.original):
        name = tree.write(_CLASSES_NAME, json.dumps(classes).encode() + b"\n")
        tell(f"{name} has the class names, in the order of their labels")
    if unpacker.renamed:
        tell(f"Renamed {counted(unpacker.renamed, 'file')} whose name was unsafe or taken")
    return count


def _original_file_field(record: Mapping[str, object]) -> str | None:
    """The field that holds the file which the record's `filename` names."""
    if not isinstance(record.get(_FILENAME), str | bytes):
        return None
    if isinstance(record.get("encoded"), Image | bytes):
        return "encoded"
    return next((name for name, value in record.items() if isinstance(value, Image)), None)


def _npy_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A .npy file cannot name bfloat16 or float8, whose values float32 holds exactly."""
    if dtype.names:
        return np.dtype([(n, _npy_dtype(dtype[n].base), dtype[n].shape) for n in dtype.names])
    return np.dtype(np.float32) if dtype.name in NARROW_FLOATS else dtype


def _layout(value: object) -> _Layout | None:
    if isinstance(value, np.ndarray | np.generic):
        # The header that is written here holds Latin-1, which a structure's names may not be.
        return (_npy_dtype(value.dtype), value.shape) if str(value.dtype).isascii() else None
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return None
    return (np.dtype(type(value)), ()) if isinstance(value, int | float) else None


def _stackable_fields(
    store: Store, first: Mapping[str, object], progress: bool
) -> tuple[dict[str, _Layout], int]:
    """The fields that have one dtype and shape throughout, and then the number of records."""
    layouts = {name: layout for name, value in first.items() if (layout := _layout(value))}
    count = 0
    for record in with_bar(iter(store), "records", progress, store.index.records or None):
        layouts = {
            name: same for name, same in layouts.items() if _layout(record.get(name)) == same
        }
        if not layouts:
            break
        count += 1
    return layouts, count


@dataclass
class _Unpacker:
    """Writes the values that become files of their own."""

    tree: OutputTree
    classes: list[str]
    original: str | None
    tell: Callable[[str], None]
    needs_table: bool = False  # Whether the files alone leave something out.
    renamed: int = 0

    def row(self, number: int, record: dict[str, object]) -> dict[str, object]:
        """The record's line of the table, where each value in a file is {"file": its name}."""
        row, implied = dict[str, object](), set()
        wanted = to_json(record.get(_FILENAME))
        content = record.get(self.original or "")
        if self.original and isinstance(wanted, str) and isinstance(content, Image | bytes):
            name = self.tree.write(wanted, bytes(content))
            row[self.original] = {"file": name}
            implied = {self.original, _FILENAME}
            if name != wanted:
                self._note_rename(wanted, name)
            elif self._folder_gives_label(name, record.get(LABEL)):
                implied.add(LABEL)
        self.needs_table |= not implied.issuperset(record)
        for name, value in record.items():
            if name not in row:
                row[name] = self._cell(f"{name}/{number:08d}", value)
        return row

    def _note_rename(self, wanted: str, name: str) -> None:
        self.needs_table = True
        self.renamed += 1
        if self.renamed <= _MOST_RENAMES_SHOWN:
            self.tell(f"{wanted!r:.300} is saved as {name!r}")

    def _folder_gives_label(self, path: str, label: object) -> bool:
        name = class_name(as_label(label), self.classes)
        return name is not None and path.startswith(name + "/")

    def _cell(self, stem: str, value: object) -> object:
        if isinstance(value, list):
            return [self._cell(f"{stem}-{place}", item) for place, item in enumerate(value)]
        if isinstance(value, dict):
            return {key: self._cell(f"{stem}-{key}", item) for key, item in value.items()}
        if image := as_image(value):
            suffix, data = _SUFFIXES.get(image.format, image.format), bytes(image)
        elif isinstance(value, np.ndarray) and not (self.original and _is_small(value)):
            buffer = io.BytesIO()
            np.save(buffer, value.astype(_npy_dtype(value.dtype), copy=False), allow_pickle=False)
            suffix, data = "npy", buffer.getvalue()
        elif isinstance(value, bytes) and not _is_short_text(value):
            suffix, data = "bin", value
        else:
            return to_json(value)
        return {"file": self.tree.write(f"{stem}.{suffix}", data)}


def _is_small(array: NDArray[np.generic]) -> bool:
    """Such as an image's boxes, which are easier to use in the table than in a file each."""
    return array.ndim <= 2 and array.nbytes <= _MOST_INLINE_ARRAY_BYTES


def _is_short_text(data: bytes) -> bool:
    return (
        len(data) <= _MOST_INLINE_TEXT_BYTES
        and data.decode("utf-8", "surrogateescape").isprintable()
    )
