import numpy as np
import pytest
from cli_runner import fail, succeed
from image_files import noise, save
from shard_files import numbered, write

import recordio

COLORS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def sheet(folder, *options):
    out = folder.with_name("sheet.png")
    succeed("preview", folder, out, "--size", 64, "--overwrite", *options)
    return recordio.Image(out.read_bytes()).decode()


def area(pixels, color):
    return (pixels == color).all(axis=2).sum()


def photos(folder, pictures, classes=("a", "b", "c")):
    images = [recordio.Image(save(picture, "PNG")) for picture in pictures]
    records = [{"encoded": image, "class/label": n % 3} for n, image in enumerate(images)]
    return write(folder, records, classes=classes)


def test_images_keep_colour_and_shape_under_their_labels(tmp_path):
    pictures = [np.full((100, 200, 3), color, np.uint8) for color in COLORS]
    pixels = sheet(photos(tmp_path / "data", pictures))
    assert [area(pixels, color) for color in COLORS] == [64 * 32] * 3
    renamed = sheet(photos(tmp_path / "other", pictures, ["a", "图\0\udcff" + "x" * 999, "c"]))
    _, changed = np.nonzero((pixels != renamed).any(axis=2))
    _, green = np.nonzero((pixels == COLORS[1]).all(axis=2))
    assert green.min() <= changed.min() < changed.max() <= green.max() + 1


def test_augment_fills_the_tiles_and_follows_the_seed(tmp_path):
    flat = photos(tmp_path / "flat", [np.full((100, 200, 3), COLORS[0], np.uint8)] * 5)
    assert area(sheet(flat, "--augment", "--count", 4), COLORS[0]) == 4 * 64 * 64
    folder = photos(tmp_path / "data", [noise(80, 80, 3)] * 3)
    first, again, other = (sheet(folder, "--augment", "--seed", seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (3, 8, 8)])
@pytest.mark.parametrize("scale", [np.uint8(255), np.float32(0.01)])
def test_arrays_are_drawn(tmp_path, shape, scale):
    picture = np.resize(np.eye(8, dtype=np.uint8) * scale, shape)
    assert area(sheet(write(tmp_path / "data", [{"x": picture, "y": 7}])), 255) == 8 * 64


def test_a_plain_oneflow_folder(golden, tmp_path):
    out = tmp_path / "sheet.png"
    assert "12 images" in succeed("preview", golden / "ofrecord", out, "--field", "other_image")
    before = out.read_bytes()
    assert "--overwrite" in fail("preview", golden / "ofrecord", out)
    assert out.read_bytes() == before


def test_what_cannot_be_drawn_is_named(tmp_path):
    folder, out = write(tmp_path / "data", numbered(2)), tmp_path / "sheet.png"
    assert "no field of images" in fail("preview", folder, out)
    assert "field 'text' of record 0" in fail("preview", folder, out, "--field", "text")
    assert "no field 'typo'" in fail("preview", folder, out, "--field", "typo")
    assert ".png" in fail("preview", folder, folder / "index.json", "--overwrite")
    assert "no records" in fail("preview", write(tmp_path / "empty", []), out)
    assert not out.exists()
