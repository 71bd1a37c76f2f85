"""Image files as records, labelled by a table."""

from __future__ import annotations

import bisect
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from loader.dataset._walk import Tally, Walk
from recordio import RecordError

from ..terminal import counted
from .image_paths import ImagePaths
from .images import IMAGE_FIELD, LABEL_FIELD, NAME_FIELD, ImageSource
from .labels import Labeller, LabelMap
from .listing import Listing
from .passed_over import passed_over
from .table_column import Column
from .table_layout import Table, column_key, named_label_column, open_table
from .text_file import ERROR_CELLS, whole_number

NO_LABEL = "none"

_PROSE = ("caption", "text", "description", "prompt")
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-][0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NO_VALUE = ("n/a", "nan", "null", *ERROR_CELLS)


@dataclass
class TableReader:
    file: str
    root: str
    label_column: str | None  # As the user gave it.
    keep_going: bool

    def read(self, output: str, labeller: Labeller, numeric: bool) -> ImageSource:
        paths = ImagePaths(self.root)
        table = open_table(self.file, paths)
        label = self._label_column(table)
        extra = [n for n in range(len(table.names)) if n not in (table.path_column, label)]
        columns = [Column(name, table.delimiter) for name in self._fields(table, extra)]
        listing, hashes = Listing(self.keep_going), array("q")
        uses: Counter[str] = Counter()
        first_lines: dict[str, int] = {}
        for line, cells in self._padded_rows(table):
            try:
                path, stamp = paths.find(_text_of(cells[table.path_column], "path"))
                class_name = None if label is None else _class_of(cells[label])
            except RecordError as error:
                listing.refuse(f"{self.file}, line {line}", error)
                continue
            if class_name is not None:
                uses[class_name] += 1
                first_lines.setdefault(class_name, line)
            for number, column in zip(extra, columns, strict=True):
                column.see(cells[number])
            listing.add([path, class_name, *(cells[number] for number in extra)], stamp)
            hashes.append(hash(path))
        np.frombuffer(hashes, np.int64).sort()
        self._check_no_repeats(listing, hashes)

        notes = [note for column in columns for note in column.notes]
        if label is None:
            label_map = LabelMap()
            notes.append("No label column, so no labels.")
        else:
            label_map = self._label_map(uses, first_lines, labeller, numeric)
            notes.append(f"Labels come from column {table.names[label] or label + 1}.")
        if table.title_lines:
            notes.append(f"Passed over {counted(table.title_lines, 'line')} above the table.")
        unlisted = _unlisted(Walk(self.root, output), hashes)
        notes += passed_over(unlisted, "image", "not in the table")
        kept = [
            None if column.is_empty and not table.names[number] else column
            for number, column in zip(extra, columns, strict=True)
        ]
        return ImageSource(self.root, listing, label_map, notes, kept)

    def _padded_rows(self, table: Table) -> Iterator[tuple[int, list[Any]]]:
        width = len(table.names)
        for line, cells in table.rows:
            if len(cells) > width:
                raise RecordError(
                    f"{self.file}, line {line}: it has {len(cells)} cells, but the table has "
                    f"{counted(width, 'column')}. Put a cell that holds {table.delimiter!r} in "
                    "quotes, or name every column in a header."
                )
            yield line, cells + [""] * (width - len(cells))

    def _label_column(self, table: Table) -> int | None:
        names = table.names
        others = [number for number in range(len(names)) if number != table.path_column]
        choices = ", ".join(names[number] or str(number + 1) for number in others)
        if self.label_column is not None:
            wanted = column_key(self.label_column)
            for spellings in (
                list(map(column_key, names)),
                [str(n + 1) for n in range(len(names))],
            ):
                if wanted in spellings and spellings.index(wanted) in others:
                    return spellings.index(wanted)
            if wanted == NO_LABEL:
                return None
            raise RecordError(
                f"{self.file} has no column {self.label_column!r}. Choose from: {choices}."
            )
        if (named := named_label_column(names)) in others:
            return named
        # A nameless column before the paths is a margin, or a spreadsheet's row numbers.
        if any(names):
            others = [n for n in others if names[n] and column_key(names[n]) not in _PROSE]
        elif others[table.path_column :] and table.path_column == 0:
            return 1
        if len(others) > 1:
            raise RecordError(
                f"{self.file}: it is not clear which column holds the labels. Choose one of "
                f"{choices} with --label-column, or give --label-column {NO_LABEL}."
            )
        return others[0] if others else None

    def _fields(self, table: Table, extra: list[int]) -> list[str]:
        for name, count in Counter(filter(None, map(str.casefold, table.names))).items():
            if count > 1:
                raise RecordError(f"{self.file} has two columns called {name!r}. Rename one.")
        names = [table.names[number] or f"column_{number + 1}" for number in extra]
        taken = (IMAGE_FIELD, LABEL_FIELD, NAME_FIELD)
        return [f"table/{name}" if name in taken else name for name in names]

    def _check_no_repeats(self, listing: Listing, sorted_hashes: array[int]) -> None:
        values = np.frombuffer(sorted_hashes, np.int64)
        suspects = set(values[1:][values[1:] == values[:-1]].tolist())
        seen = set()
        for path, *_ in listing.rows() if suspects else ():
            if path in seen:
                raise RecordError(
                    f"{self.file} lists {os.path.join(self.root, path)} more than once, which "
                    "would repeat the sample. Keep one row for each image."
                )
            if hash(path) in suspects:
                seen.add(path)

    def _label_map(
        self, uses: Counter[str], lines: dict[str, int], labeller: Labeller, numeric: bool
    ) -> LabelMap:
        words = [name for name in uses if whole_number(name) is None]
        if numeric or not (words or labeller.numbers_are_names):
            return labeller.by_number(uses)
        if words and not labeller.closed_by:
            rows_with_numbers = sum(
                count
                for name, count in uses.items()
                if whole_number(name) is not None or _NUMBER.fullmatch(name)
            )
            if 2 * rows_with_numbers >= uses.total():
                raise RecordError(
                    f"{self.file}, line {lines[words[0]]}: the label {words[0]!r} is not a whole "
                    "number, in a column of numbers. Mend it; if the labels are names, list them "
                    f"for --classes-from; to keep them as values, give --label-column {NO_LABEL}."
                )
        return labeller.by_name(uses, any_case=True)


def _text_of(cell: Any, what: str) -> str:
    if isinstance(cell, list | dict):
        raise RecordError(
            f"its {what} is a {type(cell).__name__}, not one value (--label-column {NO_LABEL} "
            "keeps labels as they are)"
        )
    text = "" if cell is None else str(cell).strip()
    if not text:
        raise RecordError(f"it has no {what}")
    return text


def _class_of(cell: Any) -> str:
    name = _text_of(cell, "label")
    if name.lower() in _NO_VALUE:
        raise RecordError(f"it has no label, only {name!r}")
    if _CONTROL.search(name):
        raise RecordError(
            f"its label {name[:40]!r} holds a line break, a tab or the like; look for a stray quote"
        )
    return name.replace("\xa0", " ")


def _unlisted(walk: Walk, sorted_hashes: array[int]) -> Tally:
    tally = Tally()
    for found in walk:
        key = hash(found.path)
        position = bisect.bisect_left(sorted_hashes, key)
        if key not in sorted_hashes[position : position + 1]:
            tally.add(found.path)
    return tally
