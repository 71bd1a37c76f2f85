"""Finds the header in the rows of a CSV file or a sheet, and the rows under it."""

from __future__ import annotations

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from recordio import RecordError
from recordio._common import counted

from ..table_file import SAMPLE_ROWS

Row = tuple[int, Sequence[Any]]  # Its number, and its cells.

_NUMBER = re.compile(r"\s*[+-]?[0-9.,]*[0-9]\.?([eE][+-]?[0-9]+)?\s*")


def filled_width(cells: Sequence[object]) -> int:
    width = len(cells)
    while width and (cells[width - 1] is None or not str(cells[width - 1]).strip()):
        width -= 1
    return width


def header_place(rows: list[Row]) -> int:
    """Titles are narrower than the table, and comments start with a # and a space."""
    width = statistics.median_high(filled_width(cells) for _, cells in rows)
    is_note = [re.match(r"(#|//)\s", str(cells[0])) for _, cells in rows]
    wide = [at for at, (_, cells) in enumerate(rows) if filled_width(cells) >= width]
    return next((at for at in wide if not is_note[at] or at == wide[-1]), 0)


class Grid:
    """With `has_header` of None, a first row that looks like the others is refused."""

    def __init__(
        self, file: str, rows: Iterator[Row], has_header: bool | None, may_be_short: bool = False
    ) -> None:
        self._file, self._may_be_short, self.notes = file, may_be_short, list[str]()
        sample = list(itertools.islice(rows, SAMPLE_ROWS))
        if not (filled := [row for row in sample if filled_width(row[1])]):
            raise RecordError(f"{file} has no rows. Check the input.")
        place = header_place(filled)
        start, first = filled[place]
        if place:
            self.notes.append(f"Passed over {counted(place, 'line')} above the table in {file}.")
        body = [cells for _, cells in filled[place + 1 :]]
        if has_header is None and _looks_like_data(first, body):
            raise RecordError(
                f"{file}: its row {start}, which starts with {first[0]!r:.40}, may be the header "
                "or a sample. Say which with --header or --no-header."
            )
        self._header = None if has_header is False else first
        width = filled_width(first) if self._header else max(map(filled_width, [first, *body]))
        headings = ["" if it is None else str(it).strip() for it in self._header or [""] * width]
        self.names = [name or str(n) for n, name in enumerate(headings[:width], 1)]
        ((commonest, count),) = Counter(self.names).most_common(1)
        if count > 1:
            raise RecordError(f"{file} has two columns called {commonest!r}. Rename one of them.")
        self._rows = itertools.chain((row for row in sample if row[0] >= start), rows)

    def __iter__(self) -> Iterator[tuple[int, Sequence[Any] | str]]:
        """Each row's cells, or why it is bad. Joined files repeat the header, which is left out."""
        width, empty, last = len(self.names), 0, ""
        for number, cells in self._rows:
            filled = filled_width(cells)
            if cells == self._header or not cells:
                continue
            if not filled and width > 1:
                empty += len(cells) > 1
            elif filled <= width and (self._may_be_short or width <= len(cells)):
                last = str(cells[0])
                yield number, cells[:width]
            else:
                found = counted(filled if filled > width else len(cells), "cell")
                cause = f"it has {found}, but the table has {counted(width, 'column')}"
                remedy = "Quote a cell that holds a delimiter, and remove notes and totals"
                yield number, f"{cause}. {remedy}"
        if re.fullmatch(r"\s*(grand )?(totals?|sum|average|mean):?\s*", last, re.IGNORECASE):
            self.notes.append(f"Warning: the last row of {self._file}, {last}, became a record.")
        if empty:
            self.notes.append(f"Passed over {counted(empty, 'empty row')} in {self._file}.")


def _looks_like_data(first: Sequence[object], body: list[Sequence[object]]) -> bool:
    """Whether it has a number over a column of numbers. pandas heads columns 0, 1, 2 and so on."""
    texts = [str(cell).strip() for cell in first[: filled_width(first)]]
    counting = [text for text in texts if text]
    if len(counting) > 2 and counting == list(map(str, range(len(counting)))):
        return False
    return any(
        _NUMBER.fullmatch(text)
        and any(_NUMBER.fullmatch(str(c)) for r in body for c in r[n : n + 1])
        for n, text in enumerate(texts)
    )
