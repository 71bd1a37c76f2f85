"""Files from other projects' test suites decode as Pillow decodes them, or are refused."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from image_files import HAS_GIF, assert_same, check, decode

from recordio import ImageError
from recordio._image import formats

REFUSED = {
    "monkey12.jpg": "12-bit JPEG",
    "10ct_32bit_128.tiff": "floating-point",
    "12bit.cropped.tif": "12-bit TIFF",
    "16bit.s.tif": "signed",
    "hopper.Lab.tif": "Lab",
}
# Pillow rounds CMYK and 5-bit channels differently.
TOLERANCE = {
    "cymk.jpg": 2,
    "four_components.jpg": 2,
    "pil_sample_cmyk.jpg": 2,
    "tiff_strip_cmyk_jpeg.tif": 1,
    "rgb16.bmp": 1,
    "rgb16-565.bmp": 1,
}
# Pillow cannot open this file, which shows the same picture as another.
TWINS = {"rgb32bf.bmp": "rgb24.bmp"}


@pytest.mark.filterwarnings("ignore:Palette images")
def test_every_file_is_right_or_refused(public_data, capfd):
    files = [p for p in (public_data / "formats").rglob("*") if p.suffix in formats.SUFFIXES]
    assert len(files) == 248
    for path in files:
        data = path.read_bytes()
        assert formats.is_image(data), path
        cause = "GIF" if path.suffix == ".gif" and not HAS_GIF else REFUSED.get(path.name)
        if cause:
            with pytest.raises(ImageError, match=cause):
                check(data)
            continue
        check(data)
        with PIL.Image.open(path.with_name(TWINS.get(path.name, path.name))) as opened:
            picture = PIL.ImageOps.exif_transpose(opened)
        if picture.mode in ("P", "L", "I;16", "I;16B") and path.suffix != ".bmp":
            assert np.array_equal(decode(data, "NATIVE"), np.atleast_3d(picture)), path
        if picture.mode.startswith("I;16"):
            expected = np.atleast_3d(picture) >> 8
        else:
            expected = np.asarray(picture.convert("RGB"))
        error = np.abs(decode(data).astype(int) - expected)
        if path.name == "tiff_16bit_RGBa.tiff":
            # Pillow drops to 8 bits before it divides by alpha, which magnifies its error.
            error = error * np.asarray(picture)[:, :, 3:] // 512
        assert error.max() <= TOLERANCE.get(path.name, 0), path
    assert capfd.readouterr().err == ""


def test_one_picture_stored_two_ways(public_data):
    for first, second in [
        ("tiff/tiff_16bit_RGB.tiff", "tiff/tiff_strip_planar_16bit_RGB.tiff"),
        ("bmp/pal8.bmp", "bmp/pal8os2.bmp"),
        ("bmp/pal8.bmp", "bmp/pal8rle.bmp"),
    ]:
        files = [(public_data / "formats" / name).read_bytes() for name in (first, second)]
        assert_same(decode(files[0], "NATIVE"), decode(files[1], "NATIVE"))


def test_half_a_file_is_refused(public_data):
    for path in (public_data / "formats").rglob("*"):
        # The first picture or page of these is whole in the first half.
        if path.suffix in formats.SUFFIXES and path.stem not in ("frame_size", "multipage"):
            data = path.read_bytes()
            for attempt in (check, decode):
                with pytest.raises(ImageError):
                    attempt(data[: len(data) // 2])
