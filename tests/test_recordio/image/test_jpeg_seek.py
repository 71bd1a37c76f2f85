import contextlib
import pickle
import struct
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import assert_same, noise, save
from shard_files import read_all, write

import recordio
from recordio._common import native

IS_NATIVE = native.kernels is not None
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


def make_jpeg(width, height, sampling, restart=0, optimize=0, orientation=1, spacing=1, grain=3):
    """A JPEG with a comment long enough to pay for a checkpoint every `spacing` MCUs or closer."""
    coarse = noise(height // grain + 1, width // grain + 1, 3 if sampling else 1)
    options = {
        cv2.IMWRITE_JPEG_QUALITY: 85,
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


@contextlib.contextmanager
def decoded_files():
    """Collects what OpenCV is given. A failed splice falls back, which would hide its faults."""
    files, imdecode = [], cv2.imdecode
    with mock.patch.object(
        cv2, "imdecode", lambda data, flags: files.append(bytes(data)) or imdecode(data, flags)
    ):
        yield files


def spliced_crop(image, *arguments):
    with decoded_files() as files:
        pixels = image.decode(*arguments)
    (file,) = files
    assert (b"Exif" not in file) == IS_NATIVE  # The splice drops metadata.
    return pixels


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


@st.composite
def sizes(draw):
    """Of 64 x 64 pixels or more, below which no table is stored."""
    short = draw(st.integers(1, 36) | st.integers(37, 130))
    long = -(-4096 // short) + draw(st.integers(0, 70))
    return draw(st.permutations([short, long]))


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=["444", "422", "440", "420", "411", "grey"])
@settings(max_examples=40 if IS_NATIVE else 10)
@given(
    size=sizes(),
    restart=st.sampled_from([0, 0, 1, 2, 3, 7, 16, 100]),
    optimize=st.integers(0, 1),
    orientation=st.integers(1, 8),
    spacing=st.integers(1, 5),
    grain=st.sampled_from([1, 3, 40]),
    seed=st.integers(0, 1000),
)
def test_a_crop_equals_a_crop_of_the_full_decode(
    tmp_path_factory, sampling, size, restart, optimize, orientation, spacing, grain, seed
):
    data = make_jpeg(*size, sampling, restart, optimize, orientation, spacing, grain)
    (image,) = packed(tmp_path_factory.mktemp("jpeg"), data)
    rng = np.random.default_rng(seed)
    for crop in random_crops(rng, image.width, image.height, 12):
        for reduce in (1, int(rng.choice([2, 4, 8]))):
            request = str(rng.choice(["RGB", "BGR", "GRAY"])), crop, reduce
            assert_same(spliced_crop(image, *request), expected_crop(data, orientation, *request))


@pytest.mark.skipif(not IS_NATIVE, reason="needs the extension")
def test_only_the_region_is_decoded_also_after_pickling_and_repacking(tmp_path):
    (image,) = packed(tmp_path / "first", make_jpeg(640, 480, 0x221111))
    write(tmp_path / "second", [{"photo": pickle.loads(pickle.dumps(image))}])
    with decoded_files() as files:
        read_all(tmp_path / "second")[0]["photo"].decode(crop=(300, 200, 20, 20))
    (region,) = map(recordio.Image, files)
    assert region.width <= 48 and region.height <= 48


@pytest.mark.parametrize(
    "data",
    [
        save(noise(90, 120, 3), "JPEG", progressive=True),
        save(noise(20, 30, 3), "JPEG"),
        save(noise(90, 120, 3), "PNG"),
    ],
    ids=["progressive", "tiny", "png"],
)
def test_an_image_without_a_table_gives_the_same_pixels(tmp_path, data):
    (image,) = packed(tmp_path, data)
    assert_same(image.decode(crop=(7, 5, 11, 9)), recordio.Image(data).decode()[5:14, 7:18])


@pytest.mark.parametrize("crop", [(-1, 0, 5, 5), (0, 0, 0, 5), (76, 0, 5, 5), (0, 66, 5, 5)])
def test_a_crop_outside_the_image_is_refused(tmp_path, crop):
    (image,) = packed(tmp_path, make_jpeg(80, 70, 0x221111))
    with pytest.raises(ValueError, match="inside the 80x70 image"):
        image.decode(crop=crop)


@pytest.mark.parametrize(("name", "step", "least"), [("photos", 10, 0.8), ("formats", 1, 0.01)])
def test_crops_of_public_jpegs(public_data, tmp_path, name, step, least):
    paths = sorted((public_data / name).rglob("*.[jJ][pP]*[gG]"))[::step]
    with recordio.Writer(tmp_path) as writer:
        for path in paths:
            with contextlib.suppress(recordio.ImageError):  # Some are damaged on purpose.
                writer.write({"photo": recordio.Image(path.read_bytes())})
    images = [record["photo"] for record in read_all(tmp_path)]
    rng, spliced = np.random.default_rng(0), 0
    for image in images:
        full = recordio.Image(bytes(image)).decode()
        for x, y, width, height in random_crops(rng, image.width, image.height, 3):
            with decoded_files() as files:
                pixels = image.decode(crop=(x, y, width, height))
            assert_same(pixels, full[y : y + height, x : x + width])
            spliced += (x, y, height) == (0, 0, 1) and len(files[0]) < len(bytes(image)) / 2
    assert len(images) > len(paths) / 2
    assert not IS_NATIVE or spliced >= least * len(images)
