"""Text files as editors and spreadsheets save them."""

from __future__ import annotations

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from recordio import RecordError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16, whose mark it starts with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a ZIP archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\x1f\x8b": "compressed with gzip",
    b"PAR1": "a Parquet file",
}
_UNDECODED = re.compile("[\0\udc80-\udcff]")
# "1.000" may be a thousand.
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,30})(?:[.,](?:0|00|0{4,}))?")
_SCIENTIFIC = re.compile(r"([+-]?[0-9])(?:\.([0-9]{1,30}))?[eE]\+([0-9]{2})")
_FENCE = re.compile(r"```\w*\s*")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_MAX_LINE = 64 << 20

# What a spreadsheet saves for a formula that failed.
ERROR_CELLS = ("#n/a", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "#null!", "#error!")


def read_lines(file: BinaryIO, name: str) -> Iterator[str]:
    """The lines of a seekable file in UTF-8, -16 or -32, with any line ending as "\\n"."""
    encoding = _encoding_of(file.read(4096), name)
    file.seek(0)
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    number, is_fenced = 0, False
    with io.TextIOWrapper(file, encoding, errors) as text:
        try:
            while line := text.readline(_MAX_LINE):
                number += 1
                if len(line) == _MAX_LINE or _UNDECODED.search(line):
                    raise RecordError(
                        f"{name}, line {number}: {line.strip()[:60]!r} is not UTF-8 text, and its "
                        'encoding cannot be told for sure. Save the file as "CSV UTF-8".'
                    )
                # Joined files have a mark at each seam, and DOS ended a file with Ctrl-Z.
                line = line.lstrip("\ufeff").rstrip("\x1a")
                if (number == 1 or is_fenced) and _FENCE.fullmatch(line):  # Copied from Markdown.
                    line, is_fenced = "\n", True
                yield line
        except UnicodeError:
            raise RecordError(
                f"{name} starts as {encoding.upper()} text but is damaged. Save it as UTF-8."
            ) from None


def _encoding_of(start: bytes, name: str) -> str:
    for magic, kind in _NOT_TEXT.items():
        if start.startswith(magic):
            raise RecordError(f'{name} is {kind}, not text. Save it as "CSV UTF-8".')
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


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
