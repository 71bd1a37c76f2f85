"""Images decode to the right pixels, upright, in every colour mode."""

import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from image_files import (
    SAMPLES,
    assert_same,
    bmp,
    check,
    decode,
    needs_gif,
    noise,
    pillow_rgb,
    png_chunk,
    save,
    tiff,
)

import recordio
from recordio._image import formats

GIF = pytest.param("GIF", marks=needs_gif)
XMP = b'<rdf:Description tiff:Orientation="6"/>'


def exif(orientation):
    tags = PIL.Image.Exif()
    tags[274] = orientation
    return tags.tobytes()


@pytest.mark.parametrize("name", SAMPLES)
def test_each_coding_agrees_with_pillow_and_prints_nothing(name, capfd):
    data = SAMPLES[name]
    rgb = pillow_rgb(data)
    check(data)
    image = recordio.Image(data)
    assert (image.format, image.width, image.height) == (name.split("-")[0], 35, 24)
    assert_same(image.decode(), rgb)
    assert_same(image.decode("BGR"), rgb[:, :, ::-1])
    assert_same(image.decode("GRAY"), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[:, :, None])
    view = memoryview(b"." + data)[1:]
    check(view)
    assert_same(formats.decode(view, formats.read_header(view), "RGB"), rgb)
    assert formats.is_image(view) == (name != "pnm-plain")
    assert capfd.readouterr().err == ""


def test_oneflow_decodes_alike(golden):
    expected = np.load(golden / "expected.npz")
    folder = golden / "ofrecord"
    parts = b"".join((folder / name).read_bytes() for name in ("part-00000", "part-00001"))
    files = []
    for rest in parts.split(b"\x0a\x0bother_image")[1:]:
        # The value lies under three tags, each followed by a varint length.
        stream = io.BytesIO(rest)
        for _ in range(3):
            stream.read(1)
            digits = [stream.read(1)[0]]
            while digits[-1] > 127:
                digits.append(stream.read(1)[0])
        files.append(stream.read(sum((d & 127) << 7 * i for i, d in enumerate(digits))))
    assert len(files) == 12
    for number, data in enumerate(files):
        assert_same(decode(data, "RGB"), expected[f"other_rgb_{number:02}"])
        assert_same(decode(data, "BGR"), expected[f"other_bgr_{number:02}"])
        # OneFlow takes each codec's own grey: libpng rounds down, and a JPEG's luma is unclipped.
        error = decode(data, "GRAY").astype(int) - expected[f"other_gray_{number:02}"]
        assert np.abs(error).max() <= (6 if number >= 8 else 1)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("shape", [(6, 10, 3), (6, 10)])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientation_is_applied_once(format, shape, orientation):
    stored = PIL.Image.fromarray(pillow_rgb(save(noise(*shape), format)))
    stored.getexif()[274] = orientation
    upright = np.asarray(PIL.ImageOps.exif_transpose(stored))
    image = recordio.Image(save(noise(*shape), format, exif=exif(orientation)))
    assert (image.height, image.width) == upright.shape[:2]
    assert_same(image.decode(), upright)
    assert_same(image.decode("GRAY"), cv2.cvtColor(upright, cv2.COLOR_RGB2GRAY)[:, :, None])


def with_segment(data, body):
    return data[:2] + struct.pack(">HH", 0xFFE1, len(body) + 2) + body + data[2:]


def with_chunk(data, name, body):
    return data[:-12] + png_chunk(name, body) + data[-12:]


def test_orientation_is_found_wherever_it_is_kept():
    rgb = noise(6, 10, 3)
    jpeg, png = save(rgb, "JPEG"), save(rgb, "PNG")
    profile = b"\nexif\n 32\n" + exif(6).hex().encode()
    pairs = [
        (jpeg, with_segment(jpeg, b"http://ns.adobe.com/xap/1.0/\0" + XMP)),
        (png, with_chunk(png, b"eXIf", exif(6)[6:])),
        (png, with_chunk(png, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP)),
        (png, with_chunk(png, b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP))),
        (png, with_chunk(png, b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile))),
        (save(rgb, "WEBP"), save(rgb, "WEBP", xmp=XMP)),
        (png, save(rgb, "TIFF", tiffinfo={700: XMP})),
    ]
    for plain, tagged in pairs:
        assert_same(decode(tagged), np.rot90(decode(plain), -1))


def test_exif_outranks_xmp_and_bad_exif_is_ignored():
    jpeg = SAMPLES["jpeg"]
    both = with_segment(with_segment(jpeg, exif(1)), b"http://ns.adobe.com/xap/1.0/\0" + XMP)
    for data in (both, with_segment(jpeg, exif(6)[:18]), with_segment(jpeg, exif(9))):
        assert_same(decode(data), decode(jpeg))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_grey_is_scaled_or_kept(format):
    grey = noise(7, 9, 1, dtype=np.uint16)
    data = cv2.imencode({"PNG": ".png", "TIFF": ".tif", "PPM": ".pgm"}[format], grey)[1].tobytes()
    assert_same(decode(data, "NATIVE"), grey)
    assert_same(decode(data), (grey >> 8).astype(np.uint8).repeat(3, axis=2))


@pytest.mark.parametrize("classes", [2, 4, 13, 200])
@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", GIF])
def test_a_palette_mask_gives_indices(format, classes):
    indices, palette = noise(19, 21, below=classes), noise(classes, 3)
    mask = PIL.Image.fromarray(indices)
    mask.putpalette(palette.tobytes())
    data = save(mask, format, transparency=1, optimize=False)
    assert_same(decode(data, "NATIVE"), indices[:, :, None])
    assert_same(decode(data), palette[indices])


@pytest.mark.parametrize(
    ("format", "channels"), [("PNG", 2), ("PNG", 4), ("TIFF", 2), ("TIFF", 4), ("WEBP", 4)]
)
def test_alpha_is_dropped_or_kept_but_never_blended(format, channels):
    pixels = noise(7, 9, channels) | 1
    data = save(pixels, format, lossless=True)
    assert_same(decode(data, "NATIVE"), pixels)
    assert_same(decode(data), np.broadcast_to(pixels[:, :, :-1], (7, 9, 3)))


@pytest.mark.parametrize("tile", [None, 16])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("dtype", "order"), [(np.uint8, "<"), (np.uint16, "<"), (np.uint16, ">")])
def test_tiff_layouts(dtype, order, planar, tile):
    pixels = noise(22, 37, 3, dtype=dtype)
    data = tiff(pixels, order=order, planar=planar, tile=tile, tags={274: [8]})
    assert_same(decode(data, "NATIVE"), np.rot90(pixels))


def test_tiff_colour_models():
    grey = noise(5, 7, 1)
    assert_same(decode(tiff(grey, tags={262: [0]}), "NATIVE"), 255 - grey)
    premultiplied = tiff(np.uint8([[[10, 20, 51, 51], [0, 0, 0, 0]]]), tags={338: [1]})
    assert decode(premultiplied, "NATIVE").tolist() == [[[50, 100, 255, 51], [0, 0, 0, 0]]]
    cmyk = tiff(noise(5, 7, 4), tags={262: [5]})
    assert_same(decode(cmyk), pillow_rgb(cmyk))


@pytest.mark.parametrize("compression", ["raw", "packbits", "tiff_ccitt", "group3", "group4"])
@pytest.mark.parametrize("width", [3, 21])
def test_bilevel_tiff(compression, width):
    bits = noise(9, width, below=2)
    data = save(bits.astype(bool), "TIFF", compression=compression)
    assert_same(decode(data, "NATIVE"), bits[:, :, None] * 255)


def test_bmp_bit_fields_reach_full_scale():
    masks = struct.pack("<3I", 0xF800, 0x7E0, 0x1F)
    data = bmp(2, -1, 16, 3, masks, struct.pack("<2H", 0xFFFF, 0x07E0))
    assert decode(data).tolist() == [[[255, 255, 255], [0, 255, 0]]]
    masks = struct.pack("<3I", 0xFF000000, 0xFF0, 0xFF0000)
    assert decode(bmp(1, 1, 32, 3, masks, struct.pack("<I", 0x01030020))).tolist() == [[[1, 2, 3]]]


@needs_gif
def test_a_gif_frame_smaller_than_its_canvas():
    data = bytearray(SAMPLES["gif"])
    frame = decode(data, "NATIVE")
    struct.pack_into("<HH", data, 6, 40, 30)
    data[11] = 7
    struct.pack_into("<HH", data, data.index(b",\0\0\0\0\x23\0") + 1, 2, 1)
    assert_same(decode(data, "NATIVE"), np.pad(frame, ((1, 5), (2, 3), (0, 0)), constant_values=7))


def test_pnm_comments_and_maximum():
    data = b"P5 # a comment\n3\t1\n#\n20\n\0\x0a\x14"
    assert decode(data, "NATIVE").ravel().tolist() == [0, 10, 20]
    assert decode(data, "GRAY").ravel().tolist() == [0, 128, 255]
    assert decode(b"P1\n3 1\n10 1", "GRAY").ravel().tolist() == [0, 255, 0]
    assert decode(b"P5\n2 1\n255\n\n ", "GRAY").ravel().tolist() == [10, 32]


@pytest.mark.parametrize(("shape", "color"), [((5, 7, 3), "RGB"), ((5, 7), "GRAY")])
def test_raw_pixels_are_served_in_place(shape, color):
    data = save(noise(*shape), "PPM")
    pixels = formats.decode(data, formats.read_header(data), color)
    assert np.shares_memory(pixels, np.frombuffer(data, np.uint8))
    assert_same(pixels, np.atleast_3d(noise(*shape)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM", GIF])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1, 3)])
def test_tiny_pictures(format, shape):
    data = save(np.zeros(shape, np.uint8), format, lossless=True)
    assert_same(decode(data), np.zeros((*shape[:2], 3), np.uint8))


@pytest.mark.parametrize("name", ["jpeg", "jpeg-progressive"])
@pytest.mark.parametrize("extra", [b"\0" * 9, SAMPLES["jpeg"], SAMPLES["jpeg"][:700]], ids=len)
def test_bytes_after_a_jpeg_are_ignored(name, extra):
    check(SAMPLES[name] + extra)
    assert_same(decode(SAMPLES[name] + extra), decode(SAMPLES[name]))


@pytest.mark.parametrize("reduce", [2, 4, 8])
def test_reduced_jpeg(reduce):
    data = save(noise(32, 48, 3), "JPEG", subsampling=0)
    picture = PIL.Image.open(io.BytesIO(data))
    picture.draft("RGB", (48 // reduce, 32 // reduce))
    assert_same(formats.decode_jpeg(data, "RGB", reduce), np.asarray(picture))
    assert_same(formats.decode_jpeg(data, "BGR", reduce), np.asarray(picture)[:, :, ::-1])


@pytest.mark.parametrize(
    "start",
    [b"\xff\xd8\xff", b"\xff\xd8\xff\xe0", b"BM", b"P6 ", b"II*\0", b"MM\0*", b"RIFF", b"\x89PNG"],
)
def test_raw_bytes_do_not_pass_for_an_image(start):
    for rest in (b"", bytes(70_000), b"\xff" * 70_000, noise(70_000).tobytes()):
        assert not formats.is_image(start + rest)


def test_an_unknown_color_is_refused():
    with pytest.raises(ValueError, match="'rgb'"):
        decode(SAMPLES["png"], "rgb")
