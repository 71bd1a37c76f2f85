"""Images that cannot be decoded faithfully are refused, with the cause."""

import random
import struct
import zlib

import numpy as np
import pytest
from image_files import SAMPLES, check, decode, needs_gif, noise, png_chunk, save, tiff

import recordio
from recordio import ImageError


def assert_refused(data, cause):
    for attempt in (check, decode):
        with pytest.raises(ImageError, match=cause):
            attempt(data)


def patched(data, offset, format, *values):
    data = bytearray(data)
    struct.pack_into(format, data, offset, *values)
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image.*<html>"),
        (b"BMW sales by year, 2020", "not an image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif", "AVIF"),
        (b"\xff\x0a\xfa\x7f", "JPEG XL"),
        (b"\0\0\0\x0cjP  \r\n\x87\n", "JPEG 2000"),
        (b"P5 0 4 255\n", "size is 0x4"),
        (b"\xff\xd8\xff\xc1\0\x0b\x0c\0\1\0\1\1", "12-bit JPEG"),
        (b"\xff\xd8\xff\xc3\0\x0b\x08\0\1\0\1\1", "lossless"),
        (save(np.zeros((2, 2), np.float32), "TIFF"), "floating-point"),
        (tiff(noise(2, 2, 1), tags={339: [2]}), "signed"),
        (tiff(noise(2, 2, 1), tags={259: [50000]}), "Zstandard"),
        (tiff(noise(2, 2, 3), tags={262: [8]}), "Lab"),
        (tiff(noise(2, 2, 5)), "5 channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(data, cause):
    with pytest.raises(ImageError, match=cause):
        recordio.Image(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_truncation_is_refused_quietly(name, capfd):
    data = SAMPLES[name]
    for length in {*range(18, len(data), 7), *range(len(data) - 20, len(data))}:
        assert_refused(data[:length], "truncated")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["jpeg", "jpeg-thumbnail", "jpeg-restarts", "jpeg-progressive"])
def test_an_end_marker_does_not_hide_a_cut_jpeg(name):
    data = SAMPLES[name]
    last_scan = data.rindex(b"\xff\xda")
    stop = last_scan if name == "jpeg-progressive" else len(data) - 40
    for length in range(stop - 300, stop, 5):
        assert_refused(data[:length] + b"\xff\xd9", "truncated|damaged")


def test_short_pixel_data_in_a_whole_container():
    png = SAMPLES["png"]
    rows = png_chunk(b"IDAT", zlib.compress(bytes(20 * (1 + 35 * 3))))
    assert_refused(png[:33] + rows + png[-12:], "damaged")
    for width in (8, 9):
        cut = tiff(noise(8, width, 3), squeeze=lambda raw: zlib.compress(raw)[:50])
        assert_refused(cut, "damaged")
    for name in ("webp", "webp-lossless"):
        cut = patched(SAMPLES[name][:300], 4, "<I8sI", 292, SAMPLES[name][8:16], 280)
        assert_refused(cut, "damaged")
    assert_refused(patched(SAMPLES["bmp-runs"], 34, "<I", 0)[:-30], "damaged")


@needs_gif
def test_a_gif_with_too_few_pixels():
    data = SAMPLES["gif"]
    taller = patched(patched(data, 8, "<H", 30), data.index(b",\0\0\0\0\x23\0") + 7, "<H", 30)
    assert_refused(taller, "damaged")


def test_a_flipped_bit_in_a_png():
    data = SAMPLES["png"]
    assert_refused(patched(data, 500, "B", data[500] ^ 1), "damaged")
    with pytest.raises(ImageError, match="offset 33 fails its checksum"):
        check(patched(data, 500, "B", data[500] ^ 1))


@pytest.mark.parametrize("name", SAMPLES)
def test_the_pixel_limit_is_adjustable(name, monkeypatch):
    monkeypatch.setattr(recordio.limits, "image_pixels", 35 * 24 - 1)
    with pytest.raises(ImageError, match="35x24 pixels.*limits.image_pixels"):
        recordio.Image(SAMPLES[name])
    monkeypatch.setattr(recordio.limits, "image_pixels", 48 * 32 if "tiled" in name else 35 * 24)
    check(SAMPLES[name])


def test_a_huge_claim_is_refused_from_the_header():
    side, jpeg = 60_000, SAMPLES["jpeg"]
    for data in (
        patched(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH", side, side),
        patched(SAMPLES["png"], 16, ">II", side, side),
        patched(SAMPLES["webp-animated"], 24, "<HxH", side - 1, side - 1),
        patched(SAMPLES["bmp"], 18, "<ii", side, -side),
        struct.pack("<6sHH3x", b"GIF89a", side, side),
        tiff(noise(2, 2, 1), tags={256: [side], 257: [side]}),
        b"P6\n60000 60000\n255\n",
    ):
        with pytest.raises(ImageError, match="60000x60000 pixels"):
            recordio.Image(data)


def test_an_inner_frame_may_not_exceed_its_container():
    gif = save(noise(24, 35), "GIF")
    webp, png, strips = (SAMPLES[n] for n in ("webp-animated", "png-animated", "tiff-jpeg"))
    for data in (
        patched(gif, gif.index(b",\0\0\0\0\x23\0") + 5, "<HH", 60_000, 60_000),
        patched(webp, webp.index(b"ANMF") + 14, "<HxH", 60_000, 60_000),
        patched(webp, webp.index(b"VP8L") + 9, "<I", (1 << 28) - 1),
        patched(png, png.index(b"fcTL") + 8, ">II", 60_000, 60_000),
        tiff(noise(2, 2, 1), tile=16, tags={322: [16_000], 323: [16_000]}),
        patched(strips, strips.index(b"\xff\xc0") + 5, ">HH", 9_000, 9_000),
    ):
        assert_refused(data, "exceeds the picture|does not fit")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_file_is_refused_or_decodes(name, monkeypatch):
    monkeypatch.setattr(recordio.limits, "image_pixels", 1 << 18)
    rng = random.Random(name)
    refused = 0
    for _ in range(300):
        data = bytearray(SAMPLES[name])
        for _ in range(rng.randint(1, 3)):
            # Headers and directories lie at the two ends.
            position = rng.choice([rng.randrange(-160, 160), rng.randrange(len(data))]) % len(data)
            data[position] = rng.choice([0, 1, 255, rng.randrange(256)])
        try:
            check(bytes(data))
        except ImageError:
            refused += 1
            continue
        image = recordio.Image(data)
        assert image.decode().shape == (image.height, image.width, 3)
        assert image.decode("NATIVE").shape[:2] == (image.height, image.width)
    assert refused


@pytest.mark.parametrize("name", ["jpeg", "jpeg-progressive"])
def test_a_cut_jpeg_is_called_truncated_not_damaged(name):
    data = SAMPLES[name]
    for length in range(data.index(b"\xff\xda"), len(data), 11):
        assert_refused(data[:length], "image is truncated")


def test_a_flipped_bit_that_makes_a_marker_does_not_end_a_jpeg():
    data = save(noise(6, 10, 3), "JPEG")
    with pytest.raises(ImageError, match="truncated"):
        check(data[:-5] + b"\xff\x73" + data[-3:])
