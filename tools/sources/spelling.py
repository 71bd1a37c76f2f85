"""The ways in which people and spreadsheets spell one name or number."""

from __future__ import annotations

import re
import unicodedata

# What a spreadsheet saves for a formula that failed.
ERROR_CELLS = ("#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#error!")

# "1.000" may be a thousand.
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(?:[.,](?:0|00|0{4,}))?")
_SCIENTIFIC = re.compile(r"([+-]?[0-9])(?:\.([0-9]{1,30}))?[eE]\+([0-9]{2})")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


class TextCell(str):
    """A cell that a workbook holds as text, though it may look like a number."""


def composed(text: str) -> str:
    """One spelling for accented letters, which macOS stores apart from their accents."""
    return unicodedata.normalize("NFC", text)


def narrowed(text: str) -> str:
    """With ASCII for the full-width letters and digits that East Asian keyboards type."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def folded(text: str) -> str:
    """The same for all spellings that differ only in letter case, width or kinds of space."""
    return " ".join(narrowed(composed(text)).casefold().split())


def whole_number(text: str) -> int | None:
    """The value of "7", "007", "7.0" or "7.00e+00", else None."""
    text = narrowed(text)
    if match := _WHOLE_NUMBER.fullmatch(text):
        return int(match[1])
    if match := _SCIENTIFIC.fullmatch(text):
        digits, power = match[2] or "", int(match[3])
        # With fewer digits than that, a spreadsheet has rounded the number.
        if len(digits) >= power and not digits[power:].strip("0"):
            return int(match[1] + digits[:power])
    return None
