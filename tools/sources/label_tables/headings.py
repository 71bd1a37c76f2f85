"""What the heading of a column says of its cells."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..spelling import folded

PATH = r"(relative|rel|full)?(image|img|photo|picture|file|path)s?(file)?(name|path|id)?s?|fname"
ID = r"(id|name)s?"
ROW_NUMBER = r"|unnamed\d+|index|level0|indexlevel\d"  # As pandas and R write it.
PROSE = r"caption|text|description|prompt"
LABEL = (  # The first that a table has is its label.
    "label|classlabel|class|labels|labelid|classid|classindex|classidx|category|categoryid|target"
    "|labelname|classname|categoryname"
)


def column_key(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def columns_called(pattern: str, names: Iterable[object]) -> set[int]:
    return {n for n, name in enumerate(names) if re.fullmatch(pattern, column_key(name))}
