"""How the pixels of a TIFF page are laid out, and which layouts are refused."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio._common import limits

from .base import Data, Header, damaged, make_header, too_large, truncated, unsupported
from .orientation import xmp_orientation
from .tiff_tags import Tag, Tags, read_tags

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 1, 2, 3, 5, 6
UNCOMPRESSED, JPEG = 1, 7
FAX = (2, 3, 4)
LZW_OR_DEFLATE = (5, 8, 32946)
_PACKBITS = 32773

_SAMPLES = {
    WHITE_IS_ZERO: (1, 2),
    BLACK_IS_ZERO: (1, 2),
    RGB: (3, 4),
    PALETTE: (1,),
    CMYK: (4,),
    YCBCR: (3,),
}
_OTHER_COLORS = {8: "Lab", 9: "Lab", 10: "Lab", 32803: "camera raw", 34892: "camera raw"}
_OTHER_CODECS = {6: "old-style JPEG", 34925: "LZMA", 50000: "Zstandard", 50001: "WebP"}
_AS_ARRAY = "store its values as a NumPy array"
# Writers use one tile size for every picture, so a tile may exceed a small one, within reason.
_USUAL_TILE_PIXELS = 1 << 24


class Layout(NamedTuple):
    """A block is a strip or a tile. `offsets` and `sizes` have a row of blocks per plane."""

    tags: Tags
    bits: int
    samples: int
    photometric: int
    compression: int
    tiled: bool
    block_width: int
    block_height: int
    offsets: NDArray[np.uint64]
    sizes: NDArray[np.uint64]


def value(tags: Tags, tag: Tag, default: int | None = None) -> int:
    if tag in tags:
        return int(tags[tag][0])
    if default is None:
        raise damaged("tiff", f"it lacks the {tag.name.lower()} tag")
    return default


def read_header(data: Data) -> Header:
    tags = read_tags(data)
    width, height = value(tags, Tag.WIDTH), value(tags, Tag.HEIGHT)
    orientation = value(tags, Tag.ORIENTATION, 0)
    if not 1 <= orientation <= 8:
        orientation = xmp_orientation(tags[Tag.XMP].tobytes()) if Tag.XMP in tags else 0
    header = make_header("tiff", width, height, orientation or 1, None)
    bits, samples, photometric, compression = _read_coding(tags)

    tiled = Tag.TILE_WIDTH in tags
    if tiled:
        block_width, block_height = value(tags, Tag.TILE_WIDTH), value(tags, Tag.TILE_HEIGHT)
    else:
        block_width, block_height = width, min(value(tags, Tag.STRIP_ROWS, 0) or height, height)
    if not 0 < block_width * block_height <= max(4 * width * height, _USUAL_TILE_PIXELS):
        raise damaged(
            "tiff", f"a {block_width}x{block_height} tile is empty or exceeds the picture"
        )
    across, down = -(-width // block_width), -(-height // block_height)
    if tiled and across * block_width * down * block_height > limits.image_pixels:
        raise too_large("tiff", across * block_width, down * block_height)

    planes = samples if value(tags, Tag.PLANAR, 1) == 2 else 1
    if planes > 1 and compression == JPEG:
        raise unsupported("planar TIFF with JPEG compression")
    offsets = tags.get(Tag.TILE_OFFSETS, tags.get(Tag.STRIP_OFFSETS))
    sizes = tags.get(Tag.TILE_BYTES, tags.get(Tag.STRIP_BYTES))
    if offsets is None or sizes is None or {len(offsets), len(sizes)} != {planes * across * down}:
        raise damaged("tiff", "its strips or tiles do not cover the picture")
    starts, lengths = (array.astype(np.uint64).reshape(planes, -1) for array in (offsets, sizes))
    if starts.max() > len(data) or (lengths > len(data) - starts).any():
        raise truncated("tiff")
    coding = bits, samples, photometric, compression
    return header._replace(
        layout=Layout(tags, *coding, tiled, block_width, block_height, starts, lengths)
    )


def _read_coding(tags: Tags) -> tuple[int, int, int, int]:
    bits, samples = value(tags, Tag.BITS, 1), value(tags, Tag.SAMPLES, 1)
    compression = value(tags, Tag.COMPRESSION, UNCOMPRESSED)
    if (number := value(tags, Tag.SAMPLE_FORMAT, 1)) not in (1, 4):
        kind = {2: "signed", 3: "floating-point"}.get(number, "complex")
        raise unsupported(f"TIFF with {kind} samples", _AS_ARRAY)
    if bits not in (1, 2, 4, 8, 16):
        raise unsupported(f"{bits}-bit TIFF", _AS_ARRAY)
    if Tag.BITS in tags and (tags[Tag.BITS] != bits).any():
        raise unsupported("TIFF with channels of unequal depth")

    photometric = value(tags, Tag.PHOTOMETRIC)
    if photometric not in _SAMPLES:
        raise unsupported(f"TIFF in colour space {_OTHER_COLORS.get(photometric, photometric)}")
    if samples not in _SAMPLES[photometric] or value(tags, Tag.INK_SET, 1) != 1:
        raise unsupported(f"TIFF with these {samples} channels", _AS_ARRAY)
    if photometric == YCBCR and compression != JPEG:
        raise unsupported("YCbCr TIFF without JPEG compression")
    if photometric == PALETTE and len(tags.get(Tag.PALETTE, ())) != 3 << bits:
        raise damaged("tiff", "its palette is missing or of the wrong size")

    if compression in FAX:
        fits = bits == samples == 1
    elif compression == JPEG:
        fits = bits == 8 and (samples in (1, 3) or photometric == CMYK)
    elif compression in LZW_OR_DEFLATE:
        fits = value(tags, Tag.PREDICTOR, 1) in ((1, 2) if bits >= 8 else (1,))
    elif compression in (UNCOMPRESSED, _PACKBITS):
        fits = True
    else:
        raise unsupported(f"TIFF with compression {_OTHER_CODECS.get(compression, compression)}")
    if not fits:
        raise unsupported(f"TIFF with compression {compression} on these {bits}-bit samples")
    return bits, samples, photometric, compression
