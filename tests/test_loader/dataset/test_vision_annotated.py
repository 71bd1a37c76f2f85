"""PascalVOC and COCO."""

import json

import numpy as np
import PIL.Image
import pytest
from pack_inputs import make_tree, picture
from vision_files import coco_files

import recordio
from loader import Collator, DataLoader, RecordDataset
from loader.dataset import COCO, PascalVOC
from loader.transform import RandomHorizontalFlip

BOXES = ("image", "boxes", "boxes_category")
MASK = np.tile(np.array([0, 1, 7, 15, 20, 255], np.uint8), (20, 5))
COLORS = {1: (128, 0, 0), 7: (128, 128, 128), 15: (192, 128, 128), 20: (0, 64, 128)}
COLORS[255] = (224, 224, 192)
BOX = "<bndbox><xmax>{2}</xmax><xmin>{0}</xmin><ymin>{1}</ymin><ymax>{3}</ymax></bndbox>"
XML = f"""<annotation><filename>a.jpg</filename>
<object><name>person</name><part><name>head</name>{BOX.format(5, 5, 6, 6)}</part>
{BOX.format(1, 2, 10, 12.5)}<difficult>1</difficult></object>
<object><name>aeroplane</name>{BOX.format(3, 4, 30, 20)}</object></annotation>"""


@pytest.fixture
def voc(tmp_path, monkeypatch):
    monkeypatch.setattr(PascalVOC, "mirrors", [])
    root = tmp_path / "VOCdevkit/VOC2012"
    files = {f"JPEGImages/{name}.jpg": picture(name, shape=(20, 30, 3)) for name in "ab"}
    files |= {"Annotations/a.xml": XML.encode(), "Annotations/b.xml": b"<annotation/>"}
    files |= {"ImageSets/Main/val.txt": b"a\r\nb\r\n\r\n", "ImageSets/Main/cat_val.txt": b"b -1\n"}
    make_tree(root, files | {"ImageSets/Segmentation/val.txt": b"b\n", "SegmentationClass/.x": b""})
    return root


def test_voc_boxes_move_with_the_image(voc, tmp_path):
    for root in (voc, voc.parent, tmp_path):
        _, boxes, labels, info = PascalVOC(root, "val", order=(*BOXES, "info"))[0]
        assert boxes.tolist() == [[1, 2, 10, 12.5], [3, 4, 30, 20]]
        assert labels.tolist() == [15, 1] and info == [20, 30, "a"]
    flip = RandomHorizontalFlip(1)
    own = PascalVOC(voc, "val", order=BOXES, transform=flip)
    plain = PascalVOC(voc, "val", order=BOXES)
    ((_, boxes, _),) = DataLoader(plain, transform=flip, collator=Collator("list"), batch_size=2)
    assert boxes[0].tolist() == own[0][1].tolist() == [[20, 2, 29, 12.5], [0, 4, 27, 20]]
    assert boxes[1].shape == (0, 4)
    assert PascalVOC(voc, "cat_val", order=["info"])[0] == ([20, 30, "b"],)
    assert PascalVOC(voc, "val")[1][0].shape == (20, 30, 3)


def test_packed_fields_keep_their_meaning(voc, tmp_path):
    dataset = PascalVOC(voc, "val", order=("image", "boxes_category"))
    recordio.pack(dataset, tmp_path / "all")
    reader = recordio.Reader(tmp_path / "all")
    assert reader.classes[15] == "person" and reader[0]["difficult"].tolist() == [True, False]
    assert bytes(reader[0]["encoded"]) == (voc / "JPEGImages" / reader[0]["filename"]).read_bytes()
    recordio.pack(dataset, tmp_path / "some", fields=("x", "y", "difficult"))
    record = recordio.Reader(tmp_path / "some")[0]
    assert (record["y"].tolist(), record["difficult"].tolist()) == ([15, 1], [True, False])
    with pytest.raises(recordio.RecordError, match="no field 'y'"):
        recordio.pack(dataset, tmp_path / "none", fields=("y", "encoded"))


@pytest.mark.parametrize("form", ["palette", "colours", "grey", "grey in three channels"])
def test_a_voc_mask_holds_labels(voc, tmp_path, form):
    mask, path = PIL.Image.fromarray(MASK), voc / "SegmentationClass/b.png"
    if "grey" not in form:
        mask.putpalette([value for label in range(256) for value in COLORS.get(label, (0, 0, 0))])
    (mask if form in ("palette", "grey") else mask.convert("RGB")).save(path)
    dataset = PascalVOC(voc, "val", order=("image", "mask"))
    recordio.pack(dataset, tmp_path / "out")
    for _, found in (dataset[0], RecordDataset(tmp_path / "out", ("encoded", "mask"))[0]):
        assert found.dtype == np.uint8 and np.array_equal(found, MASK[..., None])
    if form == "palette":
        assert bytes(dataset.as_record(0)["mask"]) == path.read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("person", "robot", "'robot'"), ("12.5", "nan", "ymax"), ("</annotation>", "", "no element")],
)
def test_a_bad_voc_annotation_is_named(voc, old, new, cause):
    (voc / "Annotations/a.xml").write_text(XML.replace(old, new))
    with pytest.raises(recordio.RecordError, match=f"a.xml.*{cause}"):
        PascalVOC(voc, "val", order=BOXES)[0]


def test_names_that_no_file_can_have_are_refused(voc, coco):
    (voc / "ImageSets/Main/val.txt").write_bytes(b"a\nb\0\n")
    with pytest.raises(recordio.RecordError, match="val.txt, line 2"):
        PascalVOC(voc, "val")
    coco[1].write_text(coco[1].read_text().replace("2.jpg", "\\ud800.jpg"))
    with pytest.raises(recordio.RecordError, match="ud800.jpg' cannot be a file's name"):
        COCO(*coco)[0]


def test_bad_arguments_are_refused(voc):
    with pytest.raises(ValueError, match="ask for one"):
        PascalVOC(voc, "val", order=("boxes", "mask"))
    with pytest.raises(ValueError, match="sequence"):
        PascalVOC(voc, "val", order="image")
    with pytest.raises(NotImplementedError, match="keypoints"):
        PascalVOC(voc, "val", order=["keypoints"])
    with pytest.raises(FileNotFoundError, match="Main/train.txt"):
        PascalVOC(voc, "train")


@pytest.fixture
def coco(tmp_path):
    objects = {
        9: [{"category_id": 90, "keypoints": [5, 6, 2] * 10}, {"category_id": 3, "iscrowd": 1}],
        2: [{"category_id": 3, "bbox": [25, -1, 10, 5.5], "keypoints": [1, 1, 1] * 9}],
        4: [{"category_id": 3, "bbox": [1, 1, 0, 5]}],
        5: [],
    }
    return coco_files(tmp_path, {90: "dog", 3: "cat"}, objects)[::-1]


def test_coco_samples(coco):
    dataset = COCO(*coco, order=(*BOXES, "keypoints", "info"))
    assert dataset.ids == [2, 4, 5, 9] and dataset.classes == ["background", "cat", "dog"]
    assert dataset.contiguous_category_id_to_json_id == {1: 3, 2: 90}
    image, boxes, labels, keypoints, info = dataset[0]
    assert image.shape == (20, 30, 3) and info == [20, 30, "2.jpg"]
    assert boxes.dtype == np.float32 and boxes.tolist() == [[25, -1, 35, 4.5]]
    assert labels.dtype == np.int32 and dataset[3][2].tolist() == [2, 1]
    assert keypoints.tolist() == [[[1, 1, 1]] * 9 + [[0, 0, 0]]]
    assert [field.shape for field in dataset[2][1:4]] == [(0, 4), (0,), (0, 10, 3)]
    flipped = COCO(*coco, order=("keypoints", "image"), transform=RandomHorizontalFlip(1))
    assert flipped[3][0][0, 0].tolist() == [25, 6, 2]


def test_coco_removes_what_cannot_be_trained_on(coco):
    assert COCO(*coco, True).ids == [2, 9]
    assert COCO(*coco, True, order=["boxes_category"])[1][0].tolist() == [2]
    assert COCO(*coco, True, order=["keypoints"]).ids == [9]


def test_a_resized_coco_image_is_refused(coco):
    (coco[0] / "2.jpg").write_bytes(picture("smaller"))
    with pytest.raises(recordio.RecordError, match="2.jpg is 8x8, but is annotated as 30x20"):
        COCO(coco[0], annFile=coco[1])[0]


def test_real_coco_files(public_data):
    folder = public_data / "formats/coco"
    path = folder / "panoptic_coco_detection_format.json"
    content, dataset = json.loads(path.read_text()), COCO(folder / "images", path, order=BOXES)
    names = {category["id"]: category["name"] for category in content["categories"]}
    for number, (_, boxes, labels) in zip(dataset.ids, dataset, strict=True):
        items = [item for item in content["annotations"] if item["image_id"] == number]
        assert [dataset.classes[label] for label in labels] == [
            names[i["category_id"]] for i in items
        ]
        boxes[:, 2:] -= boxes[:, :2]
        assert items and boxes.tolist() == [item["bbox"] for item in items]


def test_padding_leaves_the_sizes_in_info_as_numbers(coco):
    dataset = COCO(*coco, True, order=("boxes", "info"))
    ((boxes, (heights, _, names)),) = DataLoader(dataset, batch_size=2, collator=Collator("pad"))
    assert boxes.shape == (2, 1, 4) and heights.tolist() == [20, 20]
    assert list(names) == ["2.jpg", "9.jpg"]
