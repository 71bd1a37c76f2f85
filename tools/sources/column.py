"""One field type for all the cells of a table's column."""

from __future__ import annotations

import functools
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from .spelling import ERROR_CELLS, TextCell, narrowed

_MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "-", "?", *ERROR_CELLS})
# Leading zeros mark an identifier, which stays text.
_TEXT_KINDS = re.compile(
    r"(?P<int>[+-]?(0|[1-9][0-9]{0,14}))|(?P<long>[+-]?[1-9][0-9]{15,17})|(?P<bool>true|false)"
    r"|(?P<grouped>[+-]?[1-9][0-9]{0,2},[0-9]{3})|(?P<comma>[+-]?(0|[1-9][0-9]*),[0-9]+)"
    r"|(?P<float>[+-]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
    r"|[1-9]e[+-][0-9]{1,3}|inf))"
)
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
# With a fraction as well, grouped thousands leave no doubt.
_GROUPED_FRACTION = re.compile(
    r"[+-]?[1-9][0-9]{0,2}(?P<mark>[,.' \xa0\u202f])[0-9]{3}((?P=mark)[0-9]{3})*"
    r"(?!(?P=mark))[.,][0-9]+"
)
_NUMBERS = frozenset({"int", "long", "float", "comma", "grouped", "dotted"})


@dataclass
class Column:
    """With a `delimiter` the cells are text to interpret, and without one JSON values."""

    name: str
    delimiter: str | None
    examples: dict[str, object] = field(default_factory=dict)  # The first cell of each kind.

    def see(self, cell: object) -> None:
        kind = _text_kind(str(cell)) if self.delimiter else _json_kind(cell)
        # Between semicolons, or where a spreadsheet saw no number, a point may part thousands.
        may_be_grouped = self.delimiter == ";" or isinstance(cell, TextCell)
        if may_be_grouped and _THOUSANDS.fullmatch(str(cell)):
            kind = "dotted"
        self.examples.setdefault(kind, cell)

    @property
    def is_empty(self) -> bool:
        return self.examples.keys() <= {"blank"}

    @property
    def notes(self) -> list[str]:
        odd = [kind for kind in ("str", "grouped", "dotted") if kind in self.examples]
        if not (odd and self.type in ("str", "json") and self.examples.keys() & _NUMBERS):
            return []
        cause = "is not a plain number" if odd[0] == "str" else "may be a fraction or thousands"
        return [f"Column {self.name} is kept as text: {self.examples[odd[0]]!r:.40} {cause}."]

    @functools.cached_property
    def type(self) -> str:
        """To be asked once every cell is seen."""
        kinds = set(self.examples)
        present = kinds - {"blank", "missing"}
        if kinds <= {"int", "long"}:
            return "int"
        if kinds == {"bool"}:
            return "bool"
        is_decimal_comma = "comma" in present and present <= {"int", "comma", "grouped"}
        is_decimal_point = "float" in present and present <= {"int", "float", "dotted"}
        if is_decimal_comma or is_decimal_point or present == {"int"}:
            return "float"
        lists = present - {"[]"}
        if present and (lists <= {"[int]"} or lists in ({"[str]"}, {"[bool]"})):
            return "list"
        if lists and lists <= {"[int]", "[float]"}:
            return "floats"
        return "str" if self.delimiter or present <= {"str"} else "json"

    def value(self, cell: Any) -> object:
        kind = self.type
        if kind == "int":
            return int(_plain(str(cell)))
        if kind == "bool":
            return _plain(str(cell)) == "true"
        if kind == "float":
            text = "" if cell is None else _plain(str(cell))
            return math.nan if text in _MISSING else float(text.replace(",", "."))
        if kind == "list":
            return cell or []
        if kind == "floats":
            return list(map(float, cell or []))
        return (cell or "") if kind == "str" else json.dumps(cell, ensure_ascii=False)


def _plain(cell: str) -> str:
    text = narrowed(cell).lower()
    grouped = _GROUPED_FRACTION.fullmatch(text)
    return text.replace(grouped["mark"], "") if grouped else text


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def _text_kind(cell: str) -> str:
    text = _plain(cell)
    if text in _MISSING:
        return "missing" if text else "blank"
    match = _TEXT_KINDS.fullmatch(text)
    return match.lastgroup if match and match.lastgroup else "str"


def _json_kind(value: object) -> str:
    if isinstance(value, list):
        kinds = {"nested" if isinstance(item, list) else _json_kind(item) for item in value}
        return "[float]" if kinds == {"int", "float"} else f"[{' '.join(sorted(kinds))}]"
    if type(value) is int and abs(value) > 2**53:
        return "long"
    return "blank" if value is None else type(value).__name__
