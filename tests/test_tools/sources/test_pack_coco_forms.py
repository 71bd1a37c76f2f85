"""COCO files as labelling tools write them, and splits that list different categories."""

import gzip
import json
import zipfile

import pytest
from pack_inputs import classes, contents, pack, records, refusal
from vision_files import coco_files

import recordio
from loader import Collator, DataLoader, RecordDataset
from loader.dataset import COCO
from loader.oneflow import COCOReader

NAMES = {1: "ant", 2: "bee", 3: "cat"}


def split(root, names):
    objects = {10: [{"category_id": id} for id in names], 9: []}
    return coco_files(root, names, objects)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def rename_files(path, spell):
    edit(path, lambda c: [i.update(file_name=spell(i["file_name"])) for i in c["images"]])


def spell_ids(path, spell):
    def change(content):
        for entry in content["images"] + content["categories"]:
            entry["id"] = spell(entry["id"])
        for number, entry in enumerate(content["annotations"]):
            entry.update({key: spell(entry[key]) for key in ("image_id", "category_id")})
            entry["id"] = f"object-{number}"

    edit(path, change)


def box_labels(folder):
    return [found for record in records(folder) if (found := record["boxes_category"].tolist())]


@pytest.fixture
def train(tmp_path):
    source = split(tmp_path / "source", NAMES)
    assert "--classes-from" not in pack("coco", *source, tmp_path / "train")
    return source


def test_a_split_takes_the_labels_of_another(train, tmp_path):
    val = split(tmp_path / "val", {1: "ant", 3: "cat"})
    assert "--classes-from" in pack("coco", *val, tmp_path / "alone")
    pack("coco", *val, tmp_path / "out", "--classes-from", tmp_path / "train", "--workers=2")
    assert box_labels(tmp_path / "out") == [[1, 3]]
    assert classes(tmp_path / "out") == classes(tmp_path / "train")


@pytest.mark.parametrize(
    "text", ["cat\nbee\nant", "__background__\ncat\nbee\nant", "1,cat\n2,bee\n3,ant"]
)
def test_a_class_list_may_leave_out_the_background(train, tmp_path, text):
    (tmp_path / "names.txt").write_text(text)
    pack("coco", *train, tmp_path / "out", "--classes-from", tmp_path / "names.txt")
    assert box_labels(tmp_path / "out") == [[3, 2, 1]]
    assert classes(tmp_path / "out")[1:] == ["cat", "bee", "ant"]


def test_an_unknown_category_matters_only_if_it_has_objects(train, tmp_path):
    val = split(tmp_path / "val", {1: "dog", 2: "cat"})
    arguments = *val, tmp_path / "out", "--classes-from", tmp_path / "train"
    assert "'dog' is not among the classes" in refusal("coco", *arguments)
    edit(val[0], lambda content: content["annotations"].pop(0))
    pack("coco", *arguments)
    assert box_labels(tmp_path / "out") == [[3]]


def test_appending_matches_categories_by_name(train, tmp_path):
    pack("coco", *split(tmp_path / "a", {7: "cat", 8: "ant"}), tmp_path / "train", "--append")
    pack("coco", *split(tmp_path / "b", NAMES | {4: "dog"}), tmp_path / "train", "--append")
    assert box_labels(tmp_path / "train") == [[1, 2, 3], [3, 1], [1, 2, 3, 4]]


def test_a_name_that_two_classes_have_is_not_guessed(tmp_path):
    pack("coco", *split(tmp_path / "a", {0: "car", 1: "bus", 2: "car"}), tmp_path / "out")
    other = split(tmp_path / "b", {2: "car"})
    assert "several classes called 'car'" in refusal("coco", *other, tmp_path / "out", "--append")


def test_a_category_without_a_name_is_called_by_its_id(tmp_path):
    assert COCO(*split(tmp_path, {7: None})[::-1]).classes == ["background", "7"]


def test_gzip_is_read_and_other_archives_are_named(train, tmp_path):
    file, images = train
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(file)
    assert "not with gzip" in refusal("coco", tmp_path / "a.zip", images, tmp_path / "out")
    file.write_bytes(gzip.compress(file.read_bytes()))
    pack("coco", file, images, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "train")
    file.write_bytes(file.read_bytes()[:-20])
    assert "cut or damaged gzip" in refusal("coco", file, images, tmp_path / "cut")


def test_numbers_in_quotes_are_numbers(train, tmp_path):
    spell_ids(train[0], str)
    edit(train[0], lambda content: content["annotations"][0].update(image_id=10))
    pack("coco", *train, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "train")


def test_other_ids_stay_text(train, tmp_path):
    spell_ids(train[0], lambda id: id if id in (9, 3) else f"0{id}")
    pack("coco", *train, tmp_path / "out", "--no-shuffle")
    found = [(r["image_id"], r["category_id"].tolist()) for r in records(tmp_path / "out")]
    assert found == [("010", ["01", "02", "3"]), ("9", [])]
    (batch,) = DataLoader(RecordDataset(tmp_path / "out"), batch_size=2, collator=Collator("pad"))
    assert batch["boxes_category"][0].tolist() == [1, 2, 3]
    assert COCO(*train[::-1]).ids == ["010", "9"]
    with pytest.raises(recordio.RecordError, match="ids .* are text"):
        COCOReader(*train, 1)


@pytest.mark.parametrize(
    "prefix",
    ["{}/images/", "../images/", "a/../", "../source/images/", "/old/images/", "C:\\a\\images\\"],
)
def test_a_path_may_end_inside_the_folder(train, tmp_path, prefix):
    rename_files(train[0], lambda name: prefix.format(train[0].parent) + name)
    pack("coco", *train, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "train")


def test_the_folder_may_be_reached_by_a_link(train, tmp_path):
    (tmp_path / "link").symlink_to(train[1])
    rename_files(train[0], lambda name: f"{tmp_path}/link/{name}")
    pack("coco", *train, tmp_path / "out")
    assert contents(tmp_path / "out") == contents(tmp_path / "train")


@pytest.mark.parametrize(
    "path", ["../{name}", "/old/{name}", "{root}/other/images/{name}", "/{name}/images/9.jpg"]
)
def test_a_path_that_ends_elsewhere_is_refused(train, tmp_path, path):
    split(tmp_path / "other", NAMES)
    rename_files(train[0], lambda name: path.format(root=tmp_path, name=name))
    assert "leads outside the image folder" in refusal("coco", *train, tmp_path / "out")
