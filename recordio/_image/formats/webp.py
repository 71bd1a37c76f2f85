"""WebP, lossy and lossless; of an animation, the first frame."""

import struct
from collections.abc import Iterator

from recordio._image.pixels import Pixels, from_bgr

from .base import Data, Header, damaged, imdecode, make_header, truncated
from .orientation import exif_orientation, xmp_orientation

_BITSTREAMS = (b"VP8 ", b"VP8L")
# OpenCV refuses a shorter file, though a plain lossless picture can be one.
_SHORTEST = 32


def read_header(data: Data) -> Header:
    end = 8 + struct.unpack_from("<I", data, 4)[0]
    if end > len(data):
        raise truncated("webp")
    chunks = _chunks(memoryview(data)[12:end])
    name, body = next(chunks, (b"", memoryview(b"")))
    if name in _BITSTREAMS:
        return make_header("webp", *_bitstream_size(name, body), 1, None)
    if name != b"VP8X":
        raise damaged("webp", "it holds no picture")
    width, height = _u24(body, 4) + 1, _u24(body, 7) + 1
    make_header("webp", width, height, 1, None)
    exif = xmp = pictures = 0
    for name, body in chunks:
        if name == b"EXIF":
            exif = exif or exif_orientation(body)
        elif name == b"XMP ":
            xmp = xmp or xmp_orientation(body)
        elif name in _BITSTREAMS:
            pictures += 1
            _check_fit(_bitstream_size(name, body), width, height)
        elif name == b"ANMF":
            pictures += 1
            _check_fit((_u24(body, 6) + 1, _u24(body, 9) + 1), width, height)
            for inner_name, inner in _chunks(body[16:]):
                if inner_name in _BITSTREAMS:
                    _check_fit(_bitstream_size(inner_name, inner), width, height)
    if not pictures:
        raise damaged("webp", "it holds no picture")
    return make_header("webp", width, height, exif or xmp or 1, None)


def _chunks(view: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    position = 0
    while position + 8 <= len(view):
        name, length = struct.unpack_from("<4sI", view, position)
        position += 8
        if position + length > len(view):
            raise truncated("webp")
        yield name, view[position : position + length]
        position += length + (length & 1)


def _u24(body: memoryview, offset: int) -> int:
    return int.from_bytes(body[offset : offset + 3], "little")


def _bitstream_size(name: bytes, body: memoryview) -> tuple[int, int]:
    if name == b"VP8L":
        (bits,) = struct.unpack_from("<I", body, 1)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", body, 6)
    return width & 0x3FFF, height & 0x3FFF


def _check_fit(frame: tuple[int, int], width: int, height: int) -> None:
    if frame[0] > width or frame[1] > height:
        raise damaged("webp", f"a {frame[0]}x{frame[1]} frame exceeds the picture")


def decode(data: Data, header: Header, native: bool) -> Pixels:
    if len(data) < _SHORTEST:
        data = bytes(data).ljust(_SHORTEST, b"\0")
    return from_bgr(imdecode("webp", data))
