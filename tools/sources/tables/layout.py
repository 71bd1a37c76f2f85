"""Finds the table in a file: its sheet or delimiter, its header and its rows."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any

from recordio import RecordError
from recordio._common import counted

from ..files import InputFile, decompressor_of
from .formats import DELIMITERS, PAIR, WORDS, Row, Sheet, TableFile, only_sheet
from .headings import PATH, column_key, columns_called, is_heading
from .image_paths import ImagePaths, is_image_name
from .text_file import ERROR_CELLS

NO_LABEL = "none"

_FURTHER_CELLS = re.compile(r"[-+.0-9]+ .+|.+ -?[0-9]*\.[0-9]+")
_NAMELESS_HEADER = re.compile(r",0|,?0,1(,2.*)?")  # As pandas calls columns that have no names.


@dataclass
class Flags:
    """What the command line says of a table."""

    path_column: str | None
    label_column: str | None
    multi_label: bool


@dataclass
class Table:
    """The rows under a header, which can be read more than once."""

    file: str
    flags: Flags
    sheet: Sheet
    paths: ImagePaths
    header: list[str]  # As the file has it, or empty.
    names: list[str]  # Of the columns; "" for one that has none.
    start: int  # The number of the first row.

    def rows(self) -> Iterator[Row]:
        """Each has a cell for every column. Joined files repeat the header, which is left out."""
        width, delimiter = len(self.names), self.sheet.delimiter
        for number, cells in self.sheet.rows_from(self.start):
            if (cells and cells == self.header) or _is_comment(cells, self.paths):
                continue
            if len(cells) > width:
                raise RecordError(
                    f"{self.place(number)}: it has {len(cells)} cells, but the table has "
                    f"{counted(width, 'column')}. Put a cell that holds a delimiter in quotes, or "
                    "name every column in a header."
                )
            yield number, cells + ["" if delimiter else None] * (width - len(cells))

    @property
    def titles(self) -> int:
        return sum(number < self.start for number, _ in self.sheet.sample) - bool(self.header)

    @property
    def may_start_with_header(self) -> bool:
        """Whether the first row is also what pandas writes above columns with no names."""
        first = ",".join(map(str, self.sheet.sample[0][1]))
        return not self.header and bool(_NAMELESS_HEADER.fullmatch(first))

    def place(self, number: int) -> str:
        return f"{self.file}, {self.sheet.unit} {number}"

    def listed(self, columns: Iterable[int]) -> str:
        return ", ".join(self.names[n][:40] or str(n + 1) for n in islice(columns, 30))


def table_in(file: InputFile, encoding: str | None, root: str, flags: Flags) -> Table:
    """The table in `file`, whose rows name images under `root`."""
    file.decompressor = decompressor_of(file.start())
    return _find_table(TableFile(file.name, file.open, encoding), ImagePaths(root), flags)


def _find_table(file: TableFile, paths: ImagePaths, flags: Flags) -> Table:
    sheet = _sheet_of_images(file, paths)
    if sheet.delimiter == PAIR and _has_more_columns(words := file.parted_at(WORDS), paths, flags):
        sheet = words
    header, start = _header(file.name, sheet, paths, flags)
    body = [cells for n, cells in sheet.sample if n >= start and not _is_comment(cells, paths)]
    if not body:
        raise no_images(file.name, paths)
    if header:
        names = [header[0].lstrip("# "), *header[1:]]
    else:
        names = [""] * statistics.median_high(map(len, body))
    # R gives its row names no heading, so that the paths lie a column after theirs.
    has_row_name = len(body[0]) == len(names) + 1 and not is_image_name(body[0][0])
    if has_row_name and any(is_image_name(body[0][n + 1]) for n in columns_called(PATH, names)):
        names.insert(0, "")
    return Table(file.name, flags, sheet, paths, header, names, start)


def no_images(file: str, paths: ImagePaths) -> RecordError:
    return RecordError(
        f"{file}: none of its first rows names an image in {paths.root}. Give each row a path "
        "that starts from that folder, or name the column with --path-column."
    )


def _sheet_of_images(file: TableFile, paths: ImagePaths) -> Sheet:
    """A workbook's one sheet of images, or text parted so that the most rows name an image."""

    def image_rows(sheet: Sheet) -> tuple[int, int, int]:
        rows = [cells[:1000] for _, cells in sheet.sample]
        # A number may be an image's name by chance, so other names count first.
        named = sum(any(paths.file_of(c) for c in row if not str(c).isdigit()) for row in rows)
        parted = sum(len(row) > 1 for row in rows) if sheet.delimiter in DELIMITERS else 0
        return named, sum(any(map(paths.is_named_by, row)) for row in rows), parted

    sheets = file.sheets()
    if sheets[0].title:
        return only_sheet(file, [sheet for sheet in sheets if image_rows(sheet)[1]] or sheets)
    return max(sheets, key=image_rows)


def _header(file: str, sheet: Sheet, paths: ImagePaths, flags: Flags) -> tuple[list[str], int]:
    """The header, if any, and the number of the row after it.

    Above the first row that names an image, it is the row with the most known headings, or else
    the last that is as wide as that row.
    """
    rows = sheet.sample
    if rows and rows[0][0] == 0:
        return rows[0][1], 1
    has_suffixes = any(is_image_name(cell) for _, cells in rows for cell in cells)
    is_path = is_image_name if has_suffixes else paths.file_of
    above = list(takewhile(lambda row: not any(map(is_path, row[1])), rows))
    start, first = rows[len(above)] if len(above) < len(rows) else (1, [])
    given = (column_key(name or "") for name in (flags.path_column, flags.label_column))
    wanted = {key for key in given if key not in ("", NO_LABEL) and not key.isdigit()}

    def headings(row: Row) -> int:
        cells = row[1]
        fits = len(cells) == len(first) or (len(cells) > 1 and not _is_comment(cells, paths))
        return sum(is_heading(cell) or column_key(cell) in wanted for cell in cells) if fits else 0

    if any(map(headings, above)):
        number, cells = max(above, key=headings)
        return list(map(str, cells)), number + 1
    for number, cells in reversed(above):
        if first and len(cells) >= len(first) and not _is_comment(cells, paths):
            names = list(map(str, cells))
            has_image = any(map(paths.file_of, names))
            if has_suffixes and (not has_image or _NAMELESS_HEADER.fullmatch(",".join(names))):
                return names, number + 1
            raise RecordError(
                f"{file}, {sheet.unit} {number}: it may be the header, or the row of an image. "
                "Name a column of the header with --path-column, or add a header."
            )
    return [], start


def _has_more_columns(words: Sheet, paths: ImagePaths, flags: Flags) -> bool:
    """A list's label is all that follows the path, but not in `a.jpg 3 7` or `a.jpg cat 0.5`."""
    rows = [cells for _, cells in words.sample if not _is_comment(cells, paths)]
    above = list(takewhile(lambda cells: not any(map(paths.is_named_by, cells)), rows))
    if above and len(above[-1]) > 1:  # A header settles it.
        return len(above[-1]) > 2
    further = sum(bool(_FURTHER_CELLS.fullmatch(" ".join(cells[1:]))) for cells in rows)
    return not flags.multi_label and 2 * further > len(rows)


def _is_comment(cells: list[Any], paths: ImagePaths) -> bool:
    first = str(cells[0]).lower() if cells else ""
    return first[:1] == "#" and first not in ERROR_CELLS and not any(map(paths.is_named_by, cells))
