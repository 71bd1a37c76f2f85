"""`pack images` on a zip or tar, and what any command says of an input of the wrong kind."""

import re
import shutil
import tarfile
import zipfile

import h5py
import numpy as np
import pandas
import pytest
from cli_runner import fail
from pack_inputs import classes, contents, labels, make_tree, pack, picture, refusal, skipped

import recordio

NAMES = ["cat/1.jpg", "cat/deep/1.jpg", "cat.2/é.jpg", "dog/1.JPG", "dog/.hidden.jpg"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_tree(tmp_path / "all/photos", {"dog/notes.txt": b""})
    (tmp_path / "all/photos/bird").mkdir()
    return make_tree(tmp_path / "all/photos", NAMES)


@pytest.mark.parametrize("root", ["all", "all/photos"])
@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_an_archive_packs_to_the_bytes_of_its_folder(tmp_path, photos, form, root):
    pack("images", photos, "folder")
    pack("images", shutil.make_archive("a", form, root), "archive", "--workers=2")
    assert contents(tmp_path / "archive") == contents(tmp_path / "folder")
    assert classes("archive") == ["bird", "cat", "cat.2", "dog"]


def test_a_path_goes_on_inside_the_archive(tmp_path, photos):
    make_tree(tmp_path / "all", ["photos2/cat/9.jpg", "__MACOSX/photos/cat/._1.jpg"])
    shutil.make_archive("a", "zip", "all")
    pack("images", photos, "folder")
    pack("images", "a.zip/photos", "archive")
    assert labels("archive") == labels("folder")
    assert "holds no images" in refusal("images", "a.zip/gone", "other")


def test_bad_members_cost_only_themselves(tmp_path, photos):
    with zipfile.ZipFile("a.zip", "w") as archive, pytest.warns(UserWarning, match="Duplicate"):
        for name in ("a/good.jpg", "a/spoilt.jpg", "b\\good.jpg", "a/good.jpg"):
            archive.writestr(name, picture(name))
        archive.writestr("b/lzma.jpg", picture("x"), zipfile.ZIP_LZMA)
    spoilt = picture("a/spoilt.jpg")
    whole = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(whole.replace(spoilt, spoilt[:-9] + b"x" + spoilt[-8:]))
    pack("images", "a.zip", "out", "--on-error=skip")
    assert labels("out") == {"a/good.jpg": 0, "b/good.jpg": 1}
    causes = skipped(tmp_path / "out")
    assert "twice" in causes["a.zip/a/good.jpg"] and "CRC" in causes["a.zip/a/spoilt.jpg"]
    assert "unzip it first" in causes["a.zip/b/lzma.jpg"]


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_a_cut_or_oversized_archive_is_refused(tmp_path, photos, monkeypatch, form):
    archive = tmp_path / shutil.make_archive("a", form, photos)
    with monkeypatch.context() as patch:
        patch.setattr(recordio.limits, "record_bytes", 100)
        assert re.search(
            r"\.jpg: [\d,]+ bytes is over the limit", refusal("images", archive, "out")
        )
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 3])
    assert "cannot be read as a" in refusal("images", archive, "out", "--on-error=skip")


@pytest.fixture
def inputs(tmp_path, photos, golden):
    frame = pandas.DataFrame({"x": ["a", "b"]})
    frame.to_parquet("a.parquet")
    frame.to_excel("a.xlsx")
    np.savez("a.npz", x=np.ones(2))
    h5py.File("a.h5", "w").close()
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        archive.add(photos)
    shutil.copy(golden / "mxnet/plain.rec", "a.rec")
    shutil.copy(golden / "coco/annotations.json", "a.json")
    recordio.pack(frame, "dataset")


TAKERS = {
    "a.parquet": "table",
    "a.xlsx": "table",
    "a.npz": "arrays",
    "a.h5": "arrays",
    "a.tar.gz": "webdataset",
    "a.rec": "mxnet",
    "a.json": "coco",
    "all/photos": "images",
}


@pytest.mark.parametrize("kind", sorted({*TAKERS.values(), "files", "tfrecord", "yolo"} - {"coco"}))
def test_an_input_of_the_wrong_kind_names_the_command_that_takes_it(inputs, kind):
    also_right = {("images", "a.tar.gz"), ("files", "all/photos"), ("yolo", "all/photos")}
    for name, taker in TAKERS.items():
        if taker != kind and (kind, name) not in also_right:
            assert f"which `recordio pack {taker}`" in refusal(kind, name, "out"), name


def test_so_do_the_commands_that_take_a_dataset(inputs):
    assert "`recordio pack mxnet` takes" in fail("info", "--json", "a.rec")
    assert "`recordio pack table` takes" in fail("export", "a.parquet", "b.parquet")
    assert "is a dataset already" in refusal("table", "dataset", "out")
    assert "recordio pack" not in fail("show", "dataset", "9")
