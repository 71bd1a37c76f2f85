"""PNG; of an animated one, the default image."""

import contextlib
import struct
import zlib
from typing import NamedTuple

import cv2
import numpy as np

from recordio._image.pixels import Pixels, from_bgr, grey_ramp, paint

from .base import Data, Header, damaged, imdecode, make_header, truncated
from .orientation import exif_orientation, xmp_orientation

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_DEPTHS = {
    _GREY: (1, 2, 4, 8, 16),
    _RGB: (8, 16),
    _PALETTE: (1, 2, 4, 8),
    _GREY_ALPHA: (8, 16),
    _RGBA: (8, 16),
}
_HEADER_END = 33
_TEXT_BYTES = 1 << 20
_EXIF_KEYS = (b"Raw profile type exif", b"Raw profile type APP1")
_XMP_KEY = b"XML:com.adobe.xmp"
_chunk_head = struct.Struct(">I4s").unpack_from


class _Layout(NamedTuple):
    depth: int
    kind: int
    palette: slice
    pixel_chunks: list[slice]
    transparency: slice


def read_header(data: Data) -> Header:
    signature, length, name, width, height, depth, kind = struct.unpack_from(">8sI4sIIBB", data)
    if (signature, length, name) != (SIGNATURE, 13, b"IHDR") or depth not in _DEPTHS.get(kind, ()):
        raise damaged("png", "its header is invalid")
    make_header("png", width, height, 1, None)
    palette = transparency = slice(0, 0)
    pixel_chunks, exif = [], 0
    texts: dict[bytes, tuple[bytes, Data]] = {}
    end = _HEADER_END
    # Metadata may follow the pixels, so every chunk is visited.
    while name != b"IEND":
        length, name = _chunk_head(data, end)
        start, end = end, end + 12 + length
        if end > len(data):
            raise truncated("png")
        if name == b"IDAT":
            pixel_chunks.append(slice(start, end))
        elif name == b"PLTE" and kind == _PALETTE:
            palette = slice(start, end)
        elif name == b"tRNS":
            transparency = slice(start + 8, end - 4)
        elif name == b"eXIf":
            exif = exif or exif_orientation(data[start + 8 : end - 4])
        elif name in (b"tEXt", b"zTXt", b"iTXt"):
            key = bytes(data[start + 8 : min(start + 88, end - 4)]).partition(b"\0")[0]
            if key == _XMP_KEY or key in _EXIF_KEYS:
                texts[key] = name, data[start + 9 + len(key) : end - 4]
        elif name == b"fcTL":
            frame_width, frame_height = struct.unpack_from(">II", data, start + 12)
            if frame_width > width or frame_height > height:
                raise damaged("png", f"a {frame_width}x{frame_height} frame exceeds the picture")
    if not pixel_chunks or (kind == _PALETTE and not palette.stop):
        raise damaged("png", "its pixels or its palette are missing")
    orientation = exif or _text_orientation(texts) or 1
    layout = _Layout(depth, kind, palette, pixel_chunks, transparency)
    return make_header("png", width, height, orientation, layout)


def _text_orientation(texts: dict[bytes, tuple[bytes, Data]]) -> int:
    for key in _EXIF_KEYS:
        if key in texts:
            # ImageMagick's form: a name, a length, and the EXIF block in hexadecimal.
            digits = b"".join(_text(*texts[key]).split()[2:])
            with contextlib.suppress(ValueError):
                if orientation := exif_orientation(bytes.fromhex(digits.decode())):
                    return orientation
    return xmp_orientation(_text(*texts[_XMP_KEY])) if _XMP_KEY in texts else 0


def _text(name: bytes, body: Data) -> bytes:
    """The text of a chunk, from the bytes after its key."""
    text = bytes(body[:_TEXT_BYTES])
    if name == b"iTXt":
        compressed, text = text[:1] == b"\1", text[2:].split(b"\0", 2)[-1]
    elif compressed := name == b"zTXt":
        text = text[1:]
    try:
        return zlib.decompressobj().decompress(text, _TEXT_BYTES) if compressed else text
    except zlib.error:
        return b""


def _chunk(name: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def decode(data: Data, header: Header, native: bool) -> Pixels:
    depth, kind, palette, pixel_chunks, _ = header.layout
    view = memoryview(data)
    indices = native and kind == _PALETTE
    # Only the critical chunks go to libpng, which prints warnings about the others.
    stream = b"".join(
        (
            view[:_HEADER_END],
            _chunk(b"PLTE", grey_ramp(1 << depth)) if indices else view[palette],
            *(view[chunk] for chunk in pixel_chunks),
            _chunk(b"IEND", b""),
        )
    )
    pixels = imdecode("png", stream)
    if indices:
        return cv2.extractChannel(pixels, 0)[:, :, None]
    return pixels[:, :, ::3] if kind == _GREY_ALPHA else from_bgr(pixels)


def opacity(data: Data, header: Header) -> Pixels | None:
    depth, kind = header.layout.depth, header.layout.kind
    if kind in (_GREY_ALPHA, _RGBA):
        return decode(data, header, True)[:, :, -1:]
    chunk = bytes(data[header.layout.transparency])
    if kind == _PALETTE and chunk:
        entries = np.frombuffer(chunk.ljust(256, b"\xff"), np.uint8)
        return paint(decode(data, header, True), entries[:, None])
    if len(chunk) != (6 if kind == _RGB else 2):
        return None
    # Grey of under 8 bits is stretched as it is decoded.
    key = np.frombuffer(chunk, ">u2") * max(255 // (2**depth - 1), 1)
    is_opaque = (decode(data, header, True) != key).any(axis=2, keepdims=True)
    return np.where(is_opaque, np.uint8(255), np.uint8(0))


def check(data: Data, header: Header) -> None:
    view = memoryview(data)
    for span in (slice(8, _HEADER_END), header.layout.palette, *header.layout.pixel_chunks):
        chunk = view[span]
        if chunk and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big"):
            raise damaged("png", f"the chunk at offset {span.start} fails its checksum")
