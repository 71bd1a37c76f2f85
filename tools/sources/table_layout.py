"""Splits a label table into rows and columns. The files that it names settle its layout."""

from __future__ import annotations

import csv
import itertools
import json
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from loader.dataset._walk import has_image_suffix
from recordio import RecordError
from recordio._formats import SUFFIXES
from recordio._packing.files import regular_file

from .image_paths import ImagePaths
from .text_file import folded, read_lines

Row = tuple[int, list[Any]]  # A line number, and the cells.

_SAMPLE_LINES = 200
_SPACES = " "
_PATH_NAMES = re.compile(
    r"(relative|rel|full)?(image|img|photo|picture|file)?s?(file)?(name|path|id)?s?|fname"
)
# The first that a table has is its label.
_LABEL_NAMES = (
    *("label", "classlabel", "class", "labels", "labelid", "classid", "classindex", "classidx"),
    *("category", "categoryid", "target", "labelname", "classname", "categoryname"),
)
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_PATH_THEN_REST = re.compile(rf'([^"].*?(?:{_SUFFIX}))\s+(\S.*)', re.IGNORECASE)
_WORD = re.compile(r'"([^"]*)"|(\S+)')


@dataclass
class Table:
    names: list[str]  # Of the columns; "" for one that has none.
    path_column: int
    rows: Iterator[Row]
    delimiter: str | None = None  # None for JSON, whose values have types.
    title_lines: int = 0


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def named_label_column(names: list[str]) -> int | None:
    keys = list(map(column_key, names))
    return next((keys.index(name) for name in _LABEL_NAMES if name in keys), None)


def open_table(file: str, paths: ImagePaths) -> Table:
    regular_file(file)

    def lines() -> Iterator[str]:
        with open(file, "rb") as stream:
            yield from read_lines(stream, file)

    sample = list(itertools.islice(lines(), _SAMPLE_LINES))
    text = "".join(line for line in sample if not line.startswith(("#", "//")))
    if re.match(r'\s*(\[\s*)?\{\s*["\'}]', text):
        return _json_table(file, lines, paths)
    return _text_table(file, sample, lines(), paths)


def _path_scores(rows: list[Row], paths: ImagePaths) -> dict[int, tuple[int, int]]:
    """For each column, how well its cells name files, and how many only look as if they did."""
    scores: dict[int, tuple[int, int]] = {}
    for _, cells in rows:
        for column, cell in enumerate(cells):
            if isinstance(cell, str | int) and (text := str(cell).strip()):
                found, alike = scores.get(column, (0, 0))
                scores[column] = found + paths.exists(text), alike + has_image_suffix(text)
    return {column: score for column, score in scores.items() if any(score)}


def _path_column(file: str, names: list[str], rows: list[Row], paths: ImagePaths) -> int:
    scores = _path_scores(rows, paths)
    if not scores:
        raise RecordError(
            f"{file}: none of its first rows names an image in {paths.root}. Give each row a path "
            "that starts from that folder, and a label."
        )
    best = max(scores.values())
    tied = sorted(column for column, score in scores.items() if score == best)
    return next((column for column in tied if _is_path_name(names, column)), tied[0])


def _is_path_name(names: list[str], column: int) -> bool:
    key = column_key(names[column]) if column < len(names) else ""
    return bool(key and _PATH_NAMES.fullmatch(key))


def _text_table(file: str, sample: list[str], lines: Iterator[str], paths: ImagePaths) -> Table:
    def fit(delimiter: str) -> tuple[tuple[int, int], bool, bool]:
        rows = list(_split(file, sample, delimiter, strict=False))
        best = max(_path_scores(rows, paths).values(), default=(0, 0))
        wide = [cells for _, cells in rows if len(cells) > 1]
        # Where every label is missing, only the header shows that there is a column for them.
        is_headed = delimiter != _SPACES and any(named_label_column(c) is not None for c in wide)
        return best, 2 * len(wide) > len(rows), is_headed

    delimiter = max((",", "\t", ";", "|", _SPACES), key=fit)
    rows = list(_split(file, sample, delimiter, strict=False))
    column = _path_column(file, [], rows, paths)
    first = next(n for n, (_, cells) in enumerate(rows) if _is_data(cells, column, paths))
    header = _header(file, rows[:first], rows[first], column)
    if header is None:
        start = rows[first][0]
        names = [""] * statistics.median_high(len(cells) for _, cells in rows[first:])
    else:
        start, names = header[0] + 1, [header[1][0].lstrip("# "), *header[1][1:]]
        column = _path_column(file, names, rows[first:], paths)
    title_lines = sum(number < (header or rows[first])[0] for number, _ in rows)
    body = itertools.islice(lines, start - 1, None)
    split = _split(file, body, delimiter, first_line=start, wide=len(names) > 2)
    data = (
        (number, cells)
        for number, cells in split
        if (header is None or cells != header[1])  # Joined files repeat it.
        and not (cells[0].startswith("#") and not _is_data(cells, column, paths))
    )
    return Table(names, column, data, delimiter, title_lines)


def _is_data(cells: list[str], column: int, paths: ImagePaths) -> bool:
    cell = cells[column] if column < len(cells) else ""
    return bool(cell) and (has_image_suffix(cell) or paths.exists(cell))


def _header(file: str, above: list[Row], first: Row, column: int) -> Row | None:
    """Which of the rows above the first image's, if any, names the columns."""
    for row in above:
        if any(map(has_image_suffix, row[1])):
            raise RecordError(
                f"{file}, line {row[0]}: it names an image, but is not laid out like line "
                f"{first[0]}. Give every row the same columns."
            )
    wide = [row for row in above if len(row[1]) > column and len(row[1]) >= min(len(first[1]), 2)]
    for row in reversed(wide):
        named = _is_path_name(row[1], column), named_label_column(row[1]) is not None
        if all(named) or (any(named) and len(row[1]) >= len(first[1])):
            return row
    if not wide or len(wide[-1][1]) < len(first[1]) or wide[-1][1][0].startswith("#"):
        return None
    if not has_image_suffix(first[1][column]):
        raise RecordError(
            f"{file}, line {wide[-1][0]}: it may be the header, or a row whose image is missing. "
            "Start the table with a header that has a column called path."
        )
    return wide[-1]


def _split(
    file: str,
    lines: Iterable[str],
    delimiter: str,
    *,
    first_line: int = 1,
    strict: bool = True,
    wide: bool = False,
) -> Iterator[Row]:
    """The rows that are not blank, without the empty cells that end them."""
    if delimiter == _SPACES:
        for number, line in enumerate(lines, first_line):
            if cells := _words(line.strip(), wide):
                yield number, cells
        return
    trimmed = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = first_line
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        if strict:
            raise RecordError(
                f"{file}, line {number}: its quotes do not pair up, or a cell is too long "
                f"({error}). Put a cell that holds a quote in quotes, and double the inner one."
            ) from None


def _words(line: str, wide: bool) -> list[str]:
    """The cells of a `path label` line, where both may hold spaces."""
    match = _PATH_THEN_REST.fullmatch(line) if len(line) < 8192 else None
    if match is None:
        return [quoted.strip() or bare for quoted, bare in _WORD.findall(line)]
    path, rest = match.groups()
    words = _words(rest, wide) if rest.startswith('"') else rest.split()
    is_one_name = not wide and not re.match(r'"|[-+.0-9]+\s', rest)
    return [path, rest] if is_one_name else [path, *words]


def _json_table(file: str, lines: Callable[[], Iterator[str]], paths: ImagePaths) -> Table:
    names: dict[str, str] = {}  # By their folded form, as first spelled.
    for _, item in _json_objects(file, lines):
        for name in item:
            names.setdefault(folded(name), name.strip())
        if len(names) > 1000:
            raise RecordError(f"{file} has over 1,000 different keys. Give its rows the same ones.")

    def rows() -> Iterator[Row]:
        for number, item in _json_objects(file, lines):
            values = {folded(name): value for name, value in item.items()}
            if len(values) < len(item):
                raise RecordError(f"{file}, line {number}: two keys differ only in letter case.")
            yield number, [values.get(name) for name in names]

    sample = list(itertools.islice(rows(), _SAMPLE_LINES))
    columns = list(names.values())
    return Table(columns, _path_column(file, columns, sample, paths), rows())


def _json_objects(
    file: str, lines: Callable[[], Iterator[str]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, value in _json_values(file, lines()):
        for item in value if isinstance(value, list) else [value]:
            if not isinstance(item, dict):
                raise RecordError(
                    f'{file}, line {number}: a row must be an object, such as {{"path": "a.jpg", '
                    '"label": "cat"}.'
                )
            if all(map(has_image_suffix, item)):  # OneFlow's form, {"a.jpg": 3}.
                yield from ((number, {"path": key, "label": item[key]}) for key in item)
            else:
                yield number, item


def _json_values(file: str, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """The value on each line, until one that spans lines; from there the text is read whole."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    number = 0
    try:
        for number, line in enumerate(lines, 1):
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                try:
                    yield number, decoder.decode(line)
                except json.JSONDecodeError:
                    break
        else:
            return
        text, position = line + "".join(lines), 0
        while start := re.compile(r"[^\s,]").search(text, position):
            number += text.count("\n", position, start.start())
            value, position = decoder.raw_decode(text, start.start())
            yield number, value
            number += text.count("\n", start.start(), position)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise RecordError(f"{file}, from line {number}: invalid JSON ({cause}). Mend it.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} is repeated")
        result[key] = value
    return result
