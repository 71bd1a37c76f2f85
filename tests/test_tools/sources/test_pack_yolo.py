"""`recordio pack yolo` gives the fields of `pack coco`."""

import json

import numpy as np
import pytest
from pack_inputs import classes, make_tree, pack, picture, records, refusal, skipped
from shard_files import exact

PHOTO = picture("a", shape=(100, 200, 3))
YAML = b"path: .\ntrain: images/train\nval: images/val\nnames:\n  1: no\n  0: cat\n"
BOX = b"1 0.5 0.25 0.5 0.5\n"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda files: make_tree(tmp_path / "in", files)


def with_label(text, yaml=YAML):
    return {"data.yaml": yaml, "images/train/a.1.jpg": PHOTO, "labels/train/a.1.txt": text}


def packed(*arguments):
    pack("yolo", *arguments, "out", "--no-shuffle", "--overwrite")
    return records("out")


def test_boxes_polygons_and_backgrounds_are_as_in_coco(tree):
    tree(with_label(BOX + b"0 0 0 0.5 0 0.5 0.5\n") | {"images/train/b.jpg": PHOTO})
    tree({"labels/train/typo.txt": BOX})
    summary = pack("yolo", "in/data.yaml", "out", "--no-shuffle")
    assert "1 image without a label file" in summary and "typo.txt" in summary
    images = [
        {"id": n, "file_name": f"images/train/{name}.jpg", "width": 200, "height": 100}
        for n, name in enumerate(["a.1", "b"])
    ]
    polygon = {"segmentation": [[0.0, 0.0, 100.0, 0.0, 100.0, 50.0]], "area": 2500}
    objects = [
        {"id": 1, "image_id": 0, "category_id": 1, "bbox": [50, 0, 100, 50]},
        {"id": 2, "image_id": 0, "category_id": 0, "bbox": [0, 0, 100, 50], **polygon},
    ]
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "no"}]
    coco = {"images": images, "annotations": objects, "categories": categories}
    tree({"coco.json": json.dumps(coco).encode()})
    pack("coco", "in/coco.json", "in", "coco", "--no-shuffle")
    for found, expected in zip(records("out"), records("coco"), strict=True):
        assert exact(dict(sorted(found.items()))) == exact(dict(sorted(expected.items())))
    assert classes("out") == classes("coco") == ["background", "cat", "no"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": PHOTO, "a.txt": BOX, "classes.txt": b"cat\r\nno\r\n"},
        {"images/a.jpg": PHOTO, "labels/a.txt": BOX, "labels/classes.txt": b"cat\nno"},
        {"train/images/a.jpg": PHOTO, "train/labels/a.txt": BOX, "classes.txt": b"cat\nno"},
        {
            "data.yaml": b"train: ../train/images\nnc: 2\nnames: ['cat', 'no']\n",
            "train/images/a.jpg": PHOTO,
            "train/labels/a.txt": BOX,
        },
        {
            "pets.yml": b"\xef\xbb\xbfpath: /gone\ntrain: [list.txt]\nnames: [cat, no]\n",
            "list.txt": b"./images/a.jpg\r\n\r\n",
            "images/a.jpg": PHOTO,
            "images/unlisted.jpg": PHOTO,
            "labels/a.txt": BOX,
        },
        with_label("\ufeff1.0\t0,5\t0,25\t0,5\t5e-1 \r\n\r\n".encode()),
        with_label("1,0.5,0.25,0.5,0.5".encode("utf-16")),
    ],
)
def test_the_usual_layouts_and_spellings_give_one_result(tree, files):
    tree(files)
    (record,) = packed("in")
    assert (record["boxes"].tolist(), record["boxes_category"].tolist()) == (
        [[50, 0, 150, 50]],
        [2],
    )
    assert classes("out") == ["background", "cat", "no"]


def test_a_split_is_chosen(tree):
    tree(with_label(BOX) | {"images/val/v.jpg": PHOTO, "labels/val/v.txt": b""})
    assert [it["filename"] for it in packed("in", "--split=val")] == ["images/val/v.jpg"]
    assert "one of: train, val" in refusal("yolo", "in", "other", "--split=test")


def test_an_output_named_like_another_split_needs_the_split_named(tree):
    tree(with_label(BOX))
    assert "as in --split val" in refusal("yolo", "in", "pets_val")
    assert "the split 'train'" in pack("yolo", "in", "pets_val", "--split=train")


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"labels/train/classes.txt": b"no\ncat\n"}, "classes.txt numbers the classes differently"),
        ({"images/train/a.1.png": PHOTO}, "two images have the labels in"),
        ({"data.yaml": YAML.replace(b"cat", b"background")}, 'a class is called "background"'),
    ],
)
def test_a_contradiction_is_warned_of(tree, files, warning):
    tree(with_label(BOX) | {"labels/train/classes.txt": b"cat\nno\n"})
    assert "Warning" not in pack("yolo", "in", "plain")
    tree(files)
    assert warning in pack("yolo", "in", "out")


@pytest.mark.parametrize(("size", "points"), [(3, b"0.5 0.5 2 0 0 0"), (2, b"0.5 0.5 0 0")])
def test_keypoints(tree, size, points):
    tree(with_label(BOX[:-1] + b" " + points, YAML + b"kpt_shape: [2, %d]\n" % size))
    assert exact(packed("in")[0]["keypoints"]) == exact(np.float32([[[100, 50, 2], [0, 0, 0]]]))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (with_label(b"2 0.5 0.5 0.1 0.1"), "a.1.txt: line 1: '2' is not the number of a class"),
        (with_label(b"\n0 50 50 10 10"), "line 2: 50 is no share"),
        (with_label(b"0 nan 0.5 0.1 0.1"), "nan is no share"),
        (with_label(b"0 0.5 0.5 -0.1 0.1"), "negative"),
        (with_label(b"0 0.5 0.5 0.1 0.1 0.9"), "a confidence must be removed"),
        (with_label(b"0 0.5 0.5 0.1 x"), "not a class followed by numbers"),
        (with_label(BOX, YAML + b"nc: 3\n"), "nc is 3"),
        (with_label(BOX, YAML.replace(b"1:", b"2:")), "no gap"),
        (with_label(BOX, b"names: [a"), "is no YOLO data file"),
        (with_label(BOX, b"train: gone\nnames: [a]"), "names gone, which is not in"),
        ({"data.yaml": YAML, "images/train/a.jpg": PHOTO}, "no image has a label file"),
        ({"a.jpg": PHOTO, "a.txt": BOX}, "no data.yaml and no classes.txt"),
    ],
)
def test_refusals(tree, files, message):
    tree(files)
    assert message in refusal("yolo", "in", "out")


def test_yaml_is_not_evaluated_and_a_bad_file_is_skipped(tree, tmp_path):
    yaml = YAML + b"download: !!python/object/apply:os.mkdir [made]\n"
    tree(with_label(BOX, yaml) | {"images/train/b.jpg": PHOTO, "labels/train/b.txt": b"9"})
    assert len(packed("in", "--on-error=skip")) == 1 and not (tmp_path / "made").exists()
    assert list(skipped(tmp_path / "out")) == ["in/images/train/b.jpg"]
