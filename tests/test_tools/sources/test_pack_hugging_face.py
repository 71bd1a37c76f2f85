"""Datasets that Hugging Face's own library wrote, and exports that it opens."""

import numpy as np
import pytest
from cli_runner import succeed
from image_files import noise, save
from pack_inputs import classes, contents, pack, records, refusal, skipped
from shard_files import exact

import recordio

datasets = pytest.importorskip("datasets")

PHOTOS = [save(noise(200, 200 + n, 3), "JPEG") for n in range(3)]
GRID = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "2.jpg").write_bytes(PHOTOS[2])
    images = [{"bytes": PHOTOS[0], "path": "0.jpg"}, None, {"bytes": None, "path": "2.jpg"}]
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["cat", "dog"]),
        "views": datasets.List({"view": datasets.Image(), "angle": datasets.Value("int32")}),
        "grid": datasets.Array2D((None, 3), "float32"),
        "audio": {"bytes": datasets.Value("binary"), "path": datasets.Value("string")},
    }
    columns = {
        "image": images,
        "label": [1, 0, -1],
        "views": [[{"view": {"bytes": PHOTOS[1]}, "angle": 90}], [], []],
        "grid": [GRID, GRID[:1], GRID],
        "audio": [{"bytes": b"RIFF%d" % n, "path": "a.wav"} for n in range(3)],
    }
    made = datasets.Dataset.from_dict(columns, datasets.Features(features))
    return made.cast_column("audio", datasets.Audio())


def test_features_become_images_bytes_arrays_and_class_names(dataset, tmp_path):
    dataset.to_parquet("a.parquet")
    pack("table", "a.parquet", "out")
    images = list(map(recordio.Image, PHOTOS))
    views = [{"view": images[1], "angle": 90}]
    expected = [
        {"image": images[0], "label": 1, "views": views, "grid": GRID, "audio": b"RIFF0"},
        {"image": None, "label": 0, "views": [], "grid": GRID[:1], "audio": b"RIFF1"},
        {"image": images[2], "label": -1, "views": [], "grid": GRID, "audio": b"RIFF2"},
    ]
    assert exact(records("out")) == exact(expected) and classes("out") == ["cat", "dog"]
    recordio.pack(expected, "rows", classes=["cat", "dog"])  # With the same seek tables.
    recordio.pack(dataset, "direct", num_workers=1)
    assert (
        contents(tmp_path / "out") == contents(tmp_path / "rows") == contents(tmp_path / "direct")
    )


def test_a_saved_folder_and_a_selection_keep_their_order(dataset):
    chosen = dataset.select([1, 0]).remove_columns("audio")
    datasets.DatasetDict(train=chosen).save_to_disk("saved", num_shards={"train": 2})
    assert "Give one of them: saved/train" in refusal("table", "saved", "out")
    pack("table", "saved/train", "out")
    recordio.pack(chosen, "direct")
    assert [record["label"] for record in records("out")] == [0, 1]
    assert exact(records("out")) == exact(records("direct")) and classes("out") == ["cat", "dog"]


def test_a_format_that_the_user_chose_is_respected(dataset):
    recordio.pack(dataset.with_format("numpy", ["label"]), "out")
    assert exact(records("out")[0]) == exact({"label": np.int64(1)})
    recordio.pack(dataset.with_format(None, ["label"]), "plain")
    assert exact(records("plain")[0]) == exact({"label": 1})


def test_a_damaged_image_costs_only_its_row(tmp_path):
    images = [
        {"bytes": it, "path": None} for it in (PHOTOS[0], b"junk", PHOTOS[1][:900], PHOTOS[2])
    ]
    features = datasets.Features(image=datasets.Image())
    datasets.Dataset.from_dict({"image": images * 2}, features).to_parquet(tmp_path / "a.parquet")
    assert "row 1: column 'image'" in refusal("table", tmp_path / "a.parquet", tmp_path / "out")
    pack("table", tmp_path / "a.parquet", tmp_path / "out", "--on-error=skip", "--overwrite")
    assert [bytes(record["image"]) for record in records(tmp_path / "out")] == PHOTOS[::2] * 2
    assert [name[-5:] for name in skipped(tmp_path / "out")] == [f"row {n}" for n in (1, 2, 5, 6)]


def test_it_opens_an_export(dataset):
    recordio.pack(dataset, "packed")
    succeed("export", "packed", "a.parquet")
    opened = datasets.Dataset.from_parquet("a.parquet", cache_dir="cache")
    assert opened.features["label"].names == ["cat", "dog"]
    assert opened[0]["image"].size == (200, 200) and opened[1]["image"] is None
    assert opened[0]["views"][0]["view"].size == (201, 200) and opened[0]["grid"] == GRID.tolist()
