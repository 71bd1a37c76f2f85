"""JPEGs of every kind that has a seek table, and what OpenCV makes of them."""

import struct

import cv2
import numpy as np
from image_files import noise
from shard_files import read_all, write

import recordio

SAMPLINGS = [0x111111, 0x211111, 0x121111, 0x221111, 0x411111, None]  # None is grey.
UPRIGHT = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90,
}
REDUCED = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}


def make_jpeg(
    width, height, sampling, restart=0, optimize=0, orientation=1, spacing=1, grain=3, quality=85
):
    """A JPEG with a comment long enough to pay for a checkpoint every `spacing` MCUs or closer."""
    coarse = noise(height // grain + 1, width // grain + 1, 3 if sampling else 1)
    options = {
        cv2.IMWRITE_JPEG_QUALITY: quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: sampling or 0x111111,
        cv2.IMWRITE_JPEG_RST_INTERVAL: restart,
        cv2.IMWRITE_JPEG_OPTIMIZE: optimize,
    }
    flags = [number for option in options.items() for number in option]
    data = cv2.imencode(".jpg", cv2.resize(coarse, (width, height)), flags)[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, orientation, 0)
    across, down = (8 * (sampling >> 20), 8 * (sampling >> 16 & 15)) if sampling else (8, 8)
    checkpoints = -(-width // (across * spacing)) * -(-height // down) + 2
    padding = max(0, checkpoints * (260 if sampling else 156) - len(data))
    segments = [(0xFFE1, exif)] + [(0xFFFE, bytes(1000))] * -(-padding // 1000)
    added = b"".join(struct.pack(">HH", marker, len(body) + 2) + body for marker, body in segments)
    return data[:2] + added + data[2:]


def packed(folder, *files):
    write(folder, [{"photo": recordio.Image(data)} for data in files])
    return [record["photo"] for record in read_all(folder)]


def expected_crop(data, orientation, color, crop, reduce):
    """Each pixel of OpenCV's full decode that the crop touches."""
    buffer = np.frombuffer(data, np.uint8)
    height, width = cv2.imdecode(buffer, cv2.IMREAD_UNCHANGED).shape[:2]
    places = UPRIGHT[orientation](np.dstack(np.mgrid[:height, :width]))
    x, y, across, down = crop
    places = places[y : y + down, x : x + across].reshape(-1, 2) // reduce
    (top, left), (bottom, right) = places.min(0), places.max(0)
    pixels = cv2.imdecode(buffer, REDUCED[reduce] | cv2.IMREAD_IGNORE_ORIENTATION)
    if color == "GRAY":
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)[:, :, None]
    pixels = UPRIGHT[orientation](pixels[top : bottom + 1, left : right + 1])
    return pixels[:, :, ::-1] if color == "RGB" else pixels


def random_crops(rng, width, height, count):
    yield 0, 0, width, height
    for x, y in [(0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)]:
        yield x, y, 1, 1
    for _ in range(count):
        x, y = int(rng.integers(width)), int(rng.integers(height))
        most = rng.choice([3, 20, 10_000])
        across, down = rng.integers(1, np.minimum([width - x, height - y], most) + 1).tolist()
        yield x, y, across, down


def with_bytes(image, data):
    """The packed image, with its seek table, as if its file had changed to `data`."""
    make, (_, *rest) = image.__reduce__()
    return make(data, *rest)


def with_bad_end(image):
    """The packed image with damage in its last row, which only a decode of that row meets."""
    data = bytes(image)
    return with_bytes(image, data[:-14] + b"\xff\x00" * 6 + data[-2:])
