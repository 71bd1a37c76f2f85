import contextlib
import pickle
import subprocess
import sys
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import assert_same, noise, save
from jpeg_files import (
    SAMPLINGS,
    expected_crop,
    make_jpeg,
    packed,
    random_crops,
    with_bad_end,
    with_bytes,
)
from shard_files import read_all, write

import recordio
from recordio._common import native

IS_NATIVE = native.kernels is not None
needs_extension = pytest.mark.skipif(not IS_NATIVE, reason="needs the extension")


def decoded(image, *arguments):
    """The pixels, and whether our decoder made them. Its faults must not hide behind OpenCV."""
    with mock.patch.object(cv2, "imdecode", wraps=cv2.imdecode) as opencv:
        pixels = image.decode(*arguments)
    half = bytes(image)[: len(image.data) // 2]  # OpenCV also gets a probe, and another ending.
    return pixels, not any(bytes(call.args[0]).startswith(half) for call in opencv.call_args_list)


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
    quality=st.integers(1, 100) | st.sampled_from([1, 100]),
    seed=st.integers(0, 1000),
)
def test_a_crop_equals_a_crop_of_the_full_decode(
    tmp_path_factory, sampling, size, restart, optimize, orientation, spacing, grain, quality, seed
):
    data = make_jpeg(*size, sampling, restart, optimize, orientation, spacing, grain, quality)
    (image,) = packed(tmp_path_factory.mktemp("jpeg"), data)
    rng = np.random.default_rng(seed)
    for crop in random_crops(rng, image.width, image.height, 12):
        for reduce in (1, int(rng.choice([2, 4, 8]))):
            request = str(rng.choice(["RGB", "BGR", "GRAY"])), crop, reduce
            pixels, is_ours = decoded(image, *request)
            assert_same(pixels, expected_crop(data, orientation, *request))
            assert is_ours == IS_NATIVE


def test_spare_bytes_before_a_restart_marker_change_nothing(tmp_path):
    data = make_jpeg(90, 70, 0x221111, restart=4)
    (image,) = packed(tmp_path, data.replace(b"\xff\xd2", b"\0\0\xff\xd2"))
    assert_same(image.decode(), recordio.Image(data).decode())


@pytest.mark.parametrize("size", [(9001, 20), (20, 9001)])
@pytest.mark.parametrize("restart", [0, 500])
def test_a_long_strip_decodes(tmp_path, size, restart):
    data = make_jpeg(*size, 0x211111, restart, grain=1, quality=100)
    pixels, is_ours = decoded(packed(tmp_path, data)[0])
    assert_same(pixels, expected_crop(data, 1, "RGB", (0, 0, *size), 1))
    assert is_ours == IS_NATIVE


@needs_extension
def test_only_the_region_is_decoded_also_after_pickling_and_repacking(tmp_path):
    (image,) = packed(tmp_path / "first", make_jpeg(640, 480, 0x221111))
    write(tmp_path / "second", [{"photo": pickle.loads(pickle.dumps(with_bad_end(image)))}])
    damaged = read_all(tmp_path / "second")[0]["photo"]
    assert_same(damaged.decode(crop=(0, 0, 640, 400)), image.decode()[:400])
    assert_same(damaged.decode(crop=(0, 0, 500, 480)), image.decode()[:, :500])
    with pytest.raises(recordio.ImageError, match="does not agree with its seek table"):
        damaged.decode()


@needs_extension
def test_a_changed_file_gives_an_error_or_its_own_pixels(tmp_path):
    data = make_jpeg(90, 70, 0x221111)
    (image,) = packed(tmp_path, data)
    rng, refused = np.random.default_rng(0), 0
    for at in rng.integers(data.index(b"\xff\xdb"), len(data), 600).tolist():
        changed = data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        try:
            pixels = with_bytes(image, changed).decode("BGR")
        except recordio.ImageError:
            refused += 1
        else:
            assert_same(pixels, cv2.imdecode(np.frombuffer(changed, np.uint8), cv2.IMREAD_COLOR))
    assert 100 < refused < 500


@needs_extension
def test_the_table_of_another_image_is_refused(tmp_path):
    first, second = packed(tmp_path, *(make_jpeg(90, 70, 0x221111, grain=n) for n in (2, 3)))
    with pytest.raises(recordio.ImageError, match="does not agree with its seek table"):
        with_bytes(first, bytes(second)).decode(crop=(40, 40, 8, 8))


@needs_extension
def test_an_opencv_with_other_pixels_does_all_the_decoding(tmp_path):
    packed(tmp_path, make_jpeg(90, 70, 0x221111))
    program = f"""
import cv2, recordio
imdecode, cv2.imdecode = cv2.imdecode, lambda data, flags: imdecode(data, flags) ^ 1
image = recordio.Reader({str(tmp_path)!r})[0]["photo"]
assert (image.decode() == recordio.Image(bytes(image)).decode()).all()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0 and "it does all decoding" in run.stderr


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
    rng, ours = np.random.default_rng(0), 0
    for image in images:
        unpacked = recordio.Image(bytes(image))
        full = unpacked.decode()
        for x, y, width, height in random_crops(rng, image.width, image.height, 3):
            pixels, is_ours = decoded(image, "RGB", (x, y, width, height))
            assert_same(pixels, full[y : y + height, x : x + width])
        for reduce in (2, 4, 8):
            assert_same(image.decode(reduce=reduce), unpacked.decode(reduce=reduce))
        ours += is_ours
    assert len(images) > len(paths) / 2
    assert not IS_NATIVE or ours >= least * len(images)
