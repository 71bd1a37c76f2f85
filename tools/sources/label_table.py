"""Image files as records, labelled by a table."""

from __future__ import annotations

import bisect
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from loader.dataset._walk import Tally, Walk
from recordio import RecordError

from ..terminal import counted
from .class_list import MAX_NUMBERED_CLASSES
from .column_choice import NO_LABEL
from .doubts import count_doubts, name_doubts
from .images import IMAGE_FIELD, LABEL_FIELD, NAME_FIELD, ImageSource
from .labels import Labeller, LabelMap
from .listing import Listing
from .multi_label import NO_SEPARATOR, gather_labels
from .passed_over import passed_over
from .table_column import Column
from .table_formats import INDEX, Row, Unquoted
from .table_layout import Table, TableFile
from .text_file import ERROR_CELLS, whole_number

_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-][0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NO_VALUE = ("n/a", "<na>", "nan", "null", "\\n", *ERROR_CELLS)


@dataclass
class TableReader:
    source: TableFile
    separator: str | None
    labeller: Labeller
    numeric: bool
    keep_going: bool

    def read(self, output: str) -> ImageSource:
        table, paths = self.source.open(), self.source.paths
        label, separator = table.label_column, NO_SEPARATOR
        extra = [n for n in range(len(table.names)) if n not in (table.path_column, label)]
        columns = [Column(name, table.delimiter) for name in _fields(table, extra)]
        rows: Iterable[Row] = _padded_rows(table)
        if self.source.multi_label:
            rows, separator = gather_labels(table, rows, paths, self.separator)
        listing, hashes = Listing(self.keep_going), array("q")
        uses: Counter[str] = Counter()
        places: dict[str, str] = {}
        unlabelled = Tally()
        for number, cells in rows:
            try:
                path, stamp = paths.find(_text_of(cells[table.path_column], "path"))
                names = [] if label is None else self._classes_in(cells[label])
            except RecordError as error:
                listing.refuse(table.place(number), error)
                continue
            for name in names:
                uses[name] += 1
                places.setdefault(name, table.place(number))
            if not names:
                unlabelled.add(path)
            for at, column in zip(extra, columns, strict=True):
                column.see(cells[at])
            classes = names if self.source.multi_label else next(iter(names), None)
            listing.add([path, classes, *(cells[at] for at in extra)], stamp)
            hashes.append(hash(path))
        np.frombuffer(hashes, np.int64).sort()
        self._check_no_repeats(table, listing, hashes)

        notes = [note for column in columns for note in column.notes]
        notes.append(f"Paths come from column {table.heading(table.path_column)}.")
        if label is None:
            label_map = LabelMap()
            notes.append("No label column, so no labels.")
        else:
            label_map = self._label_map(uses, places)
            parted = "" if separator == NO_SEPARATOR else f", parted at {separator!r}"
            notes.append(f"Labels come from column {table.heading(label)}{parted}.")
            notes += self._doubts(table, uses, len(hashes), unlabelled)
        if table.titles:
            notes.append(f"Passed over {counted(table.titles, table.unit)} above the table.")
        notes += passed_over(
            _unlisted(Walk(paths.root, output), hashes), "image", "not in the table"
        )
        kept = [
            None if column.name == INDEX or (column.is_empty and not table.names[at]) else column
            for at, column in zip(extra, columns, strict=True)
        ]
        return ImageSource(paths.root, listing, label_map, notes, kept)

    def _classes_in(self, cell: Any) -> list[str]:
        if not self.source.multi_label:
            return [self._class_of(cell)]
        names = list(map(self._class_of, cell))
        marks = {"0", "1", "0.0", "1.0", "True", "False"}
        if marks >= {*names} and (len(names) > len({*names}) or {"True", "False"} & {*names}):
            raise RecordError("its labels are a yes or no for each class; list the classes instead")
        return list(dict.fromkeys(names))

    def _class_of(self, cell: Any) -> str:
        name = _text_of(cell, "label")
        is_missing = isinstance(cell, Unquoted) or name.lower() in _NO_VALUE
        if is_missing and name not in (self.labeller.known or ()):
            raise RecordError(
                f"it has no label, only {name!r} (if that is a class, list it for --classes-from)"
            )
        if _CONTROL.search(name):
            raise RecordError(
                f"its label {name[:40]!r} holds a line break, a tab or the like; look for a stray "
                "quote"
            )
        return name.replace("\xa0", " ")

    def _check_no_repeats(self, table: Table, listing: Listing, sorted_hashes: array[int]) -> None:
        values = np.frombuffer(sorted_hashes, np.int64)
        suspects = set(values[1:][values[1:] == values[:-1]].tolist())
        seen = set()
        for path, *_ in listing.rows() if suspects else ():
            if path in seen:
                raise RecordError(
                    f"{table.file} lists {os.path.join(self.source.paths.root, path)} more than "
                    f"once in column {table.heading(table.path_column)}, which would repeat the "
                    "sample. Keep one row for each image, or join its labels with --multi-label."
                )
            if hash(path) in suspects:
                seen.add(path)

    def _label_map(self, uses: Counter[str], places: dict[str, str]) -> LabelMap:
        words = [name for name in uses if whole_number(name) is None]
        if self.numeric or not (words or self.labeller.numbers_are_names):
            label_map = self.labeller.by_number(uses)
            for name, label in label_map.labels.items() if self.source.multi_label else ():
                if not 0 <= label < len(label_map.classes):
                    raise RecordError(
                        f"{places[name]}: --multi-label needs labels from 0 to "
                        f"{MAX_NUMBERED_CLASSES - 1:,} throughout. Renumber them, or use names."
                    )
            return label_map
        if words and not self.labeller.closed_by:
            numbers = (n for n in uses if whole_number(n) is not None or _NUMBER.fullmatch(n))
            if 2 * sum(uses[name] for name in numbers) >= uses.total():
                raise RecordError(
                    f"{places[words[0]]}: the label {words[0]!r} is not a whole number, in a "
                    "column of numbers. Mend it, or give --multi-label for several labels, "
                    f"--classes-from for names, or --label-column {NO_LABEL} to keep the values."
                )
        return self.labeller.by_name(uses, any_case=True)

    def _doubts(
        self, table: Table, names: Counter[str], images: int, unlabelled: Tally
    ) -> Iterator[str]:
        remedy = "If the labels are elsewhere, give --label-column."
        if unlabelled.count:
            count = counted(unlabelled.count, "image")
            yield f"Warning: {count} got no class, starting with {unlabelled.first}."
        if len(table.names) > 2 and not any(table.names) and self.source.label_column is None:
            yield f"Warning: no header says what the {len(table.names)} columns are. {remedy}"
        if not self.labeller.known:
            yield from name_doubts(names, self.source.multi_label)
            if not self.source.multi_label:
                yield from count_doubts(len(names), images, remedy)


def _padded_rows(table: Table) -> Iterator[Row]:
    width = len(table.names)
    for number, cells in table.rows:
        if len(cells) > width:
            raise RecordError(
                f"{table.place(number)}: it has {len(cells)} cells, but the table has "
                f"{counted(width, 'column')}. Put a cell that holds {table.delimiter or ','!r} in "
                "quotes, or name every column in a header."
            )
        yield number, cells + ["" if table.delimiter else None] * (width - len(cells))


def _fields(table: Table, extra: list[int]) -> list[str]:
    for name, count in Counter(filter(None, map(str.casefold, table.names))).items():
        if count > 1:
            raise RecordError(f"{table.file} has two columns called {name!r}. Rename one.")
    names = [table.names[number] or f"column_{number + 1}" for number in extra]
    taken = (IMAGE_FIELD, LABEL_FIELD, NAME_FIELD)
    return [f"table/{name}" if name in taken else name for name in names]


def _text_of(cell: Any, what: str) -> str:
    if isinstance(cell, list | dict):
        raise RecordError(
            f"its {what} is a {type(cell).__name__}, not one value (--multi-label takes a list of "
            f"labels, and --label-column {NO_LABEL} keeps them as they are)"
        )
    text = "" if cell is None else str(cell).strip()
    if not text:
        raise RecordError(f"it has no {what}")
    return text


def _unlisted(walk: Walk, sorted_hashes: array[int]) -> Tally:
    tally = Tally()
    for found in walk:
        key = hash(found.path)
        position = bisect.bisect_left(sorted_hashes, key)
        if key not in sorted_hashes[position : position + 1]:
            tally.add(found.path)
    return tally
