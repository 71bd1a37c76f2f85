"""What the heading of a column says of its cells."""

from __future__ import annotations

import re

from .text_file import folded

PATH = re.compile(
    r"(relative|rel|full)?(image|img|photo|picture|file|path)s?(file)?(name|path|id)?s?|fname"
)
ID = re.compile(r"(id|name)s?")
ROW_NUMBER = re.compile(r"|unnamed\d+|index|level0|indexlevel\d")  # As pandas and R write it.
PROSE = re.compile(r"caption|text|description|prompt")
# The first that a table has is its label.
LABELS = (
    *("label", "classlabel", "class", "labels", "labelid", "classid", "classindex", "classidx"),
    *("category", "categoryid", "target", "labelname", "classname", "categoryname"),
)


def column_key(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def columns_called(pattern: re.Pattern[str], names: list[str]) -> set[int]:
    return {n for n, name in enumerate(names) if pattern.fullmatch(column_key(name))}


def is_heading(cell: object) -> bool:
    key = column_key(cell)
    return key in LABELS or bool(PATH.fullmatch(key) or ID.fullmatch(key))
