"""The value that a file holds, by its extension."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from loader._files import has_image_suffix
from recordio import RecordError, limits
from recordio._writing import check_size, read_whole

from .files import STREAM_ERRORS, blocks_of
from .npy import read_npy_header
from .recode import Recoder

KEY_FIELD = "__key__"
WHOLE_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
NUMBER, NUMBER_BYTES = re.compile(rb"\s*[+-]?[0-9]{1,30}\s*"), 64

_TEXT = ("txt", "text", "transcript", "json", "jsn")


def extension_of(name: str) -> str:
    """Of a loose file, whose stem may have dots: "jpg" for a.1.jpg, and "nii.gz" for a.nii.gz."""
    match = re.search(r"(?<=.\.)[^.]+(\.gz)?$", name, re.IGNORECASE)
    return match[0].lower() if match else ""


def kind_of(extension: str) -> str:
    return extension.removesuffix(".gz").rpartition(".")[2]


def gunzip(data: bytes, room: int) -> bytes:
    result = bytearray()
    try:
        for block in blocks_of(gzip.GzipFile(fileobj=io.BytesIO(data))):
            result += block
            if len(result) > room:
                raise RecordError(f"it inflates past the limit, {limits.record_bytes:,} bytes")
    except STREAM_ERRORS as error:
        raise RecordError(f"it is not intact gzip data: {error}") from None
    return bytes(result)


def decoded(data: bytes, kind: str, recode: Recoder) -> object:
    """Kinds that are not known here, pickles among them, stay bytes."""
    if has_image_suffix(f".{kind}"):
        return recode(data)
    if kind in WHOLE_NUMBERS:
        if not NUMBER.fullmatch(data):
            raise RecordError(f"{data[:20]!r} is not a whole number, as most others are")
        return int(data)
    if kind in _TEXT:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise RecordError("it is not UTF-8 text") from None
    if kind == "npy":
        header = read_npy_header(io.BytesIO(data), len(data))
        return header.values(data[header.size :], header.shape)
    return data


def text_of(data: bytes, encoding: str | None) -> str:
    """Of a file that a person may have saved. Any line ending becomes "\\n"."""
    encoding = encoding or json.detect_encoding(data)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeError:
        raise RecordError(
            f"it is not {encoding} text (name its encoding, as in --encoding cp1252)"
        ) from None


def check_total_size(paths: Collection[str]) -> None:
    """Of one record's files, before any is read. Reading reports a file that is not there."""
    total = 0
    for path in paths if len(paths) > 1 else ():
        with contextlib.suppress(OSError, ValueError):
            total += os.path.getsize(path)
    check_size(total)


@dataclass(frozen=True)
class FileDecoder:
    """For loose files, which are read as an archive's members are, but in any encoding."""

    recode: Recoder
    encoding: str | None

    def __call__(self, path: str) -> object:
        data, extension = read_whole(path), extension_of(os.path.basename(path))
        data = gunzip(data, limits.record_bytes) if extension.endswith(".gz") else data
        if (kind := kind_of(extension)) in (*_TEXT, *WHOLE_NUMBERS):
            data = text_of(data, self.encoding).encode()
        return decoded(data, kind, self.recode)
