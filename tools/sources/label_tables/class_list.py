"""The class names that --classes-from points to."""

from __future__ import annotations

import os
import re
from collections import Counter

from recordio import Reader, RecordError
from recordio._storage import Options

from ..files import InputFile
from ..spelling import composed, folded, whole_number
from ..table_file import DELIMITERS, TableFile, json_values
from .headings import columns_called
from .sheets import Sheet, only_sheet, parted_at, sheets_of

MAX_NUMBERED_CLASSES = 100_000

_SUFFIXES = (".txt", ".json", ".csv", ".tsv", ".names", ".xlsx")
_HEADING = re.compile(r"(?:(?:classes|class|labels?|category|categories|names?|id|index)[\W_]*)+")
_NUMBER_HEADING = "(class|label|category)?(id|idx|index|number|no)|label|class"
_NAME_HEADING = "(class|label|category|display)?name|label|class|category"
_NUMBER_FIRST = re.compile(r'"?(?P<label>[0-9]{1,18})(\.0)?"?\s*[,;\t:=|]\s*(?P<name>.+)')
_NUMBER_LAST = re.compile(r'(?P<name>.+?)\s*[,;\t:=|]\s*"?(?P<label>[0-9]{1,18})(\.0)?"?')
_NUMBER_THEN_SPACE = re.compile(r"(?P<label>[0-9]{1,18})\s+(?P<name>.+)")
_SPACE_THEN_NUMBER = re.compile(r"(?P<name>.*\S)\s+(?P<label>[0-9]{1,18})")


def read_classes(location: str, storage_options: Options, encoding: str | None = None) -> list[str]:
    """The names in the order of their labels, from a dataset, a text list or a JSON file."""
    is_url = "://" in location
    is_file = location.lower().endswith(_SUFFIXES) if is_url else not os.path.isdir(location)
    file = InputFile(location, storage_options) if is_file else None
    if file is None or re.match(rb'\{\s*"format": "recordio"', file.start()):
        with Reader(location, storage_options=storage_options) as reader:
            names = reader.classes
    else:
        names = _from_file(TableFile(file, encoding))
    if not names:
        raise RecordError(f"{location} has no class names. Give a dataset or a list that does.")
    ((commonest, count),) = Counter(map(composed, names)).most_common(1)
    if count > 1:
        raise RecordError(f"{location} names the class {commonest!r} twice. Rename one of them.")
    return names


def _from_file(file: TableFile) -> list[str]:
    if file.is_workbook:
        sheets = [only_sheet(file, sheets_of(file))]
        rows = {number: "\t".join(map(str, cells)) for number, cells in sheets[0].rows_from(1)}
        lines = [rows.get(n + 1, "") for n in range(max(rows, default=0))]
    else:
        lines = list(file.lines())
        if file.name.lower().endswith(".json") or re.match(r'\s*[\[{]\s*"', "".join(lines[:9])):
            return _from_json(lines, file.name)
        sheets = [parted_at(file, delimiter) for delimiter in DELIMITERS]
    for sheet in sheets:
        if pairs := _from_wide_table(sheet, file.name):
            return _in_order(pairs, file.name)
    return _from_lines(lines, file.name)


def _from_json(lines: list[str], location: str) -> list[str]:
    advice = 'Write ["cat", "dog"], {"cat": 0, "dog": 1} or {"0": "cat", "1": "dog"}.'
    match [value for _, value in json_values(location, iter(lines))]:
        case [list(names)] if all(isinstance(name, str) for name in names):
            return names
        case [dict(names)] if all(n.isdecimal() and type(names[n]) is str for n in names):
            entries = list(names.items())
        case [dict(labels)]:
            entries = [(str(label), name) for name, label in labels.items()]
        case _:
            raise RecordError(f"{location} is not a class list. {advice}")
    pairs = []
    for text, name in entries:
        if (label := whole_number(text)) is None:
            raise RecordError(
                f"{location}: the label of {name!r:.40} is not a whole number. {advice}"
            )
        pairs.append((label, name))
    return _in_order(pairs, location)


def _from_lines(lines: list[str], location: str) -> list[str]:
    cleaned = (line.strip().strip(",;").strip() for line in lines)
    entries = [
        (number, text)
        for number, text in enumerate(cleaned, 1)
        if text and not re.match(r"#\s|sep=.?$", text)
    ]
    if pairs := _numbered(entries, location):
        return _in_order(pairs, location)
    # Here a label is a position, so a line that is no class would shift all those after it.
    for number, text in entries[:3]:
        if _HEADING.fullmatch(folded(_unquoted(text))) or text.endswith(":"):
            raise _doubt(location, number, f"{text!r} may be a heading or a class")
    blank = [n for n, _ in entries[:-1] if not lines[n].strip().strip(",;")]
    if blank and len(blank) < len(entries) - 1:
        raise _doubt(location, blank[0] + 1, "the blank line may end a title or stand for a class")
    return [_unquoted(text) for _, text in entries]


def _doubt(location: str, line: int, cause: str) -> RecordError:
    return RecordError(
        f"{location}, line {line}: {cause}, so the labels are in doubt. Give each line just a "
        'name, or just a number and a name, as in "0,cat".'
    )


def _from_wide_table(sheet: Sheet, location: str) -> list[tuple[int, str]]:
    """Each label and name of a table of over two columns, where its header says which they are."""
    for start, header in sheet.sample[:5]:
        numbers, names = (columns_called(kind, header) for kind in (_NUMBER_HEADING, _NAME_HEADING))
        choices = [(label, name) for label in numbers for name in names if label != name]
        if len(header) < 3 or len(choices) != 1:
            continue
        pairs = []
        for number, cells in sheet.rows_from(start + 1):
            label, name = (str(cells[n]) if n < len(cells) else "" for n in choices[0])
            if (value := whole_number(label)) is not None and name:
                pairs.append((value, name))
            elif not (text := ",".join(map(str, cells))).startswith("# "):
                raise _doubt(location, number, f"{text!r:.60} lacks a whole number or a name")
        return pairs
    return []


def _numbered(entries: list[tuple[int, str]], location: str) -> list[tuple[int, str]]:
    """Each label and name of a list that states its numbers, perhaps under a heading."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST, _NUMBER_THEN_SPACE, _SPACE_THEN_NUMBER):
        matches = [pattern.fullmatch(text) for _, text in entries]
        pairs = [(int(match["label"]), _unquoted(match["name"])) for match in matches if match]
        if not pairs or len(entries) > 2 * len(pairs) + 1:
            continue
        labels = [label for label, _ in pairs]
        # "7 Up" is a name, unless such lines count from 0 or 1.
        counts = labels[0] < 2 and labels == list(range(labels[0], labels[0] + len(labels)))
        if pattern in (_NUMBER_THEN_SPACE, _SPACE_THEN_NUMBER) and not (counts and len(labels) > 1):
            continue
        if pattern is _SPACE_THEN_NUMBER and len({name for _, name in pairs}) < len(pairs):
            continue  # "Grade 0" and "Grade 1" are names too.
        first = next(position for position, match in enumerate(matches) if match)
        if None in matches[first:]:
            number, text = entries[matches.index(None, first)]
            raise _doubt(location, number, f"{text!r} is not numbered as the others are")
        # Under a heading of two columns, a further comma is part of the name.
        if first and len(re.split(r"[,;\t|]", entries[first - 1][1])) > 2:
            raise _doubt(location, entries[first - 1][0], "it has over two columns")
        return pairs
    return []


def _unquoted(text: str) -> str:
    is_quoted = len(text) > 2 and text[0] == text[-1] == '"'
    return text[1:-1].replace('""', '"') if is_quoted else text


def _in_order(pairs: list[tuple[int, str]], location: str) -> list[str]:
    """A label that has no name is called by its number."""
    names: dict[int, str] = {}
    for label, name in pairs:
        if label in names or not 0 <= label < max(len(pairs) + 1, MAX_NUMBERED_CLASSES):
            cause = f"is also that of {names[label]!r}" if label in names else "is out of range"
            raise RecordError(f"{location}: the label {label} of {name!r} {cause}. Renumber it.")
        names[label] = name
    return [names.get(label, str(label)) for label in range(max(names, default=-1) + 1)]
