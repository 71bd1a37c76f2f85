"""A file that holds a table, read as lines, CSV rows, JSON values or worksheets."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from statistics import mode
from typing import Any

from recordio import RecordError, limits
from recordio._common import require

from .files import STREAM_ERRORS, InputFile, decompressor_of

SAMPLE_ROWS = 200
DELIMITERS = (",", "\t", ";", "|")

# How the files start.
PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARRO", b"\xff" * 4
_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_ZSTD = b"\x28\xb5\x2f\xfd"

_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["\'}]|\[\s*("|[0-9]+\s*,))')
_UNDECODED = re.compile("[\udc80-\udcff]")
_FENCE = re.compile(r"```\w*\s*")
_PIECE = 1 << 20  # Characters.


class TableFile:
    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.name, self.input, self.encoding = file.name, file, encoding
        start = file.start()
        file.decompressor = _open_zstd if start.startswith(_ZSTD) else decompressor_of(start)
        try:
            self.magic = file.start()[:4]
        except STREAM_ERRORS as error:
            raise self._damaged(error) from None
        self._encoding = encoding or json.detect_encoding(self.magic)
        self.is_workbook = self.magic in _WORKBOOK

    @property
    def starts_as_json(self) -> bool:
        start = (line[:99] for line in islice(self.lines(), SAMPLE_ROWS))
        text = "".join(line for line in start if not line.startswith(("#", "//")))
        return bool(_JSON_START.match(text))

    def lines(self) -> Iterator[str]:
        """With any line ending as "\\n"."""
        advice = f"is not {self._encoding} text. Name its encoding, as in --encoding cp1252 or gbk."
        is_fenced, piece = False, min(_PIECE, limits.record_bytes)
        try:
            with io.TextIOWrapper(self.input.open(), self._encoding, "surrogateescape") as text:
                for number, line in enumerate(iter(lambda: text.readline(piece), ""), 1):
                    if len(line) == piece and "\0" not in line:
                        line = self._whole_line(number, line, text)
                    if "\0" in line or (not line.isascii() and _UNDECODED.search(line)):
                        start = line.strip()[:60]
                        raise RecordError(f"{self.name}, line {number}: {start!r} {advice}")
                    # Joined files have a mark at each seam, and DOS ended a file with Ctrl-Z.
                    line = line.lstrip("\ufeff").rstrip("\x1a")
                    if (number == 1 or is_fenced) and _FENCE.fullmatch(line):  # From Markdown.
                        line, is_fenced = "\n", True
                    yield line
        except UnicodeError:
            raise RecordError(f"{self.name} {advice}") from None
        except STREAM_ERRORS as error:
            raise self._damaged(error) from None

    def _whole_line(self, number: int, start: str, text: io.TextIOWrapper) -> str:
        """In pieces, since one `readline` would hold an overlong line twice before it returns."""
        pieces, size, limit = [start], len(start), limits.record_bytes
        while size < limit and pieces[-1][-1:] not in ("\n", ""):
            pieces.append(text.readline(_PIECE))
            size += len(pieces[-1])
        if size >= limit:
            raise RecordError(
                f"{self.name}, line {number}: it reaches the limit of {limit:,} characters. Give "
                "each row a line of its own."
            )
        return "".join(pieces)

    def _damaged(self, error: Exception) -> RecordError:
        return RecordError(f"{self.name} is cut short or damaged ({error}). Fetch or save it anew.")

    def csv_rows(
        self,
        delimiter: str,
        remedy: str,
        *,
        start: int = 1,
        stop: int | None = None,
        is_padded: bool = False,
        has_quotes: bool = True,
    ) -> Iterator[tuple[int, list[str]]]:
        """Each with the number of its first line. `remedy` is for quotes that do not pair up.

        Up to a `stop`, any quotes pass: a sample may have the wrong delimiter, or end in a cell.
        """
        lines = islice(self.lines(), start - 1, stop)
        csv.field_size_limit(min(limits.record_bytes, 2**31 - 1))
        reader = csv.reader(
            (line.rstrip(" \n") + "\n" for line in lines) if is_padded else lines,
            delimiter=delimiter,
            strict=stop is None,
            skipinitialspace=is_padded,
            quoting=csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE,
        )
        number = start
        try:
            for cells in reader:
                yield number, [cell.strip() for cell in cells] if is_padded else cells
                number = start + reader.line_num
        except csv.Error as error:
            raise RecordError(
                f"{self.name}, line {number}: its quotes do not pair up ({error}). {remedy}"
            ) from None
        except MemoryError:  # An open quote takes in all later lines, at four bytes a character.
            raise RecordError(
                f"{self.name}, line {number}: its row does not fit in memory, as happens when a "
                f"quote is never closed. {remedy}"
            ) from None

    def several_sheets(self, titles: Iterable[str]) -> RecordError:
        listed = ", ".join(titles)
        return RecordError(f"{self.name} has several sheets ({listed}). Save one by itself.")

    @contextlib.contextmanager
    def worksheets(self) -> Iterator[list[Any]]:
        openpyxl = require("openpyxl", "tables")
        try:
            with self.input.open() as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of styles and the like, which are not read.
                size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
                if size > limits.record_bytes:
                    raise RecordError(
                        f"{self.name} expands to {size:,} bytes, which is over the limit of "
                        f"{limits.record_bytes:,} for a workbook. Save it as CSV."
                    )
                sheets = openpyxl.load_workbook(stream, True, data_only=True).worksheets
                for sheet in sheets:
                    sheet.reset_dimensions()  # Some programs state too few rows.
                yield sheets
        except RecordError:
            raise
        except Exception as error:  # openpyxl passes on whatever its parsers raise.
            raise RecordError(
                f"{self.name} is a spreadsheet or a ZIP archive, but no readable xlsx file "
                f"({error}). Save it as xlsx or CSV, or unzip it."
            ) from None


def _open_zstd(file: object, mode: str) -> io.BufferedReader:
    return io.BufferedReader(require("pyarrow", "tables").input_stream(file, "zstd"))


def json_values(file: str, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """The value on each line, until one that spans lines; from there the text is read whole."""
    number = 0
    try:
        for number, line in enumerate(lines, 1):
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                try:
                    yield number, JSON_DECODER.decode(line)
                except json.JSONDecodeError:
                    break
        else:
            return
        text, position = line + "".join(lines), 0
        while start := re.compile(r"[^\s,]").search(text, position):
            number += text.count("\n", position, start.start())
            value, position = JSON_DECODER.raw_decode(text, start.start())
            yield number, value
            number += text.count("\n", start.start(), position)
    except RecordError:
        raise
    except MemoryError:
        raise RecordError(
            f"{file}, from line {number}: its JSON is read whole, and does not fit in memory. "
            "Save a row on each line of a .jsonl file."
        ) from None
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise RecordError(f"{file}, from line {number}: invalid JSON ({cause}). Mend it.") from None


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {mode(key for key, _ in pairs)!r} is repeated")
    return result


JSON_DECODER = json.JSONDecoder(object_pairs_hook=_object)
