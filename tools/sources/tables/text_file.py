"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import io
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from recordio import RecordError, limits

_UNDECODED = re.compile("[\0\udc80-\udcff]")
# "1.000" may be a thousand.
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(?:[.,](?:0|00|0{4,}))?")
_SCIENTIFIC = re.compile(r"([+-]?[0-9])(?:\.([0-9]{1,30}))?[eE]\+([0-9]{2})")
_FENCE = re.compile(r"```\w*\s*")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}

# What a spreadsheet saves for a formula that failed.
ERROR_CELLS = ("#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#error!")


def read_lines(file: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """The lines of a seekable file, with any line ending as "\\n"."""
    encoding = encoding or json.detect_encoding(file.read(4))
    file.seek(0)
    advice = f"is not {encoding} text. If it is other text, give --encoding, such as cp1252 or gbk."
    number, is_fenced = 0, False
    with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
        try:
            while line := text.readline(limits.record_bytes):
                number += 1
                if _UNDECODED.search(line):
                    raise RecordError(f"{name}, line {number}: {line.strip()[:60]!r} {advice}")
                if len(line) == limits.record_bytes:
                    raise RecordError(
                        f"{name}, line {number}: it reaches the limit of {len(line):,} characters. "
                        "Give each row a line of its own."
                    )
                # Joined files have a mark at each seam, and DOS ended a file with Ctrl-Z.
                line = line.lstrip("\ufeff").rstrip("\x1a")
                if (number == 1 or is_fenced) and _FENCE.fullmatch(line):  # Copied from Markdown.
                    line, is_fenced = "\n", True
                yield line
        except UnicodeError:
            raise RecordError(f"{name} {advice}") from None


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
