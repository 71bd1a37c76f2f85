"""JPEG: 8-bit baseline, progressive and arithmetic; of an MPO, the first picture."""

import re
import struct

import cv2

from recordio._common import ImageError
from recordio._image.pixels import Pixels, to_color

from .base import Data, Header, damaged, imdecode, make_header, truncated, unsupported
from .orientation import exif_orientation, xmp_orientation

_SEQUENTIAL = (0xC0, 0xC1)
_PROGRESSIVE = (0xC2, 0xCA)
_HUFFMAN = (*_SEQUENTIAL, 0xC2)
_DECODABLE = frozenset((*_SEQUENTIAL, *_PROGRESSIVE, 0xC9))
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EOI, _SOS, _APP1 = 0xD9, 0xDA, 0xE1
_NOTABLE = _FRAMES | {_EOI, _SOS, _APP1}

# Stuffed zeros, fill bytes and the markers that have no length are passed over, as libjpeg does.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
_WITH_LENGTH = frozenset(range(0xFF02, 0xFFFF)) - frozenset(range(0xFFD0, 0xFFD8))
_segment = struct.Struct(">HH").unpack_from
_frame = struct.Struct(">BHHB").unpack_from

# libjpeg reads up to 64 bits ahead. These are all ones, which is no Huffman code.
_READ_AHEAD = b"\xff\x00" * 8

# What phones put after a picture: Samsung's entries or their directory, or a video.
_TRAILER = re.compile(rb"\0\0..[\1-\x40]\0\0\0[A-Za-z_]{4}|SEFH.{,999}SEFT|\0\0\0.ftyp", re.DOTALL)
# A download that stopped may be filled up with zeros, which decode as valid codes.
_FILLING = bytes(16)

_LUMA = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
_FLAGS = {
    (color, reduce): order | scale | cv2.IMREAD_IGNORE_ORIENTATION
    for color, order in (
        ("RGB", cv2.IMREAD_COLOR_RGB),
        ("BGR", cv2.IMREAD_COLOR),
        ("GRAY", cv2.IMREAD_COLOR_RGB),
    )
    for reduce, scale in (
        (1, 0),
        (2, cv2.IMREAD_REDUCED_GRAYSCALE_2),
        (4, cv2.IMREAD_REDUCED_GRAYSCALE_4),
        (8, cv2.IMREAD_REDUCED_GRAYSCALE_8),
    )
}


def read_header(data: Data) -> Header:
    """The layout is the offsets of the frame header and of the first scan header."""
    position, frame, exif, xmp = 2, 0, 0, 0
    while True:
        marker, length = _segment(data, position)
        if marker not in _WITH_LENGTH:
            position = _next_marker(data, position)
            continue
        marker &= 0xFF
        if marker in _NOTABLE:
            if marker == _APP1:
                block = data[position + 4 : position + 2 + length]
                if block[:6] == b"Exif\0\0":
                    exif = exif or exif_orientation(block)
                elif not exif:
                    xmp = xmp or xmp_orientation(block)
            elif marker in _FRAMES:
                if frame:
                    raise damaged("jpeg", "it has two frame headers")
                frame = position
                size = _read_frame(data, frame)
            elif marker == _SOS and frame:
                return make_header("jpeg", *size, exif or xmp or 1, (frame, position))
            else:
                raise damaged("jpeg", "it holds no picture")
        position += 2 + length


def _read_frame(data: Data, frame: int) -> tuple[int, int]:
    bits, height, width, components = _frame(data, frame + 4)
    if data[frame + 1] not in _DECODABLE:
        raise unsupported("lossless or hierarchical JPEG")
    if bits != 8:
        raise unsupported(f"{bits}-bit JPEG")
    if components not in (1, 3, 4):
        raise unsupported(f"JPEG with {components} components")
    return width, height


def components(data: Data, header: Header) -> int:
    return int(data[header.layout[0] + 9])


def is_huffman(data: Data, header: Header) -> bool:
    return bool(data[header.layout[0] + 1] in _HUFFMAN)


def _next_marker(data: Data, position: int) -> int:
    match = _MARKER.search(data, position)
    if match is None:
        raise truncated("jpeg")
    return match.start()


def _find_end(data: Data, header: Header) -> int:
    """The offset of the picture's end marker, once its scans cover every coefficient."""
    frame, position = header.layout
    progressive = data[frame + 1] in _PROGRESSIVE
    channels = components(data, header)
    finished: set[tuple[int, int]] = set()
    scanned = 0
    while data[position + 1] != _EOI:
        if data[position + 1] == _SOS:
            count = data[position + 4]
            scanned += count
            first, last, approximation = struct.unpack_from("3B", data, position + 5 + 2 * count)
            if progressive and not approximation & 15:
                names = data[position + 5 : position + 5 + 2 * min(count, 4) : 2]
                finished.update((n, k) for n in names for k in range(first, min(last, 63) + 1))
        position = _next_marker(data, position + 2 + _segment(data, position)[1])
    if len(finished) < 64 * channels if progressive else scanned < channels:
        raise truncated("jpeg")
    return int(position)


def _is_one_huffman_scan(data: Data, header: Header) -> bool:
    frame, scan = header.layout
    return bool(data[frame + 1] in _SEQUENTIAL and data[scan + 4] == data[frame + 9])


def _decode_strictly(data: Data, header: Header, flags: int, trust_end: bool) -> Pixels:
    """Fails if a scan ends early. `trust_end` takes a final end marker for the picture's own.

    libjpeg paints the rest of the picture grey when it meets an end marker too soon, but gives
    up when it runs out of bytes. So a lone scan is handed over without its end marker.
    """
    view = memoryview(data)
    if not _is_one_huffman_scan(data, header):
        return imdecode("jpeg", view[: _find_end(data, header) + 2], flags)
    is_closed = trust_end and data[-2:] == b"\xff\xd9"
    end, is_exact = (len(data) - 2, True) if is_closed else _scan_end(data, header)
    if is_exact:
        return imdecode("jpeg", b"".join((view[:end], _READ_AHEAD)), flags)
    try:
        return imdecode("jpeg", view[:end], flags)
    except ImageError:
        raise truncated("jpeg") from None


def _scan_end(data: Data, header: Header) -> tuple[int, bool]:
    """Where a lone scan must have ended, and whether the file marks that place.

    Some phones write no end marker before their trailer, which must not pass for the rest of a
    scan that was cut. A file that has nothing at all after its scan was cut.
    """
    scan = header.layout[1]
    start = scan + 2 + _segment(data, scan)[1]
    marker = _MARKER.search(data, start)
    end = marker.start() if marker else len(data)
    if marker and data[end + 1] == _EOI:
        return end, True
    if trailer := _TRAILER.search(data, start, end + 12):
        return min(trailer.start(), end), True
    if marker:
        return end, data[end + 1] >= 0xC0  # No writer uses the lower ones, so they are damage.
    unfilled = bytes(data[start:]).partition(_FILLING)[0].rstrip(b"\0")
    return start + len(unfilled) - 2, False  # The last two may be what is left of the marker.


def with_end_marker(data: Data, header: Header) -> bytes | None:
    """The picture alone, closed, if its lone scan is followed by anything but an end marker."""
    if not _is_one_huffman_scan(data, header):
        return None
    end, _ = _scan_end(data, header)
    return None if data[end : end + 2] == b"\xff\xd9" else bytes(data[:end]) + b"\xff\xd9"


def decode_jpeg(data: Data, color: str, reduce: int = 1) -> Pixels:
    """Decode to "RGB", "BGR" or "GRAY" as stored, with no look at the header or orientation."""
    pixels = imdecode("jpeg", data, _FLAGS[color, reduce])
    return to_color(pixels, color) if color == "GRAY" else pixels


def decode(data: Data, header: Header, color: str) -> Pixels:
    """Stored pixels, already in `color`, since libjpeg writes either order at no cost."""
    if color == "LUMA" or (color in ("GRAY", "NATIVE") and components(data, header) == 1):
        return _decode_strictly(data, header, _LUMA, trust_end=True)
    flags = _FLAGS["BGR" if color == "BGR" else "RGB", 1]
    pixels = _decode_strictly(data, header, flags, trust_end=True)
    return to_color(pixels, color) if color == "GRAY" else pixels


def check(data: Data, header: Header) -> None:
    # An eighth of the size still reads every bit of every scan.
    _decode_strictly(data, header, _FLAGS["RGB", 8], trust_end=False)
