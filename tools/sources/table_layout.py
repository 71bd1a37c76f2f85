"""Finds a label table's delimiter, its header and its rows."""

from __future__ import annotations

import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from loader.dataset._walk import has_image_suffix
from recordio import RecordError

from . import column_choice as choice
from . import table_formats as formats
from .column_choice import SAMPLE_ROWS, is_heading, is_path_name, named_label
from .files import InputFile, decompressor_of
from .image_paths import Evidence, ImagePaths
from .table_formats import SPACES, Row
from .text_file import ERROR_CELLS, column_key, folded, read_lines, read_start

_FURTHER_CELLS = re.compile(r"[-+.0-9]+ .+|.+ -?[0-9]*\.[0-9]+")


@dataclass
class TableFile:
    """A table, and what the command line says of it."""

    file: str
    paths: ImagePaths
    path_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    multi_label: bool = False

    def open(self) -> Table:
        source = InputFile(self.file)
        source.decompressor = decompressor_of(self.file)

        def read(parse: Callable[..., Any], *options: Any) -> Iterator[Any]:
            with source.open() as stream:
                yield from parse(stream, self.file, *options)

        with source.open() as stream:
            start = read_start(stream, self.file)
        if start in formats.SPREADSHEET:
            with source.open() as stream:
                sheet = formats.sheet_rows(stream, self.file, self._has_images)
            return self._from_lists(iter(sheet), "row", "\t")
        if start == formats.PARQUET:
            return self._from_values(lambda: read(formats.parquet_rows), "row")
        lines = functools.partial(read, read_lines, self.encoding)
        sample = list(itertools.islice(lines(), SAMPLE_ROWS))
        text = "".join(line[:99] for line in sample if not line.startswith(("#", "//")))
        if not re.match(r'\s*(\[\s*)*(\{\s*["\'}]|\[\s*("|[0-9]+\s*,))', text):
            return self._from_text(sample, lines())
        values, _ = _peek(formats.json_values(self.file, lines()), 2)
        if len(values) == 1:
            rows = formats.json_rows(values[0][1], is_heading)
            return self._from_values(lambda: enumerate(rows, 1), "row")
        return self._from_values(
            lambda: (
                (number, row)
                for number, value in formats.json_values(self.file, lines())
                for row in formats.json_rows(value, is_heading)
            ),
            "line",
        )

    def _from_text(self, sample: list[str], lines: Iterator[str]) -> Table:
        def split(delimiter: str) -> list[Row]:
            if delimiter != SPACES:
                return list(formats.split_lines(self.file, sample, delimiter, strict=False))
            return [row for row in enumerate(map(formats.split_words, sample), 1) if row[1]]

        def fit(delimiter: str) -> tuple[Any, ...]:
            rows = split(delimiter)
            names, hints = max(self._scores(rows), default=(0, 0))
            wide = [cells for _, cells in rows if len(cells) > 1]
            # Where every label is missing, only the header shows that there is a column for them.
            is_headed = any(named_label(cells) is not None for cells in wide)
            details = (is_headed, hints) if delimiter != SPACES else ()
            return names, hints > 0, 2 * len(wide) > len(rows), details

        delimiter = max((",", "\t", ";", "|", SPACES), key=fit)
        rows = split(delimiter)
        names, titles, start, column = self._header(rows, "line", delimiter == SPACES)
        body = itertools.islice(lines, start - 1, None)
        if delimiter == SPACES:
            # The label is all that follows the path, but not in `a.jpg 3 7` or `a.jpg cat 0.5`.
            numbers = sum(bool(_FURTHER_CELLS.fullmatch(" ".join(c[1:]))) for _, c in rows)
            pair = len(names) == 2 if names else self.multi_label or 2 * numbers <= len(rows)
            words = (formats.split_words(line, pair=pair and not column) for line in body)
            data: Iterator[Row] = (row for row in enumerate(words, start) if row[1])
        else:
            data = formats.split_lines(self.file, body, delimiter, start)
        return self._table(
            names, self._without_notes(data, names, column), "line", delimiter, titles
        )

    def _from_lists(self, rows: Iterator[Row], unit: str, delimiter: str | None) -> Table:
        sample, rows = _peek(rows)
        texts = [(number, list(map(str, cells))) for number, cells in sample]
        names, titles, start, column = self._header(texts, unit)
        body = self._without_notes((row for row in rows if row[0] >= start), names, column)
        return self._table(names, body, unit, delimiter, titles)

    def _from_values(self, rows: Callable[[], Iterator[Row]], unit: str) -> Table:
        names: dict[str, str] = {}  # By their folded form, as first spelled.
        kind: type = list if isinstance(next(rows(), (0, None))[1], list) else dict
        for number, item in rows():
            if not isinstance(item, kind):
                raise RecordError(
                    f"{self.file}, {unit} {number}: the rows must all be objects, such as "
                    '{"path": "a.jpg", "label": "cat"}, or all be lists.'
                )
            for name in item if isinstance(item, dict) else ():
                names.setdefault(folded(name), name.strip())
            if len(names) > 1000:
                raise RecordError(f"{self.file} has over 1,000 keys. Give its rows the same ones.")

        def cells(number: int, item: dict[str, Any]) -> Row:
            values = {folded(name): value for name, value in item.items()}
            if len(values) < len(item):
                raise RecordError(
                    f"{self.file}, {unit} {number}: two keys differ only in letter case."
                )
            return number, [values.get(name) for name in names]

        if kind is list:
            return self._from_lists(rows(), unit, None)
        return self._table(list(names.values()), itertools.starmap(cells, rows()), unit)

    def _scores(self, rows: list[Row]) -> list[tuple[int, int]]:
        """For each column, how plainly its cells name images, and how many may."""
        columns = itertools.zip_longest(*(cells[:1000] for _, cells in rows))
        found = ([self.paths.evidence(cell) for cell in column] for column in columns)
        return [(sum(e for e in each if e > Evidence.HINT), sum(map(bool, each))) for each in found]

    def _has_images(self, rows: list[Row]) -> bool:
        return any(map(any, self._scores(rows[:SAMPLE_ROWS])))

    def _header(
        self, rows: list[Row], unit: str, is_list: bool = False
    ) -> tuple[list[str], int, int, int]:
        """The columns' names if any, the count of titles, the first row, and a column of images."""
        scores = self._scores(rows)
        column = scores.index(max(scores)) if scores else 0
        at = next((n for n, row in enumerate(rows) if self._is_data(row[1], column)), len(rows))
        # pandas calls nameless columns 0 and 1, which may be the names of images too.
        if at + 1 < len(rows) and re.fullmatch(",?0,1(,2.*)?", ",".join(rows[at][1])):
            at += any(map(has_image_suffix, rows[at + 1][1]))
        wanted = {column_key(name) for name in (self.path_column, self.label_column) if name}
        wanted = {key for key in wanted if key and key != choice.NO_LABEL and not key.isdigit()}
        first = rows[at][1] if at < len(rows) else []
        width = min(len(first), 2) if is_list and not column else len(first)
        for number, cells in rows[:at] if first else ():
            if any(map(has_image_suffix, cells)):
                raise RecordError(
                    f"{self.file}, {unit} {number}: it names an image, but is not laid out like "
                    f"{unit} {rows[at][0]}. Give every row the same columns."
                )
        wide = [n for n in range(at) if len(rows[n][1]) >= max(min(len(first), 2), column)]
        for n in reversed(wide):
            names = [rows[n][1][0].lstrip("# "), *rows[n][1][1:]]
            keys = list(map(column_key, names))
            own = keys[column] if column < len(keys) else ""
            has_path = own in choice.ID_NAMES or any(
                map(is_path_name, keys if first[2:] else [own])
            )
            signs = has_path + (named_label(names) is not None)
            if wanted & {*keys} or signs == 2 or (signs and len(names) >= width):
                # R gives its row names no heading.
                if column and len(names) + 1 == len(first) and is_path_name(names[column - 1]):
                    names.insert(0, "")
                return names, n, rows[n][0] + 1, column
        if not first:
            raise choice.no_images(self.file, self.paths)
        number, names = rows[wide[-1]] if wide else (0, [])
        if len(names) < width or names[0].startswith("#"):
            return [], at, rows[at][0], column
        if not has_image_suffix(first[column]):
            raise RecordError(
                f"{self.file}, {unit} {number}: it may be the header, or a row whose image is "
                "missing. Name a column of the header with --path-column, or add a header."
            )
        return names, wide[-1], number + 1, column

    def _is_data(self, cells: list[Any], column: int) -> bool:
        return column < len(cells) and bool(self.paths.evidence(cells[column]))

    def _without_notes(self, rows: Iterator[Row], names: list[str], column: int) -> Iterator[Row]:
        """Drops comments, and the header where joined files repeat it."""
        for number, cells in rows:
            first = str(cells[0]).lower() if cells else ""
            is_comment = first[:1] == "#" and first not in ERROR_CELLS
            if cells != names and (not is_comment or self._is_data(cells, column)):
                yield number, cells

    def _table(
        self,
        names: list[str],
        rows: Iterator[Row],
        unit: str,
        delimiter: str | None = None,
        titles: int = 0,
    ) -> Table:
        sample, rows = _peek(rows)
        if not sample:
            raise choice.no_images(self.file, self.paths)
        names = names or [""] * statistics.median_high(len(cells) for _, cells in sample)
        label = choice.chosen_column(self.file, names, self.label_column, is_label=True)
        path = choice.chosen_column(self.file, names, self.path_column, is_label=False)
        if path is None:
            taken = named_label(names) if label is None else label
            path = choice.path_column(self.file, names, sample, taken, self.paths)
        if label == path:
            raise RecordError("--path-column and --label-column name one column. Choose two.")
        if self.label_column is None:
            label = choice.label_column(self.file, names, path)
        return Table(self.file, names, path, label, rows, unit, delimiter, titles)


@dataclass
class Table:
    file: str
    names: list[str]  # Of the columns; "" for one that has none.
    path_column: int
    label_column: int | None
    rows: Iterator[Row]
    unit: str  # What a row's number counts.
    delimiter: str | None  # None where the values have types.
    titles: int

    def place(self, number: int) -> str:
        return f"{self.file}, {self.unit} {number}"

    def heading(self, column: int) -> str:
        return choice.listed(self.names, [column])


def _peek(rows: Iterator[Row], count: int = SAMPLE_ROWS) -> tuple[list[Row], Iterator[Row]]:
    first = list(itertools.islice(rows, count))
    return first, itertools.chain(first, rows)
