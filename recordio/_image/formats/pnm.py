"""PBM, PGM and PPM, binary and plain. Binary 8-bit pixels are served in place."""

import re

import numpy as np

from recordio._image.pixels import Pixels, stretch, unpack

from .base import Data, Header, damaged, make_header, truncated

_NUMBER = rb"(?:\s|#[^\r\n]*[\r\n])+(\d{1,10})"
_USUAL = re.compile(rb"P[56]\n(\d{1,10}) (\d{1,10})\n(255)\n")
_GRAYMAP_OR_PIXMAP = re.compile(rb"P[2356]" + _NUMBER * 3 + rb"\s")
_BITMAP = re.compile(rb"P[14]" + _NUMBER * 2 + rb"()\s")
_HEADER_BYTES = 1 << 16
_P1, _P2, _P3, _P4, _P5, _P6 = b"123456"


def match_header(data: Data) -> re.Match[bytes] | None:
    return (
        _USUAL.match(data)
        or _GRAYMAP_OR_PIXMAP.match(data, 0, _HEADER_BYTES)
        or _BITMAP.match(data, 0, _HEADER_BYTES)
    )


def read_header(data: Data) -> Header:
    """The layout is the offset of the pixels, their channels and their maximum."""
    match = match_header(data)
    if match is None:
        raise damaged("pnm", "its header is truncated or invalid")
    width, height, maximum = int(match[1]), int(match[2]), int(match[3] or 1)
    kind, start = data[1], match.end()
    channels = 3 if kind in (_P6, _P3) else 1
    header = make_header("pnm", width, height, 1, (start, channels, maximum))
    if not 0 < maximum < 65536:
        raise damaged("pnm", f"its maximum value is {maximum}")
    row_bytes = (width + 7) // 8 if kind == _P4 else width * channels * (1 + (maximum > 255))
    if start + row_bytes * height > len(data):
        raise truncated("pnm")
    return header


def decode(data: Data, header: Header, native: bool) -> Pixels:
    _, width, height, _, (start, channels, maximum) = header
    kind, shape, count = data[1], (height, width, channels), height * width * channels
    values: Pixels
    if kind >= _P5:
        if maximum == 255:
            return np.frombuffer(data, np.uint8, count, start).reshape(shape)
        values = np.frombuffer(data, ">u2" if maximum > 255 else "u1", count, start)
    elif kind == _P4:
        rows = np.frombuffer(data, np.uint8, (width + 7) // 8 * height, start)
        values = unpack(rows.reshape(height, -1), 1, width)
    else:
        values = _parse(bytes(data[start:]), count, spaced=kind != _P1)
    if values.max() > maximum:
        raise damaged("pnm", f"a value exceeds its stated maximum of {maximum}")
    values = values.astype(np.uint16 if maximum > 255 else np.uint8).reshape(shape)
    if kind in (_P1, _P4):
        return stretch(1 - values, 1)
    return values if native or maximum == 65535 else stretch(values, maximum)


def _parse(text: bytes, count: int, spaced: bool) -> Pixels:
    text = re.sub(rb"#[^\r\n]*", b"", text)
    if re.search(rb"[^\d\s]", text):
        raise damaged("pnm", "its pixels are not numbers")
    values: Pixels
    if spaced:
        # A last number with no space after it may have lost digits.
        whole = text.rstrip(b"0123456789").strip()
        values = np.fromstring(whole, np.uint64, sep=" ")
    else:
        values = np.frombuffer(re.sub(rb"\s", b"", text), np.uint8) - ord("0")
    if len(values) < count:
        raise truncated("pnm")
    return values[:count]
