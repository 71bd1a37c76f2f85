"""loader.oneflow against what OneFlow 0.9.0 made of the same files."""

import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from loader import oneflow as nn
from recordio import RecordError, StorageError
from recordio_tools.cli import main

MEAN_AND_STD = {"mean": [123.68, 116.779, 103.939], "std": [58.393, 57.12, 57.375]}


@pytest.fixture(scope="module")
def expected(golden):
    return dict(np.load(golden / "expected.npz"))


@pytest.fixture(scope="module", params=["plain", "indexed"])
def folder(request, golden, tmp_path_factory):
    if request.param == "plain":
        return golden / "ofrecord"
    copy = shutil.copytree(golden / "ofrecord", tmp_path_factory.mktemp("golden") / "parts")
    assert CliRunner().invoke(main, ["index", str(copy)]).exit_code == 0
    return copy


@pytest.fixture
def records(folder):
    with nn.OFRecordReader(folder, 12, 2, part_name_suffix_length=5) as read:
        yield read()


@pytest.fixture(params=["lazy", "looked at"])
def images(request, records):
    decoded = nn.OFRecordImageDecoder("encoded", color_space="RGB")(records)
    return decoded if request.param == "lazy" else list(decoded)


def same(found, wanted):
    np.testing.assert_array_equal(found, wanted, strict=True)


def same_each(found, expected, name, count=12):
    assert len(found) == count
    for row, array in enumerate(found):
        assert type(array) is np.ndarray
        same(array, expected[f"{name}_{row:02}"])


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("labels", "class/label"),
        ("label64_as_int32", "label64"),
        *[(name, name[:3]) for name in ("i32", "i32_as_uint8", "i64", "i64_as_int32")],
        *[(name, name[:3]) for name in ("f32", "f32_as_int32", "f64", "f64_as_float32")],
        *[(f"raw_as_{dtype}", "raw") for dtype in ("int8", "uint8", "int32", "float32")],
        ("raw_first4", "raw"),
        ("ragged_truncate4", "ragged"),
    ],
)
def test_raw_decoder(records, expected, name, field):
    wanted = expected[name]
    decode = nn.OFRecordRawDecoder(field, wanted.shape[1:], wanted.dtype, truncate="trunc" in name)
    same(decode(records), wanted)


def test_batches_wrap_round(folder, expected):
    read = nn.ofrecord_reader(folder, 5, 2, part_name_suffix_length=5)
    label = nn.OFRecordRawDecoder("class/label", (), np.int32)
    same(np.ravel([label(read()) for _ in range(4)]), expected["labels_batch5"].ravel())


def test_bytes_decoder(records, expected):
    same_each(nn.OFRecordBytesDecoder("name")(records), expected, "name")


def test_image_decoder(images, expected):
    same_each(images, expected, "image_rgb")


@pytest.mark.parametrize("color", ["BGR", "RGB", "GRAY"])
def test_other_formats_in_every_colour_space(records, expected, color):
    name = f"other_{color.lower()}"
    same_each(nn.OFRecordImageDecoder("other_image", color)(records), expected, name)
    files = nn.OFRecordBytesDecoder("other_image")(records)
    same_each(nn.image.decode(color_space=color)(files), expected, name)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resize64_auto", {"target_size": (64, 64)}),
        ("resize64_auto", {"resize_x": 64, "resize_y": 64, "color_space": "RGB"}),
        ("resize64_bilinear", {"target_size": [64, 64], "interpolation_type": "bilinear"}),
        ("resize_w24h16_nearest_neighbor", {"resize_x": 24, "resize_y": 16, "interp_type": "NN"}),
        *[
            (f"resize_w24h16_{method}", {"target_size": (24, 16), "interpolation_type": method})
            for method in ("nearest_neighbor", "bicubic", "area")
        ],
    ],
)
def test_fixed_resize(images, expected, name, options):
    resized, scale, new_size = nn.Resize(**options)(images)
    assert (resized.shape, resized.dtype, new_size) == (expected[name].shape, np.uint8, None)
    assert np.abs(resized.astype(int) - expected[name]).max() <= ("bicubic" in name)
    if "64" in name:
        same(scale, expected["resize64_scale"])


def test_resize_casts_afterwards(images, expected):
    resized = nn.Resize((64, 64), dtype=np.float32)(images)[0]
    same(resized.numpy(), expected["resize64_auto"].astype(np.float32))


@pytest.mark.parametrize(
    "options", [{"target_size": 24, "keep_aspect_ratio": True}, {"resize_shorter": 24}]
)
def test_resize_that_keeps_the_aspect_ratio(images, expected, options):
    resized, scale, new_size = nn.image.Resize(max_size=48, **options)(images)
    same_each(resized, expected, "keep24")
    same(scale, expected["keep24_scale"])
    same(new_size, expected["keep24_size"])


@pytest.mark.parametrize(("name", "crop"), [("cmn64", (0, 0)), ("cmn_crop", (21, 29))])
def test_crop_mirror_normalize(images, expected, name, crop):
    for resized in (nn.Resize((64, 64))(images)[0], expected["resize64_auto"]):
        for layout, axes in (("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))):
            finish = nn.CropMirrorNormalize("RGB", layout, *crop, **MEAN_AND_STD)
            same(finish(resized, expected["mirror"]), expected[name].transpose(axes))


def test_crop_of_ragged_images(images, expected):
    finish = nn.CropMirrorNormalize("RGB", crop_h=16, crop_w=20, crop_pos_y=0.25, crop_pos_x=1.0)
    same(finish(images, expected["mirror"]), expected["cmn_ragged"])


def coco(golden, batch_size, **options):
    folder = golden / "coco"
    return nn.coco_reader(folder / "annotations.json", folder / "images", batch_size, **options)


def test_coco(golden, expected):
    read = coco(golden, 5, shuffle=False, group_by_aspect_ratio=False)
    files, ids, sizes, boxes, labels, points, index = read()
    same(ids, expected["coco_id"])
    same(sizes, expected["coco_size"])
    for number, file in zip(ids, files, strict=True):
        same(file, np.fromfile(golden / "coco" / "images" / f"{number}.jpg", np.int8))
    assert [list(image.shape[:2]) for image in nn.image.decode()(files)] == sizes.tolist()
    # OneFlow drops the empty box of image 9's second object, but keeps its label and polygon.
    others = expected["coco_segm_index_02"][:, 2] != 1
    mended = {
        **expected,
        "coco_label_02": expected["coco_label_02"][[0, 2]],
        "coco_segm_02": expected["coco_segm_02"][others],
        "coco_segm_index_02": expected["coco_segm_index_02"][:8],
    }
    for name, found in ("bbox", boxes), ("label", labels), ("segm", points), ("segm_index", index):
        same_each(found, mended, f"coco_{name}", 5)


def test_coco_groups_by_aspect_ratio(golden, expected):
    read = coco(golden, 2, shuffle=False)
    same(np.array([read()[1] for _ in range(6)]), expected["coco_grouped_ids"])


@pytest.mark.parametrize("stride", [True, False])
def test_coco_ranks_share_each_shuffled_epoch(golden, stride):
    options = {"group_by_aspect_ratio": False, "remove_images_without_annotations": False}
    ranks = [
        coco(golden, 3, stride_partition=stride, world_size=3, rank=rank, **options)
        for rank in range(3)
    ]
    epochs = [tuple(np.ravel([read()[1] for read in ranks])) for _ in range(3)]
    assert len(set(epochs)) == 3
    assert all(sorted(epoch) == [1, 3, 5, 7, 9, 11, 12, 13, 14] for epoch in epochs)
    first = coco(golden, 3, shuffle=False, stride_partition=stride, world_size=3, rank=0, **options)
    assert first()[1].tolist() == ([1, 7, 12] if stride else [1, 3, 5])


def test_coco_takes_what_makes_oneflow_abort_and_names_what_is_missing(golden, tmp_path):
    shapes = [{"counts": [800], "size": [20, 40]}, [[1, 1, 8, 1, 8, 8]]]
    document = {
        "images": [{"id": 1, "height": 20, "width": 40, "file_name": "1.jpg"}],
        "categories": [{"id": 4}],
        "annotations": [
            {"image_id": 1, "category_id": 4, "bbox": [1, 1, 5, 5], "segmentation": shape}
            for shape in shapes
        ],
    }
    file = tmp_path / "annotations.json"
    file.write_text(json.dumps(document))
    *_, boxes, _, _, index = nn.COCOReader(file, golden / "coco" / "images", 1)()
    assert len(boxes[0]) == 2
    assert index[0].tolist() == [[0, 0, 1], [1, 0, 1], [2, 0, 1]]
    with pytest.raises(StorageError, match=r"1\.jpg, the file of image 1"):
        nn.COCOReader(file, tmp_path, 1)()
    file.write_text(json.dumps({**document, "annotations": []}))
    with pytest.raises(RecordError, match="remove_images_without_annotations=False"):
        nn.COCOReader(file, tmp_path, 1)
