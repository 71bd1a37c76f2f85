"""Image files as records, labelled by a table."""

from __future__ import annotations

import re
from array import array
from collections import Counter

import numpy as np

from loader._files import Tally, Walk
from recordio import RecordError
from recordio._common import counted
from recordio._format import LABEL

from ..column import Column
from ..label_tables import (
    INDEX,
    MAX_NUMBERED_CLASSES,
    NONE,
    LabelTable,
    choose_columns,
    gather_labels,
)
from ..notes import passed_over
from ..spelling import ERROR_CELLS, whole_number
from .doubts import table_doubts
from .folders import IMAGE_FIELD, NAME_FIELD, ImageSource
from .labels import Labeller, are_other_numbers

_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-][0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NO_VALUE = ("n/a", "<na>", "nan", "null", "\\n", *ERROR_CELLS)
_MARKS = {"0", "1", "0.0", "1.0", "True", "False"}


def list_table(source: ImageSource, table: LabelTable, output: str) -> None:
    path_at, label_at = choose_columns(table)
    columns = _further_columns(table, {path_at, label_at})
    known, is_multi = source.labeller.known or [], table.flags.multi_label
    hashes = array("q")  # Of the paths, in a fraction of the memory that they would take.
    uses, first_rows, unlabelled = Counter[str](), dict[str, int](), Tally()
    for number, cells in gather_labels(table, path_at, label_at) if is_multi else table.rows():
        try:
            path, stamp = table.paths.find(_text_of(cells[path_at], "path"))
            names = [] if label_at is None else _classes_in(cells[label_at], known, is_multi)
        except RecordError as error:
            source.refuse(table.place(number), error)
            continue
        hashes.append(hash(path))
        for name in names:
            uses[name] += 1
            first_rows.setdefault(name, number)
        if not names:
            unlabelled.add(path)
        for at, column in columns.items():
            column.see(cells[at])
        classes = names if is_multi else next(iter(names), None)
        source.add((path, classes, [cells[at] for at in columns]), stamp)
    listed = np.sort(hashes)
    suspects = set(listed[1:][listed[1:] == listed[:-1]].tolist())
    paths = (row[0] for row in source.rows() if hash(row[0]) in suspects) if suspects else ()
    for path, count in Counter(paths).items():
        if count > 1:
            raise RecordError(
                f"{table.file} lists {path} more than once in column {table.listed([path_at])}. "
                "Keep one row for each image, or join its labels with --multi-label."
            )

    notes = source.notes
    for at, column in columns.items():
        is_dropped = column.name == INDEX or (column.is_empty and not table.names[at])
        source.columns.append(None if is_dropped else column)
        notes += column.notes
    notes.append(f"Paths come from column {table.listed([path_at])}.")
    if label_at is None:
        notes.append("No label column, so no labels.")
    else:
        _give_labels(source.labeller, table, uses, first_rows)
        notes.append(f"Labels come from column {table.listed([label_at])}.")
        notes += table_doubts(() if known else uses, len(listed), is_multi)
        if bare := unlabelled.count:
            table.warn(f"{counted(bare, 'image')} got no class, starting with {unlabelled.first}.")
    others = Tally()
    for found in Walk(source.root, output):
        if hash(found.path) not in listed[listed.searchsorted(hash(found.path)) :][:1]:
            others.add(found.path)
    notes += table.notes + passed_over(others, "image", "not in the table")


def _further_columns(table: LabelTable, chosen: set[int | None]) -> dict[int, Column]:
    for name, count in Counter(filter(None, map(str.casefold, table.names))).items():
        if count > 1:
            raise RecordError(f"{table.file} has two columns called {name!r}. Rename one.")
    columns = {}
    for n, name in enumerate(table.names):
        if n not in chosen:
            prefix = "table/" if name in (IMAGE_FIELD, LABEL, NAME_FIELD) else ""
            columns[n] = Column(prefix + (name or f"column_{n + 1}"), table.sheet.delimiter)
    return columns


def _classes_in(cell: object, known: list[str], is_multi: bool) -> list[str]:
    names = []
    for item in cell if is_multi and isinstance(cell, list) else [cell]:
        name = _text_of(item, "label")
        if (name == "NA" or name.lower() in _NO_VALUE) and name not in known:
            raise RecordError(
                f"it has no label, only {name!r} (if that is a class, list it for --classes-from)"
            )
        if _CONTROL.search(name):
            raise RecordError(
                f"its label {name[:40]!r} holds a line break, a tab or the like; look for a stray "
                "quote"
            )
        names.append(name.replace("\xa0", " "))
    distinct = dict.fromkeys(names)
    is_flags = len(names) > len(distinct) or distinct.keys() & {"True", "False"}
    if is_multi and is_flags and distinct.keys() <= _MARKS:
        raise RecordError("its labels are a yes or no for each class; list the classes instead")
    return list(distinct)


def _text_of(cell: object, what: str) -> str:
    if isinstance(cell, list | dict):
        raise RecordError(
            f"its {what} is a {type(cell).__name__}, not one value (--multi-label takes a list of "
            f"labels, and --label-column {NONE} keeps them as they are)"
        )
    text = "" if cell is None else str(cell).strip()
    if not text:
        raise RecordError(f"it has no {what}")
    return text


def _give_labels(
    labeller: Labeller, table: LabelTable, uses: Counter[str], first_rows: dict[str, int]
) -> None:
    words = [name for name in uses if whole_number(name) is None]
    if labeller.numeric or not (words or are_other_numbers(labeller.known or ())):
        labeller.by_number(uses)
        for name, label in labeller.labels.items():
            if table.flags.multi_label and not 0 <= label < len(labeller.classes):
                raise RecordError(
                    f"{table.place(first_rows[name])}: --multi-label needs labels from 0 to "
                    f"{MAX_NUMBERED_CLASSES - 1:,} throughout. Renumber them, or use names."
                )
        return
    numbers = (n for n in uses if whole_number(n) is not None or _NUMBER.fullmatch(n))
    if words and 2 * sum(uses[name] for name in numbers) >= uses.total() and not labeller.closed_by:
        raise RecordError(
            f"{table.place(first_rows[words[0]])}: the label {words[0]!r} is not a whole number, "
            "in a column of numbers. Mend it, or give --multi-label for several labels, "
            f"--classes-from for names, or --label-column {NONE} for values."
        )
    labeller.by_name(uses, any_case=True)
