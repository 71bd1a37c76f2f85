"""One field type for all the cells of a table's column."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
# Leading zeros mark an identifier, which stays text.
_TEXT_KINDS = re.compile(
    r"(?P<int>[+-]?(0|[1-9][0-9]{0,14}))|(?P<long>[+-]?[1-9][0-9]{15,17})|(?P<bool>true|false)"
    r"|(?P<grouped>[+-]?[1-9][0-9]{0,2},[0-9]{3})|(?P<comma>[+-]?(0|[1-9][0-9]*),[0-9]+)"
    r"|(?P<float>[+-]?(((0|[1-9][0-9]*)\.[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,3})?"
    r"|[1-9]e[+-][0-9]{1,3}|inf))"
)


@dataclass
class Column:
    """`from_text` says that the cells are text to interpret, not JSON values."""

    name: str
    from_text: bool
    kinds: set[str] = field(default_factory=set)

    def see(self, cell: Any) -> None:
        self.kinds.add(_text_kind(cell) if self.from_text else _json_kind(cell))

    @property
    def is_empty(self) -> bool:
        return self.kinds <= {"blank"}

    @property
    def notes(self) -> list[str]:
        if self.type == "str" and "grouped" in self.kinds and "str" not in self.kinds:
            return [f"Column {self.name} is kept as text: 1,234 may be a fraction or thousands."]
        return []

    @property
    def type(self) -> str:
        present = self.kinds - {"blank", "missing"}
        if self.kinds <= {"int", "long"}:
            return "int"
        if self.kinds == {"bool"}:
            return "bool"
        is_decimal_comma = "comma" in present and present <= {"int", "comma", "grouped"}
        if is_decimal_comma or (present and present <= {"int", "float"}):
            return "float"
        lists = present - {"[]"}
        if present and (lists <= {"[int]"} or lists in ({"[str]"}, {"[bool]"})):
            return "list"
        if lists and lists <= {"[int]", "[float]"}:
            return "floats"
        return "str" if self.from_text or present <= {"str"} else "json"

    def value(self, cell: Any) -> Any:
        kind = self.type
        if kind == "int":
            return int(cell)
        if kind == "bool":
            return str(cell).lower() == "true"
        if kind == "float":
            text = "" if cell is None else str(cell).lower()
            return math.nan if text in _MISSING else float(text.replace(",", "."))
        if kind == "list":
            return cell or []
        if kind == "floats":
            return list(map(float, cell or []))
        return (cell or "") if kind == "str" else json.dumps(cell, ensure_ascii=False)


def _text_kind(cell: str) -> str:
    text = cell.lower()
    if text in _MISSING:
        return "missing" if text else "blank"
    match = _TEXT_KINDS.fullmatch(text)
    return match.lastgroup if match and match.lastgroup else "str"


def _json_kind(value: Any) -> str:
    if isinstance(value, list):
        kinds = {"nested" if isinstance(item, list) else _json_kind(item) for item in value}
        return "[float]" if kinds == {"int", "float"} else f"[{' '.join(sorted(kinds))}]"
    if type(value) is int and abs(value) > 2**53:
        return "long"
    return "blank" if value is None else type(value).__name__
