"""Chooses the reader for some tables by what they hold."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence

from recordio import RecordError

from ..files import Scratch
from ..listing import source_id
from ..table_file import ARROW_FILE, ARROW_STREAM, PARQUET, TableFile
from .columnar import ColumnarSource
from .delimited import DelimitedSource
from .objects import ObjectSource
from .text import TextFlags, TextSource

Rows = ColumnarSource | TextSource


def open_tables(
    locations: Sequence[str],
    flags: TextFlags,
    scratch: Scratch,
    *,
    keep_going: bool = False,
    for_shuffle: bool = False,
    progress: bool = False,
    may_be_empty: bool = False,
) -> tuple[Rows, str]:
    """All their rows as one table, and a text that changes when they do."""
    inputs = scratch.inputs([path for location in locations for path in _files_in(location)])
    identity = source_id([(file.name, file.stamp) for file in inputs], flags)
    files = [TableFile(file, flags.encoding) for file in inputs]
    kinds = list(map(_kind, files))
    if other := next((f for f, kind in zip(files, kinds, strict=True) if kind != kinds[0]), None):
        raise RecordError(
            f"{files[0].name} and {other.name} are tables of different kinds. Pack one kind, and "
            "add the other with --append."
        )
    source: Rows
    if kinds[0] is None:
        if flags != TextFlags():
            raise RecordError(f"{files[0].name} has a schema, so drop the flags for text files.")
        source = ColumnarSource(inputs, scratch, for_shuffle)
    else:
        source = kinds[0](files, flags, keep_going)
        source.scan(scratch, for_shuffle, progress)
    if not (len(source) or may_be_empty):
        raise RecordError(f"{files[0].name} has no rows. Check the input.")
    return source, identity


def is_text_table(file: TableFile) -> bool:
    return _kind(file) is DelimitedSource


def _kind(file: TableFile) -> type[DelimitedSource | ObjectSource] | None:
    if file.magic in (PARQUET, ARROW_FILE, ARROW_STREAM):
        return None
    is_json = ".json" in os.path.basename(file.name).lower()
    return ObjectSource if file.is_workbook or is_json or file.starts_as_json else DelimitedSource


def _files_in(location: str) -> list[str]:
    """The file itself, or those of a folder that Hugging Face's `save_to_disk` wrote."""
    if not os.path.isdir(location):
        return [location]
    try:
        if os.path.exists(path := os.path.join(location, "dataset_dict.json")):
            with open(path, "rb") as file:
                splits = [os.path.join(location, name) for name in json.load(file)["splits"]]
            raise RecordError(f"{location} holds splits. Give one of them: {', '.join(splits)}.")
        with open(os.path.join(location, "state.json"), "rb") as file:
            names = [entry["filename"] for entry in json.load(file)["_data_files"]]
        if names:
            return [os.path.join(location, name) for name in names]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        pass
    raise RecordError(
        f"{location} is a folder, and holds no rows saved by Hugging Face's save_to_disk. Give "
        f"its tables, as in {os.path.join(location, 'train-*.parquet')}."
    )
