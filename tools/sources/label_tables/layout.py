"""Finds the table in a file: its sheet or delimiter, its header, its rows and its columns."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from recordio import RecordError
from recordio._common import counted

from ..files import InputFile
from ..spelling import ERROR_CELLS
from ..table_file import DELIMITERS, TableFile
from .headings import ID, LABEL, PATH, column_key, columns_called
from .image_paths import ImagePaths, is_image_name
from .json_rows import Row
from .sheets import PAIR, WORDS, Sheet, only_sheet, parted_at, sheets_of

NONE = "none"  # As the value of --label-column or --label-separator.

_FURTHER_CELLS = re.compile(r"[-+.0-9]+ .+|.+ -?[0-9]*\.[0-9]+")
_NAMELESS_HEADER = re.compile(r",0|,?0,1(,2.*)?")  # As pandas calls columns that have no names.


@dataclass
class LabelFlags:
    """What the command line says of a table."""

    path_column: str | None
    label_column: str | None
    multi_label: bool
    label_separator: str | None
    encoding: str | None


class LabelTable:
    """The rows under a header, which name images under `root`, and can be read more than once."""

    def __init__(self, file: InputFile, root: str, flags: LabelFlags) -> None:
        self.file, self.flags, self.paths = file.name, flags, ImagePaths(root)
        self.notes: list[str] = []
        self.sheet = self._sheet_of_images(TableFile(file, flags.encoding))
        self.header, self._start = self._find_header()
        rows = self.sheet.sample
        body = [cells for n, cells in rows if n >= self._start and not self._is_comment(cells)]
        if not body:
            raise self.no_images()
        self.names = [""] * statistics.median_high(map(len, body))  # "" where a column has none.
        if self.header:
            self.names = [self.header[0].lstrip("# "), *self.header[1:]]
        elif _NAMELESS_HEADER.fullmatch(",".join(map(str, rows[0][1]))):
            self.warn("the first row was read as image 0. If it is a header, name the columns.")
        # R gives its row names no heading, so that the paths lie a column after theirs.
        if len(body[0]) == len(self.names) + 1 and not is_image_name(body[0][0]):
            shifted = (body[0][n + 1] for n in columns_called(PATH, self.names))
            if any(map(is_image_name, shifted)):
                self.names.insert(0, "")
        if titles := sum(n < self._start for n, _ in rows) - bool(self.header):
            self.notes.append(f"Passed over {counted(titles, self.sheet.unit)} above the table.")

    def rows(self) -> Iterator[Row]:
        """Each has a cell for every column. Joined files repeat the header, which is left out."""
        width, blank = len(self.names), "" if self.sheet.delimiter else None
        for number, cells in self.sheet.rows_from(self._start):
            if (cells and cells == self.header) or self._is_comment(cells):
                continue
            if len(cells) > width:
                raise RecordError(
                    f"{self.place(number)}: it has {len(cells)} cells, but the table has "
                    f"{counted(width, 'column')}. Put a cell that holds a delimiter in quotes, or "
                    "name every column in a header."
                )
            yield number, [*cells, *[blank] * (width - len(cells))]

    def place(self, number: int) -> str:
        return f"{self.file}, {self.sheet.unit} {number}"

    def listed(self, columns: Iterable[int]) -> str:
        return ", ".join(self.names[n][:40] or str(n + 1) for n in islice(columns, 30))

    def warn(self, doubt: str) -> None:
        self.notes.append(f"Warning: {doubt}")

    def no_images(self) -> RecordError:
        return RecordError(
            f"{self.file}: none of its first rows names an image in {self.paths.root}. Give each "
            "row a path that starts from that folder, or name the column with --path-column."
        )

    def _sheet_of_images(self, file: TableFile) -> Sheet:
        """A workbook's one sheet of images, or text parted so that the most rows name an image."""
        sheets = sheets_of(file)
        if sheets[0].title:
            return only_sheet(file, [each for each in sheets if self._fit(each)[1]] or sheets)
        sheet = max(sheets, key=self._fit)
        if sheet.delimiter == PAIR and self._has_more_columns(words := parted_at(file, WORDS)):
            return words
        return sheet

    def _fit(self, sheet: Sheet) -> tuple[int, int, int]:
        rows = [cells[:1000] for _, cells in sheet.sample]
        # A number may be an image's name by chance, so other names count first.
        named = sum(any(self.paths.file_of(c) for c in row if not str(c).isdigit()) for row in rows)
        parted = sum(len(row) > 1 for row in rows) if sheet.delimiter in DELIMITERS else 0
        return named, sum(map(self._names_image, rows)), parted

    def _has_more_columns(self, words: Sheet) -> bool:
        """A list's label is all after the path, but not in `a.jpg 3 7` or `a.jpg cat 0.5`."""
        rows = [cells for _, cells in words.sample if not self._is_comment(cells)]
        above = list(takewhile(lambda cells: not self._names_image(cells), rows))
        if above and len(above[-1]) > 1:  # A header settles it.
            return len(above[-1]) > 2
        further = sum(bool(_FURTHER_CELLS.fullmatch(" ".join(map(str, row[1:])))) for row in rows)
        return not self.flags.multi_label and 2 * further > len(rows)

    def _find_header(self) -> tuple[list[str], int]:
        """The header, if any, and the number of the row after it.

        Above the first row that names an image, it is the row with the most known headings, or
        else the last that is as wide as that row.
        """
        rows = self.sheet.sample
        if rows and rows[0][0] == 0:
            return list(map(str, rows[0][1])), 1
        has_suffixes = any(is_image_name(cell) for _, cells in rows for cell in cells)
        is_path = is_image_name if has_suffixes else self.paths.file_of
        above = list(takewhile(lambda row: not any(map(is_path, row[1])), rows))
        start, first = rows[len(above)] if len(above) < len(rows) else (1, [])
        keys = map(column_key, filter(None, (self.flags.path_column, self.flags.label_column)))
        wanted = [key for key in keys if key not in ("", NONE) and not key.isdigit()]

        def headings(row: Row) -> int:
            cells = row[1]
            if len(cells) != len(first) and (len(cells) == 1 or self._is_comment(cells)):
                return 0
            of_paths = columns_called(f"{PATH}|{ID}", cells)
            if first and not has_suffixes:  # In `gone,photo` the word is a missing image's label.
                of_paths &= {n for n, cell in enumerate(first) if is_path(cell)}
            return len(of_paths | columns_called("|".join([LABEL, *wanted]), cells))

        if any(map(headings, above)):
            number, cells = max(above, key=headings)
            if not (has_suffixes or wanted or columns_called(f"|{PATH}|{ID}|.*id", cells)):
                self.warn(
                    f"{cells[0]!r} was read as a heading, but may be an image that is missing."
                )
            return list(map(str, cells)), number + 1
        for number, cells in reversed(above):
            if first and len(cells) >= len(first) and not self._is_comment(cells):
                names = list(map(str, cells))
                has_image = self._names_image(names)
                if has_suffixes and (not has_image or _NAMELESS_HEADER.fullmatch(",".join(names))):
                    return names, number + 1
                raise RecordError(
                    f"{self.place(number)}: it may be the header, or the row of an image. Name a "
                    "column of the header with --path-column, or add a header."
                )
        return [], start

    def _names_image(self, cells: Sequence[object]) -> bool:
        """An image that is missing counts too."""
        return any(is_image_name(cell) or self.paths.file_of(cell) for cell in cells)

    def _is_comment(self, cells: Sequence[object]) -> bool:
        first = str(cells[0]).lower() if cells else ""
        return first[:1] == "#" and first not in ERROR_CELLS and not self._names_image(cells)
