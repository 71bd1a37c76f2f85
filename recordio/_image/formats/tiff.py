"""TIFF and BigTIFF; of several pages, the first.

Given a TIFF as it is, OpenCV scrambles 16-bit planes, multiplies colours by alpha, turns the
picture, and fills unreadable 8-bit strips with black. So it only decompresses here, under a
directory of our own making, and the samples are interpreted in NumPy.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from recordio._image.pixels import Pixels, from_bgr, paint, stretch, unpack

from . import jpeg
from .base import Data, Header, damaged, imdecode, truncated
from .tiff_layout import (
    BLACK_IS_ZERO,
    CMYK,
    FAX,
    JPEG,
    LZW_OR_DEFLATE,
    PALETTE,
    UNCOMPRESSED,
    WHITE_IS_ZERO,
    Layout,
    value,
)
from .tiff_layout import read_header as read_header
from .tiff_tags import Tag, byte_order, redescribe

_UNSPECIFIED, _PREMULTIPLIED, _STRAIGHT = 0, 1, 2  # The meanings of an extra sample.
_CODEC_TAGS = (Tag.FILL_ORDER, Tag.T4_OPTIONS, Tag.T6_OPTIONS, Tag.JPEG_TABLES, Tag.SUBSAMPLING)


def has_alpha(header: Header) -> bool:
    """An extra sample may also be a band, such as near infrared."""
    meaning = value(header.layout.tags, Tag.EXTRA_SAMPLES, _STRAIGHT)
    return header.layout.samples in (2, 4, 5) and meaning != _UNSPECIFIED


def decode(data: Data, header: Header, native: bool) -> Pixels:
    layout: Layout = header.layout
    if layout.compression == JPEG:
        _check_jpeg_blocks(data, header)
        samples = _read_picture(data, header)
        if layout.samples > 1:
            return samples[:, :, :3]
    elif layout.compression in FAX:
        samples = _read_picture(data, header) >> 7
    else:
        planes = [_read_plane(data, header, plane) for plane in range(len(layout.offsets))]
        samples = np.concatenate(planes, axis=2)
    return _interpret(samples, layout, native)


def _interpret(samples: Pixels, layout: Layout, native: bool) -> Pixels:
    if layout.photometric == PALETTE:
        if native:
            return samples
        palette = layout.tags[Tag.PALETTE].reshape(3, -1).T
        # Some writers store 8-bit colours where 16 bits are due.
        return paint(samples, (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8))
    if layout.bits < 8:
        samples = stretch(samples, (1 << layout.bits) - 1)
    top = int(np.iinfo(samples.dtype).max)
    if layout.photometric == CMYK:
        light = top - samples.astype(np.uint32)
        rgb: Pixels = (light[:, :, :3] * light[:, :, 3:] + top // 2) // top
        return rgb.astype(samples.dtype)
    if layout.samples in (2, 4) and value(layout.tags, Tag.EXTRA_SAMPLES, 0) == _PREMULTIPLIED:
        alpha = np.maximum(samples[:, :, -1:], 1)
        straight = (samples[:, :, :-1].astype(np.uint32) * top + alpha // 2) // alpha
        samples[:, :, :-1] = np.minimum(straight, top)
    if layout.photometric == WHITE_IS_ZERO:
        samples[:, :, 0] = top - samples[:, :, 0]
    return samples


def _read_plane(data: Data, header: Header, plane: int) -> Pixels:
    """The samples of one plane, from any compression that treats them as plain bytes."""
    layout: Layout = header.layout
    height, width = header.stored_shape
    channels = layout.samples // len(layout.offsets)
    count = layout.block_width * channels
    row_bytes = (count * layout.bits + 7) // 8
    # Tiles are read as strips, one below another.
    rows = layout.offsets.shape[1] * layout.block_height if layout.tiled else height
    raw = _decompress(data, layout, plane, rows, row_bytes)
    if layout.bits == 16:
        samples = raw.view(byte_order(data) + "u2").astype(np.uint16)
    else:
        samples = unpack(raw, layout.bits, count)
    samples = samples.reshape(rows, layout.block_width, channels)
    if layout.compression in LZW_OR_DEFLATE and value(layout.tags, Tag.PREDICTOR, 1) == 2:
        samples = samples.cumsum(axis=1, dtype=samples.dtype)
    across = -(-width // layout.block_width)
    if across > 1:
        tiles = samples.reshape(-1, across, layout.block_height, layout.block_width, channels)
        samples = tiles.swapaxes(1, 2).reshape(-1, across * layout.block_width, channels)
    return samples[:height, :width]


def _decompress(data: Data, layout: Layout, plane: int, rows: int, row_bytes: int) -> Pixels:
    """The bytes of a plane's blocks, as (rows, row_bytes)."""
    offsets, sizes = layout.offsets[plane], layout.sizes[plane]
    if layout.compression == UNCOMPRESSED:
        block_rows = np.diff(np.arange(0, rows, layout.block_height), append=rows)
        if (sizes < block_rows * row_bytes).any():
            raise truncated("tiff")
        sizes = (block_rows * row_bytes).astype(np.uint64)
    # Rows are joined so that a tall stack of tiles stays within OpenCV's limit on height.
    fold = math.gcd(layout.block_height, 16) if layout.tiled else 1

    def read(bits: int) -> Pixels:
        tags: dict[int, ArrayLike] = {
            Tag.WIDTH: row_bytes * fold * 8 // bits,
            Tag.HEIGHT: rows // fold,
            Tag.BITS: bits,
            Tag.COMPRESSION: layout.compression,
            Tag.PHOTOMETRIC: BLACK_IS_ZERO,
            Tag.FILL_ORDER: 2 if value(layout.tags, Tag.FILL_ORDER, 1) == 2 else 1,
            Tag.STRIP_ROWS: layout.block_height // fold,
            Tag.STRIP_OFFSETS: offsets,
            Tag.STRIP_BYTES: sizes,
        }
        return imdecode("tiff", redescribe(data, tags))

    # OpenCV reports a bad strip only at 16 bits, so rows of odd length are tried that way first.
    if row_bytes * fold % 2 == 0:
        return read(16).astype("<u2", copy=False).reshape(-1).view(np.uint8).reshape(rows, -1)
    if row_bytes * fold > 1 and layout.compression != UNCOMPRESSED:
        read(16)
    return read(8).reshape(rows, -1)


def _read_picture(data: Data, header: Header) -> Pixels:
    """Grey or RGB from the JPEG and fax codecs, which must know the true layout."""
    layout: Layout = header.layout
    height, width = header.stored_shape
    tags: dict[int, ArrayLike] = {t: layout.tags[t] for t in _CODEC_TAGS if t in layout.tags}
    tags |= {
        Tag.WIDTH: width,
        Tag.HEIGHT: height,
        Tag.BITS: layout.bits,
        Tag.SAMPLES: layout.samples,
        Tag.COMPRESSION: layout.compression,
        Tag.PHOTOMETRIC: layout.photometric if layout.samples > 1 else BLACK_IS_ZERO,
        Tag.TILE_OFFSETS if layout.tiled else Tag.STRIP_OFFSETS: layout.offsets[0],
        Tag.TILE_BYTES if layout.tiled else Tag.STRIP_BYTES: layout.sizes[0],
        Tag.TILE_HEIGHT if layout.tiled else Tag.STRIP_ROWS: layout.block_height,
    }
    if layout.tiled:
        tags[Tag.TILE_WIDTH] = layout.block_width
    return from_bgr(imdecode("tiff", redescribe(data, tags)))


def _check_jpeg_blocks(data: Data, header: Header) -> None:
    """Refuse the blocks that libtiff would fill in rather than fail on."""
    layout: Layout = header.layout
    tables = layout.tags[Tag.JPEG_TABLES].tobytes()[2:-2] if Tag.JPEG_TABLES in layout.tags else b""
    rows_left = header.stored_shape[0]
    for offset, size in zip(layout.offsets[0].tolist(), layout.sizes[0].tolist(), strict=True):
        block = b"".join((data[offset : offset + 2], tables, data[offset + 2 : offset + size]))
        inner = jpeg.read_header(block)
        height, width = inner.stored_shape
        needed = layout.block_height if layout.tiled else min(layout.block_height, rows_left)
        rows_left -= layout.block_height
        if width != layout.block_width or not needed <= height <= layout.block_height:
            raise damaged("tiff", f"a {width}x{height} JPEG frame does not fit its strip or tile")
        if jpeg.components(block, inner) != layout.samples:
            raise damaged("tiff", "a JPEG frame has the wrong number of channels")
        jpeg.check(block, inner)
