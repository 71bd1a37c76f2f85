"""Transparent images, HEIC and AVIF, and JPEG files that have a trailer for an end marker."""

import io
import struct
import sys
import tarfile

import cv2
import numpy as np
import PIL.features
import PIL.Image
import PIL.ImageOps
import pytest
from image_files import assert_same, noise, pillow_rgb, save
from pack_inputs import make_tree, pack, picture, records, refusal, skipped
from vision_files import coco_files

import recordio
from loader.dataset import ImageFolder

STROKES = noise(20, 30, below=2)
CLEAR = np.dstack([np.zeros((20, 30, 3), np.uint8), 255 * STROKES])


def in_palette():
    image = PIL.Image.fromarray(STROKES)
    image.putpalette([0, 0, 0, 0, 0, 1])
    return image


TRANSPARENT = {
    "rgba": save(CLEAR, "PNG"),
    "deep": cv2.imencode(".png", CLEAR.astype(np.uint16) * 257)[1].tobytes(),
    "grey-alpha": save(CLEAR[:, :, 2:], "PNG"),
    "palette": save(in_palette(), "PNG", transparency=0),
    "grey-key": save(STROKES, "PNG", transparency=0),
    "color-key": save(np.dstack([STROKES] * 3), "PNG", transparency=(0, 0, 0)),
    "gif": save(in_palette(), "GIF", transparency=0, optimize=False),
    "webp": save(CLEAR, "WEBP", lossless=True),
    "tiff": save(CLEAR, "TIFF"),
}


def packed(root, data, *options, name="a.png"):
    """The summary, and the stored image."""
    make_tree(root / "source", {name: data})
    summary = pack("images", root / "source", root / "out", "--overwrite", *options)
    return summary, records(root / "out")[0]["encoded"]


def as_tar(path, name, data):
    with tarfile.open(path, "w") as archive:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("kind", TRANSPARENT)
def test_transparency_is_announced_or_blended(tmp_path, kind):
    summary, image = packed(tmp_path, TRANSPARENT[kind])
    assert "a.png" in summary and "--background" in summary and bytes(image) == TRANSPARENT[kind]
    assert "--background" in packed(tmp_path, TRANSPARENT[kind], "--raw")[0]
    summary, image = packed(tmp_path, TRANSPARENT[kind], "--background=white")
    assert "--background" not in summary
    assert_same(image.decode() > 1, np.dstack([STROKES == 0] * 3))


@pytest.mark.parametrize("color", ["#ff8000", "255,128,0"])
def test_blending_is_pillows_and_upright(tmp_path, color):
    exif = PIL.Image.Exif()
    exif[274] = 6
    data = save(noise(20, 30, 4), "PNG", exif=exif)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    expected = PIL.Image.alpha_composite(PIL.Image.new("RGBA", (20, 30), "#ff8000"), upright)
    image = packed(tmp_path, data, "--background", color)[1]
    assert_same(image.decode(), np.asarray(expected)[:, :, :3])


def test_an_opaque_image_is_left_alone(tmp_path):
    data = save(CLEAR | np.uint8([0, 0, 0, 255]), "PNG")
    assert "transparent pixels" not in packed(tmp_path, data)[0]
    assert bytes(packed(tmp_path, data, "--background=white")[1]) == data
    assert "no colour" in refusal("images", tmp_path, tmp_path / "x", "--background=256,0,0")


@pytest.mark.parametrize("kind", ["coco", "webdataset"])
def test_other_inputs_take_a_background_too(tmp_path, kind):
    if kind == "coco":
        source, field = coco_files(tmp_path, {}, {1: []}), "encoded"
        (source[1] / "1.jpg").write_bytes(TRANSPARENT["rgba"])
    else:
        source, field = [as_tar(tmp_path / "a.tar", "1.png", TRANSPARENT["rgba"])], "png"
    assert "--background" in pack(kind, *source, tmp_path / "plain")
    pack(kind, *source, tmp_path / "out", "--background=white")
    assert_same(records(tmp_path / "out")[0][field].decode("GRAY")[:, :, 0], 255 - 255 * STROKES)


@pytest.fixture(params=["avif", "heic"])
def heif(request):
    """A function that saves pixels in the format, nearly without loss."""
    if request.param == "avif" and "avif" not in PIL.features.get_supported_modules():
        pytest.skip("this Pillow has no AVIF")

    def encode(pixels, orientation=1):
        exif, buffer = PIL.Image.Exif(), io.BytesIO()
        exif[274] = orientation
        if request.param == "avif":
            return save(pixels, "AVIF", quality=100, subsampling="4:4:4", exif=exif, speed=10)
        file = pytest.importorskip("pillow_heif").from_pillow(PIL.Image.fromarray(pixels))
        file.save(buffer, quality=-1, chroma=444, exif=exif.tobytes())
        return buffer.getvalue()

    return encode


def is_close(found, expected):
    return found.shape == expected.shape and np.abs(found.astype(int) - expected).max() <= 4


@pytest.mark.parametrize("orientation", [1, 2, 5, 6])
def test_heif_becomes_an_upright_png(tmp_path, heif, orientation):
    pixels = noise(20, 30, 3)
    upright = {1: pixels, 2: pixels[:, ::-1], 5: pixels.swapaxes(0, 1), 6: np.rot90(pixels, -1)}
    summary, image = packed(tmp_path, heif(pixels, orientation), name="cat/no-suffix")
    assert "stored as PNG" in summary and image.format == "png"
    assert is_close(image.decode(), upright[orientation])
    assert_same(ImageFolder(tmp_path / "source")[0][0], image.decode())


def test_heif_goes_with_the_other_options_and_inputs(tmp_path, heif):
    data = heif(CLEAR)
    summary, image = packed(tmp_path, data)
    assert "--background" in summary and is_close(image.decode("NATIVE"), CLEAR)
    image = packed(tmp_path, data, "--background=white")[1]
    assert is_close(image.decode("GRAY")[:, :, 0], 255 - 255 * STROKES)
    assert packed(tmp_path, data, "--max-side=10")[1].format == "jpeg"
    archive = as_tar(tmp_path / "a.tar", "1.avif", data)
    assert "stored as PNG" in pack("webdataset", archive, tmp_path / "tar")
    assert is_close(records(tmp_path / "tar")[0]["avif"].decode("NATIVE"), CLEAR)


@pytest.mark.parametrize("channels", [1, 3])
def test_ten_bits_keep_their_brightness(tmp_path, channels):
    pillow_heif, heic = pytest.importorskip("pillow_heif"), io.BytesIO()
    pixels = np.full((64, 64, channels), 800, np.uint16)
    mode = "I;16" if channels == 1 else "RGB;16"
    pillow_heif.encode(mode, (64, 64), (pixels << 6).tobytes(), heic)
    avif = cv2.imencode(".avif", pixels, [cv2.IMWRITE_AVIF_DEPTH, 10])[1].tobytes()
    for data in (heic.getvalue(), avif):
        assert is_close(packed(tmp_path, data)[1].decode(), np.full((64, 64, 3), 200))


def test_a_bad_heif_is_a_bad_sample(tmp_path, heif, monkeypatch):
    data = heif(noise(20, 30, 3))
    make_tree(tmp_path / "source", {"a.heic": data, "b.heic": data[:-200], "c.heic": data[:60]})
    pack("images", tmp_path / "source", tmp_path / "out", "--on-error=skip")
    assert ["damaged" in cause for cause in skipped(tmp_path / "out").values()] == [True, True]
    monkeypatch.setattr(recordio.limits, "image_pixels", 599)
    assert "above the limit" in refusal(
        "images", tmp_path / "source", tmp_path / "x", "--no-shuffle"
    )


def test_a_missing_decoder_is_never_skipped(tmp_path, heif, monkeypatch):
    make_tree(tmp_path / "source", {"a.jpg": picture("a"), "b.heic": heif(CLEAR)})
    for module in ("pillow_heif", "PIL.features"):
        monkeypatch.setitem(sys.modules, module, None)
    message = refusal("images", tmp_path / "source", tmp_path / "out", "--on-error=skip")
    assert 'pip install ".[heic]"' in message


PHOTO = save(noise(96, 128, 3), "JPEG", quality=95)
ENTRY = struct.pack("<HHI", 0, 0xA01, 14) + b"Image_UTC_Data1612345678901"
DIRECTORY = b"SEFH" + struct.pack("<IIHHII", 106, 1, 0, 0xA01, len(ENTRY), len(ENTRY))
TRAILERS = {
    "samsung": ENTRY + DIRECTORY + struct.pack("<I", len(DIRECTORY)) + b"SEFT",
    "video": b"\0\0\0\x18ftypmp42" + noise(5000).tobytes(),
    "picture": picture("second"),
}


@pytest.mark.parametrize("trailer", [*TRAILERS, "unknown"])
@pytest.mark.parametrize("restarts", [0, 1])
def test_a_trailer_may_stand_for_the_end_marker(tmp_path, trailer, restarts):
    whole = save(noise(96, 128, 3), "JPEG", quality=95, restart_marker_rows=restarts)
    data = whole[:-2] + TRAILERS.get(trailer, b"Taken with a phone of another make")
    image, expected = packed(tmp_path, data, name="a.jpg")[1], pillow_rgb(whole)
    assert bytes(image) == data
    for each in (image, recordio.Image(data)):
        assert_same(each.decode(), expected)
        assert_same(each.decode(crop=(100, 70, 28, 26)), expected[70:, 100:])
        assert_same(each.decode(reduce=2), recordio.Image(whole).decode(reduce=2))


def test_a_comment_may_follow_a_scan_of_zeros(tmp_path):
    flat = save(np.zeros((256, 256), np.uint8), "JPEG", optimize=True)
    assert bytes(16) in flat[-100:]
    image = packed(tmp_path, flat[:-2] + b"\xff\xfe\0\4hi\xff\xd9")[1]
    assert_same(image.decode(), pillow_rgb(flat))


@pytest.mark.parametrize("trailer", [*TRAILERS, "zeros"])
def test_a_trailer_does_not_hide_a_cut(tmp_path, trailer):
    cuts = (*range(3, 40), *range(40, 400, 17), 5000)
    files = {f"{lost}.jpg": PHOTO[:-lost] + TRAILERS.get(trailer, bytes(lost)) for lost in cuts}
    make_tree(tmp_path / "source", {"whole.jpg": PHOTO, **files})
    pack("images", tmp_path / "source", tmp_path / "out", "--on-error=skip")
    assert [record["filename"] for record in records(tmp_path / "out")] == ["whole.jpg"]
