"""Small image files for the tests, from Pillow or built byte by byte."""

import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest

import recordio
from recordio._image import formats

HAS_GIF = cv2.haveImageWriter(".gif")
needs_gif = pytest.mark.skipif(not HAS_GIF, reason="this OpenCV has no GIF codec")


def noise(*shape, dtype=np.uint8, below=None):
    below = below or np.iinfo(dtype).max + 1
    return np.random.default_rng(0).integers(0, below, shape).astype(dtype)


def save(picture, format, **options):
    if isinstance(picture, np.ndarray):
        picture = PIL.Image.fromarray(picture)
    buffer = io.BytesIO()
    picture.save(buffer, format, **options)
    return buffer.getvalue()


def pillow_rgb(data):
    return np.asarray(PIL.Image.open(io.BytesIO(data)).convert("RGB"))


def check(data):
    """What packing does before it stores an image."""
    formats.check(data, formats.read_header(data))


def decode(data, color="RGB"):
    return recordio.Image(data).decode(color)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def tiff(pixels, *, order="<", planar=False, tile=None, tags=(), squeeze=zlib.compress):
    """A deflated TIFF with the predictor, in strips of four rows or in square tiles."""
    height, width, samples = pixels.shape
    block_width, block_height = (tile, tile) if tile else (width, 4)
    if tile:
        pixels = np.pad(pixels, ((0, -height % tile), (0, -width % tile), (0, 0)))
    body, offsets, sizes = b"", [], []
    for plane in np.split(pixels, samples if planar else 1, axis=2):
        for y in range(0, height, block_height):
            for x in range(0, width, block_width):
                block = plane[y : y + block_height, x : x + block_width]
                steps = np.diff(block, axis=1, prepend=block[:, :1] * 0)
                packed = squeeze(steps.astype(f"{order}u{pixels.itemsize}").tobytes())
                offsets.append(8 + len(body))
                sizes.append(len(packed))
                body += packed
    fields = {256: [width], 257: [height], 258: [8 * pixels.itemsize] * samples, 259: [8]}
    fields |= {262: [2 if samples > 2 else 1], 277: [samples], 284: [1 + planar], 317: [2]}
    if tile:
        fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [4], 279: sizes}
    fields.update(tags)
    directory = struct.pack(order + "H", len(fields))
    for tag, values in sorted(fields.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        directory += struct.pack(order + "HHII", tag, 4, len(values), value)
        body += struct.pack(f"{order}{len(values)}I", *values)
    magic = b"II*\0" if order == "<" else b"MM\0*"
    return magic + struct.pack(order + "I", 8 + len(body)) + body + directory + bytes(4)


def bmp(width, height, bits, compression, table, rows):
    """A BMP whose `table` is its palette or its channel masks."""
    start = 54 + len(table)
    head = struct.pack("<2sI4xII", b"BM", start + len(rows), start, 40)
    info = struct.pack("<iiHHII16x", width, height, 1, bits, compression, len(rows))
    return head + info + table + rows


def _samples():
    rgb = noise(24, 35, 3)
    picture = PIL.Image.fromarray(rgb)
    moving = {"save_all": True, "append_images": [PIL.Image.fromarray(255 - rgb)]}
    thumbnail = b"Exif\0\0II*\0\x08\0\0\0" + bytes(6) + save(rgb[:8, :8], "JPEG")
    runs = b"".join(bytes((35, y, 0, 0)) for y in range(24))[:-1] + b"\1"
    files = {
        "jpeg": save(rgb, "JPEG"),
        "jpeg-progressive": save(rgb, "JPEG", progressive=True),
        "jpeg-thumbnail": save(rgb, "JPEG", exif=thumbnail),
        "jpeg-restarts": save(rgb, "JPEG", restart_marker_blocks=1),
        "png": save(rgb, "PNG"),
        "png-palette": save(picture.quantize(13), "PNG"),
        "png-animated": save(rgb, "PNG", **moving),
        "webp": save(rgb, "WEBP"),
        "webp-lossless": save(rgb, "WEBP", lossless=True),
        "webp-animated": save(rgb, "WEBP", lossless=True, **moving),
        "bmp": save(rgb, "BMP"),
        "bmp-palette": save(picture.quantize(13), "BMP"),
        "bmp-runs": bmp(35, 24, 8, 1, noise(1024).tobytes(), runs),
        "tiff": save(rgb, "TIFF"),
        "tiff-tiled": tiff(rgb, tile=16),
        "tiff-lzw": save(rgb, "TIFF", compression="tiff_lzw"),
        "tiff-jpeg": save(rgb, "TIFF", compression="jpeg"),
        "tiff-fax": save(picture.convert("1"), "TIFF", compression="group4"),
        "pnm": save(rgb, "PPM"),
        "pnm-bitmap": save(picture.convert("1"), "PPM"),
        "pnm-plain": b"P3 35 24 255 " + b"".join(b"%d\n" % v for v in rgb.flat),
    }
    if HAS_GIF:
        files |= {"gif": save(rgb, "GIF"), "gif-animated": save(rgb, "GIF", **moving)}
    return files


# One 35x24 file of each coding.
SAMPLES = _samples()
