import json

import pytest
from cli_runner import succeed
from pack_inputs import classes, contents, pack, picture, records, refusal, skipped
from vision_files import coco_files

import recordio
from loader import DataLoader, RecordDataset
from loader.dataset import COCO
from loader.transform import RandomHorizontalFlip

POLYGON, RUNS = [[1, 2, 4.5, 2, 4, 6]], {"counts": [5, 595], "size": [20, 30]}


@pytest.fixture
def source(tmp_path):
    dog = {"category_id": 90, "segmentation": POLYGON, "area": 7.25}
    crowd = {"category_id": 3, "segmentation": RUNS, "iscrowd": 1}
    return coco_files(tmp_path, {90: "dog", 3: "cat"}, {2**40: [dog, crowd], 1: [], 2: [dog, dog]})


def test_a_record_has_all_of_its_annotations(source, tmp_path):
    (source[1] / "extra.jpg").write_bytes(picture("extra"))
    assert "extra.jpg" in pack("coco", *source, tmp_path / "out", "--no-shuffle")
    empty, _, record = records(tmp_path / "out")
    assert classes(tmp_path / "out") == ["background", "cat", "dog"]
    assert bytes(record.pop("encoded")) == (source[1] / record.pop("filename")).read_bytes()
    assert json.loads(record.pop("segmentation")) == [POLYGON, RUNS]
    assert record.pop("image_id") == 2**40 and empty["boxes"].shape == (0, 4)
    assert {name: value.tolist() for name, value in record.items()} == {
        "boxes": [[1, 2, 4, 6]] * 2,
        "boxes_category": [2, 1],
        "category_id": [90, 3],
        "iscrowd": [False, True],
        "area": [7.25, 12],
    }


def test_it_equals_a_pack_of_the_dataset_at_any_worker_count(source, tmp_path):
    pack("coco", *source, tmp_path / "out", "--workers=2", "--drop-empty")
    dataset = COCO(source[1], source[0], True, order=("image", "boxes", "boxes_category"))
    recordio.pack(dataset, tmp_path / "same", shuffle=True)
    assert len(dataset) == 2 and contents(tmp_path / "out") == contents(tmp_path / "same")


def test_the_result_trains_and_shows_its_balance(source, tmp_path):
    pack("coco", *source, tmp_path / "out", "--no-shuffle")
    batches = list(DataLoader(RecordDataset(tmp_path / "out"), transform=RandomHorizontalFlip(1)))
    assert batches[1]["boxes"].tolist() == [[[26, 2, 29, 6]] * 2]
    balance = json.loads(succeed("info", tmp_path / "out", "--json"))["balance"]
    assert [row["records"] for row in balance["classes"]] == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (picture("small"), "it is 8x8, but is annotated as 30x20"),
        (picture("cut", shape=(20, 30, 3))[:-99], "truncated"),
        (b"", "empty"),
    ],
    ids=["missing", "resized", "cut", "empty"],
)
def test_a_bad_image_is_named_or_skipped(source, tmp_path, content, cause):
    path = source[1] / "2.jpg"
    path.unlink() if content is None else path.write_bytes(content)
    message = refusal("coco", *source, tmp_path / "out")
    assert message.count(str(path)) == 1 and cause in message
    pack("coco", *source, tmp_path / "out", "--on-error=skip")
    assert list(skipped(tmp_path / "out")) == [str(path)] and len(records(tmp_path / "out")) == 2


def test_a_name_that_no_file_can_have_is_refused_or_skipped(source, tmp_path):
    source[0].write_text(source[0].read_text().replace("2.jpg", "\\ud800.jpg"))
    assert "ud800.jpg: no file can have this name" in refusal("coco", *source, tmp_path / "out")
    pack("coco", *source, tmp_path / "out", "--on-error=skip")
    assert len(skipped(tmp_path / "out")) == 1 and len(records(tmp_path / "out")) == 2


def test_wrong_arguments_are_explained(source, tmp_path):
    assert "annotation file first" in refusal("coco", *source[::-1], tmp_path / "out")
    assert "none of the images" in refusal("coco", source[0], tmp_path, tmp_path / "out")
    assert "not valid JSON" in refusal("coco", source[1] / "1.jpg", source[1], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_merge_keeps_the_class_of_every_box(source, tmp_path):
    objects = {7: [{"category_id": 1}, {"category_id": 2}]}
    other = coco_files(tmp_path / "other", {1: "dog", 2: "ant"}, objects)
    pack("coco", *source, tmp_path / "a", "--no-shuffle")
    pack("coco", *other, tmp_path / "b")
    assert "recordio merge" in refusal("coco", *other, tmp_path / "a", "--append")
    succeed("merge", tmp_path / "a", tmp_path / "b", tmp_path / "out")
    names = classes(tmp_path / "out")
    found = [[names[label] for label in r["boxes_category"]] for r in records(tmp_path / "out")]
    assert found == [[], ["dog", "dog"], ["dog", "cat"], ["dog", "ant"]]
