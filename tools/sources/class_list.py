"""The class names that --classes-from points to."""

from __future__ import annotations

import csv
import io
import itertools
import json
import os
import re
from collections import Counter
from typing import Any

from recordio import Reader, RecordError
from recordio._packing.files import read_whole
from recordio._storage import Options, open_folder

from .files import decompressor_of
from .table_formats import SPREADSHEET, sheet_rows
from .text_file import column_key, composed, folded, read_lines, whole_number

MAX_NUMBERED_CLASSES = 100_000

_TEXT_SUFFIXES = (".txt", ".json", ".csv", ".tsv", ".names", ".xlsx")
_HEADING = re.compile(r"(?:(?:classes|class|labels?|category|categories|names?|id|index)[\W_]*)+")
_NUMBER_HEADING = re.compile(r"(class|label|category)?(id|idx|index|number|no)|label|class")
_NAME_HEADING = re.compile(r"(class|label|category|display)?name|label|class|category")
_NUMBER_FIRST = re.compile(r'"?(?P<label>[0-9]{1,18})(\.0)?"?\s*[,;\t:=|]\s*(?P<name>.+)')
_NUMBER_LAST = re.compile(r'(?P<name>.+?)\s*[,;\t:=|]\s*"?(?P<label>[0-9]{1,18})(\.0)?"?')
_NUMBER_THEN_SPACE = re.compile(r"(?P<label>[0-9]{1,18})\s+(?P<name>.+)")
_SPACE_THEN_NUMBER = re.compile(r"(?P<name>.*\S)\s+(?P<label>[0-9]{1,18})")


def read_classes(location: str, storage_options: Options, encoding: str | None = None) -> list[str]:
    """The names in the order of their labels, from a dataset, a text list or a JSON file."""
    name = os.path.basename(location)
    if "://" not in location:
        data = None if os.path.isdir(location) else read_whole(location)
    elif name.lower().endswith(_TEXT_SUFFIXES):
        data = open_folder(location.removesuffix(name), storage_options).read(name)
    else:
        data = None
    if data is None or re.match(rb'\{\s*"format": "recordio"', data):
        with Reader(location, storage_options=storage_options) as reader:
            names = reader.classes
    elif data.startswith(SPREADSHEET):
        rows = dict(sheet_rows(io.BytesIO(data), location))
        lines = ["\t".join(rows.get(n + 1, ())) for n in range(max(rows, default=0))]
        names = _from_lines(lines, location)
    else:
        stream = io.BytesIO(data)
        decompress = "://" not in location and decompressor_of(location)
        lines = list(read_lines(decompress(stream) if decompress else stream, location, encoding))
        is_json = name.lower().endswith(".json") or re.match(r'\s*[\[{]\s*"', "".join(lines[:9]))
        names = _from_json("".join(lines), location) if is_json else _from_lines(lines, location)
    if not names:
        raise RecordError(f"{location} has no class names. Give a dataset or a list that does.")
    ((commonest, count),) = Counter(map(composed, names)).most_common(1)
    if count > 1:
        raise RecordError(f"{location} names the class {commonest!r} twice. Rename one of them.")
    return names


def _from_json(text: str, location: str) -> list[str]:
    try:
        content: Any = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise RecordError(f"{location} is not valid JSON: {error}. Mend it.") from None
    if isinstance(content, list) and all(isinstance(name, str) for name in content):
        return content
    cause = ""
    if isinstance(content, tuple):
        if all(re.fullmatch("[0-9]{1,18}", key) and type(name) is str for key, name in content):
            return _in_order([(int(label), name) for label, name in content], location)
        pairs = []
        for name, value in content:
            if (label := whole_number(str(value))) is None:
                cause = f": the label of {name!r:.40} is not a whole number"
                break
            pairs.append((label, name))
        else:
            return _in_order(pairs, location)
    raise RecordError(
        f'{location} is not a class list{cause}. Write ["cat", "dog"], {{"cat": 0, "dog": 1}} or '
        '{"0": "cat", "1": "dog"}.'
    )


def _from_lines(lines: list[str], location: str) -> list[str]:
    cleaned = (line.strip().strip(",;").strip() for line in lines)
    entries = [
        (number, text)
        for number, text in enumerate(cleaned, 1)
        if text and not re.match(r"#\s|sep=.?$", text)
    ]
    rows = [(number, lines[number - 1].rstrip()) for number, _ in entries]  # With empty cells.
    if pairs := _from_wide_table(rows, location) or _numbered(entries, location):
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


def _from_wide_table(entries: list[tuple[int, str]], location: str) -> list[tuple[int, str]]:
    """Each label and name of a table of over two columns, where its header says which they are."""
    for (start, (_, header)), delimiter in itertools.product(enumerate(entries[:5]), ",;\t|"):
        keys = list(map(column_key, header.split(delimiter)))
        numbers = [at for at, key in enumerate(keys) if _NUMBER_HEADING.fullmatch(key)]
        names = [at for at, key in enumerate(keys) if _NAME_HEADING.fullmatch(key)]
        choices = [(label, name) for label in numbers for name in names if label != name]
        if len(keys) < 3 or len(choices) != 1:
            continue
        pairs = []
        for number, text in entries[start + 1 :]:
            try:
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                label, name = (cells[column].strip() for column in choices[0])
            except (csv.Error, IndexError):
                label = name = ""
            if (value := whole_number(label)) is None or not name:
                raise _doubt(location, number, f"{text!r:.60} lacks a whole number or a name")
            pairs.append((value, name))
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
