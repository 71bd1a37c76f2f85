"""Image files as records, labelled by a table."""

from __future__ import annotations

import bisect
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from loader._files import Tally, Walk
from recordio import RecordError
from recordio._common import counted

from ..listing import Listing
from ..passed_over import passed_over
from ..tables import (
    ERROR_CELLS,
    INDEX,
    MAX_NUMBERED_CLASSES,
    NO_LABEL,
    Column,
    Row,
    Table,
    choose_columns,
    distinct_labels,
    gather_labels,
    whole_number,
)
from .doubts import table_doubts
from .folders import IMAGE_FIELD, LABEL_FIELD, NAME_FIELD, ImageSource
from .labels import Labeller, LabelMap

_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-][0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NO_VALUE = ("n/a", "<na>", "nan", "null", "\\n", *ERROR_CELLS)


@dataclass
class TableReader:
    table: Table
    separator: str | None
    labeller: Labeller
    numeric: bool
    keep_going: bool

    def read(self, output: str) -> ImageSource:
        table, root = self.table, self.table.paths.root
        path_column, label = choose_columns(table)
        columns = _further_columns(table, {path_column, label})
        rows: Iterable[Row] = table.rows()
        parted = ""
        if table.flags.multi_label:
            rows, parted = gather_labels(table, path_column, label, self.separator)
        listing, unlabelled = Listing(self.keep_going), Tally()
        hashes = array("q")  # Of the paths, in a fraction of the memory that they would take.
        uses: Counter[str] = Counter()
        first_rows: dict[str, int] = {}
        for number, cells in rows:
            try:
                path, stamp = table.paths.find(_text_of(cells[path_column], "path"))
                names = [] if label is None else self._classes_in(cells[label])
            except RecordError as error:
                listing.refuse(table.place(number), error)
                continue
            hashes.append(hash(path))
            for name in names:
                uses[name] += 1
                first_rows.setdefault(name, number)
            if not names:
                unlabelled.add(path)
            for at, column in columns.items():
                column.see(cells[at])
            classes = names if table.flags.multi_label else next(iter(names), None)
            listing.add([path, classes, *(cells[at] for at in columns)], stamp)
        np.frombuffer(hashes, np.int64).sort()
        _check_no_repeats(table, path_column, listing, hashes)

        notes = [note for column in columns.values() for note in column.notes]
        notes.append(f"Paths come from column {table.listed([path_column])}.")
        if label is None:
            label_map = LabelMap()
            notes.append("No label column, so no labels.")
        else:
            label_map = self._label_map(uses, first_rows)
            notes.append(f"Labels come from column {table.listed([label])}{parted}.")
            new_classes = () if self.labeller.known else uses
            notes += table_doubts(table, new_classes, len(hashes), unlabelled)
        if table.titles:
            notes.append(f"Passed over {counted(table.titles, table.sheet.unit)} above the table.")
        notes += passed_over(_unlisted(Walk(root, output), hashes), "image", "not in the table")
        kept = [
            None if column.name == INDEX or (column.is_empty and not table.names[at]) else column
            for at, column in columns.items()
        ]
        return ImageSource(root, listing, label_map, notes, kept)

    def _classes_in(self, cell: Any) -> list[str]:
        if self.table.flags.multi_label:
            return distinct_labels(list(map(self._class_of, cell)))
        return [self._class_of(cell)]

    def _class_of(self, cell: object) -> str:
        name = _text_of(cell, "label")
        is_missing = name == "NA" or name.lower() in _NO_VALUE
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

    def _label_map(self, uses: Counter[str], first_rows: dict[str, int]) -> LabelMap:
        words = [name for name in uses if whole_number(name) is None]
        if self.numeric or not (words or self.labeller.numbers_are_names):
            label_map = self.labeller.by_number(uses)
            for name, label in label_map.labels.items():
                if self.table.flags.multi_label and not 0 <= label < len(label_map.classes):
                    raise RecordError(
                        f"{self.table.place(first_rows[name])}: --multi-label needs labels from 0 "
                        f"to {MAX_NUMBERED_CLASSES - 1:,} throughout. Renumber them, or use names."
                    )
            return label_map
        numbers = (n for n in uses if whole_number(n) is not None or _NUMBER.fullmatch(n))
        is_numeric = 2 * sum(uses[name] for name in numbers) >= uses.total()
        if words and is_numeric and not self.labeller.closed_by:
            raise RecordError(
                f"{self.table.place(first_rows[words[0]])}: the label {words[0]!r} is not a whole "
                "number, in a column of numbers. Mend it, or give --multi-label for several "
                f"labels, --classes-from for names, or --label-column {NO_LABEL} for values."
            )
        return self.labeller.by_name(uses, any_case=True)


def _further_columns(table: Table, chosen: set[int | None]) -> dict[int, Column]:
    for name, count in Counter(filter(None, map(str.casefold, table.names))).items():
        if count > 1:
            raise RecordError(f"{table.file} has two columns called {name!r}. Rename one.")
    columns = {}
    for n, name in enumerate(table.names):
        if n not in chosen:
            prefix = "table/" if name in (IMAGE_FIELD, LABEL_FIELD, NAME_FIELD) else ""
            columns[n] = Column(prefix + (name or f"column_{n + 1}"), table.sheet.delimiter)
    return columns


def _text_of(cell: object, what: str) -> str:
    if isinstance(cell, list | dict):
        raise RecordError(
            f"its {what} is a {type(cell).__name__}, not one value (--multi-label takes a list of "
            f"labels, and --label-column {NO_LABEL} keeps them as they are)"
        )
    text = "" if cell is None else str(cell).strip()
    if not text:
        raise RecordError(f"it has no {what}")
    return text


def _check_no_repeats(table: Table, column: int, listing: Listing, hashes: array[int]) -> None:
    suspects, seen = {a for a, b in pairwise(hashes) if a == b}, set()
    for path, *_ in listing.rows() if suspects else ():
        if path in seen:
            raise RecordError(
                f"{table.file} lists {path} more than once in column {table.listed([column])}. "
                "Keep one row for each image, or join its labels with --multi-label."
            )
        if hash(path) in suspects:
            seen.add(path)


def _unlisted(walk: Walk, hashes: array[int]) -> Tally:
    tally = Tally()
    for found in walk:
        position = bisect.bisect_left(hashes, hash(found.path))
        if hash(found.path) not in hashes[position : position + 1]:
            tally.add(found.path)
    return tally
