"""`recordio pack files`: files that share a stem make a record."""

import gzip
import io
import unicodedata

import numpy as np
import pytest
from pack_inputs import classes, contents, make_tree, pack, picture, records, refusal, skipped
from shard_files import exact

import recordio
from loader import RecordDataset


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packed(*arguments):
    pack("files", *arguments, "out", "--overwrite", "--no-shuffle")
    return {record.pop("__key__"): record for record in records("out")}


def captioned(key, suffix=".jpg"):
    return {key + suffix: picture(key, suffix.lower()), f"{key}.txt": f"about {key}".encode()}


def test_stems_with_dots_and_in_subfolders_pair_rightly(tmp_path):
    keys = ["a", "a.1", "a.k", "x/a", "y/a", "y/z/a b"]
    make_tree(
        tmp_path / "in", {name: data for key in keys for name, data in captioned(key).items()}
    )
    make_tree(tmp_path / "in", {".DS_Store": b"", "LICENSE": b""})
    assert packed("in") == {
        key: {"jpg": recordio.Image(picture(key)), "txt": f"about {key}"} for key in keys
    }
    pack("files", "in", "workers", "--workers=2", "--no-shuffle")
    assert contents(tmp_path / "workers") == contents(tmp_path / "out")


def test_formats_that_stand_for_each_other_share_a_field(tmp_path):
    make_tree(tmp_path / "in", captioned("a") | captioned("b", ".PNG"))
    make_tree(tmp_path / "in", {"a.wav": b"1", "b.flac": b"2", "a.cls": b"3\r\n", "b.cls": b"4"})
    image = recordio.Image(picture("b", ".png"))
    assert packed("in")["b"] == {"cls": 4, "audio": b"2", "image": image, "txt": "about b"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_and_names_as_other_systems_save_them(tmp_path, encoding):
    decomposed = unicodedata.normalize("NFD", "é.wav")
    make_tree(tmp_path / "in", {decomposed: b"RIFF", "é.txt": "né".encode(encoding)})
    assert packed("in") == {"é": {"txt": "né", "wav": b"RIFF"}}
    (tmp_path / "in/é.txt").write_bytes("né".encode("cp1252"))
    assert "--encoding" in refusal("files", "in", "other")
    assert packed("in", "--encoding=cp1252")["é"]["txt"] == "né"


def test_named_folders_are_fields_and_a_mask_keeps_its_values(tmp_path):
    mask = picture("m", ".png", (8, 8))
    make_tree(tmp_path, {"photos/x/a.1.jpg": picture("a"), "masks/x/a.1.png": mask})
    assert list(packed("image=photos", "mask=masks")["x/a.1"]) == ["image", "mask"]
    assert RecordDataset("out")[0]["mask"].shape == (8, 8, 1)
    (tmp_path / "masks/x/a.1.png").rename(tmp_path / "masks/x/a.1_seg.png")
    (tmp_path / "masks/x/a.1_color.png").write_bytes(b"")
    assert "has its stem" in refusal("files", "image=photos", "mask=masks", "other")
    assert bytes(packed("image=photos", "mask=masks/*_seg.png")["x/a.1"]["mask"]) == mask


def test_videos_take_their_labels_from_their_folders(tmp_path):
    make_tree(tmp_path / "in", {"run/a.mp4": b"1", "jump/a.avi": b"2", "jump/deep/b.mp4": b"3"})
    assert [list(it.values()) for it in packed("in").values()] == [[b"2", 0], [b"3", 0], [b"1", 1]]
    assert classes("out") == ["jump", "run"]
    make_tree(tmp_path / "more", {"run/c.mp4": b"4", "run/d.avi": b"5"})
    pack("files", "more", "val", "--classes-from=out")
    pack("files", "more", "out", "--append")
    assert [it["class/label"] for it in records("val") + records("out")[3:]] == [1] * 4
    assert "class/label" not in packed("in", "--no-class-folders")["run/a"]


def test_volumes_of_differing_shapes(tmp_path):
    volumes = {"a": np.ones((2, 3, 4), "f4"), "b.v2": np.zeros((5, 1, 1), "f4")}
    (tmp_path / "in").mkdir()
    np.save("in/a.npy", volumes["a"])
    np.save(file := io.BytesIO(), volumes["b.v2"])
    (tmp_path / "in/b.v2.npy.gz").write_bytes(gzip.compress(file.getvalue()))
    assert exact(packed("in")) == exact({key: {"npy": it} for key, it in volumes.items()})
    np.save("in/a.npy", np.array([{}], object))
    assert "pickled" in refusal("files", "in", "other")


def test_a_file_with_no_partner_is_bad_unless_its_field_is_optional(tmp_path):
    make_tree(tmp_path / "in", captioned("a") | captioned("b") | {"c.jpg": picture("c")})
    assert "in/c.jpg: no txt file has its stem (--optional txt" in refusal("files", "in", "other")
    assert packed("in", "--optional=txt")["c"]["txt"] is None
    (tmp_path / "in/notes.md").write_bytes(b"")
    assert list(packed("in", "--on-error=skip")) == ["a", "b"]
    assert list(skipped(tmp_path / "out")) == ["in/c.jpg", "in/notes.md"]


def test_unnamed_folders_follow_one_another(tmp_path):
    make_tree(tmp_path, captioned("one/a") | captioned("two/a"))
    assert [it["txt"] for it in packed("one", "two").values()] == ["about one/a", "about two/a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in", "x=in"], "each folder as NAME=FOLDER"),
        (["in", "./in"], "given twice"),
        (["x=in"], "both in/a.jpg and in/a.txt would be its x"),
        (["x=gone"], "is not a folder"),
        (["in", "--optional=wav"], "there is no 'wav'"),
        (["in", "--class-folders"], "beside the class folders"),
        (["x=in/*.wav"], "holds no such files"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    make_tree(tmp_path / "in", captioned("a"))
    assert message in refusal("files", *arguments, "out")


def test_a_class_list_does_not_override_no_class_folders():
    assert "not both" in refusal("files", ".", "out", "--classes-from=a", "--no-class-folders")


def test_files_that_only_together_exceed_a_record_are_not_read(tmp_path, monkeypatch):
    make_tree(tmp_path, {"a/1.bin": bytes(600), "a/1.dat": bytes(600)})
    (tmp_path / "a.jsonl").write_text('{"files": ["a/1.bin", "a/1.dat"]}')
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    # Once they are read, the size includes the record's own bytes.
    assert "1.bin: 1,200 bytes is over the limit" in refusal("files", "a", "out")
    assert "line 1: 1,200 bytes is over" in refusal("table", "a.jsonl", "out", "--embed=files")
