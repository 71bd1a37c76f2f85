"""`recordio pack mxnet`, on files that MXNet's own writer made."""

import shutil

import numpy as np
import pytest
from pack_inputs import classes, pack, records, refusal, skipped
from shard_files import exact

import recordio


def image(number, end=b""):
    """Its pixels hold the magic number twice, so the writer cut each record in three."""
    return recordio.Image(b"P5\n12 1\n255\n" + b"\x0a\x23\xd7\xce" * 2 + bytes([number] * 4) + end)


@pytest.fixture
def files(tmp_path, golden, monkeypatch):
    monkeypatch.chdir(shutil.copytree(golden / "mxnet", tmp_path / "files"))
    return tmp_path / "files"


def packed(*arguments):
    pack("mxnet", *arguments, "out", "--no-shuffle", "--overwrite")
    return records("out")


def test_records_are_joined_around_the_magic_number(files):
    (files / "names.txt").write_text("\n".join("abcdefgh"))
    assert exact(packed("plain.rec", "--classes-from=names.txt")) == exact(
        [
            {"encoded": image(0), "class/label": 7, "id": 0},
            {"encoded": image(1, b"\n"), "class/label": 0, "id": 1},
        ]
    )
    assert classes("out") == list("abcdefgh")
    (files / "names.txt").write_text("a\nb")
    assert "2 classes" in refusal("mxnet", "plain.rec", "other", "--classes-from=names.txt")


def test_a_class_list_may_have_another_encoding(files):
    (files / "names.txt").write_text("\n".join("ébcdefgh"), "cp1252")
    assert "--encoding" in refusal("mxnet", "plain.rec", "out", "--classes-from=names.txt")
    packed("plain.rec", "--classes-from=names.txt", "--encoding=cp1252")
    assert classes("out")[0] == "é"
    assert "needs a file" in refusal("mxnet", "plain.rec", "other", "--encoding=cp1252")


def test_several_labels_are_an_array(files):
    found = [record["labels"] for record in packed("several.rec", "plain.rec")]
    assert exact(found) == exact(list(map(np.float32, [[0.5, 2], [1, 2, 3], [7], [0]])))


def test_insightfaces_header_and_identities_are_no_samples(files):
    assert "Passed over 3 records" in pack("mxnet", "faces.rec", "out", "--workers=2")
    found = {it["id"]: (it["encoded"], it["class/label"]) for it in records("out")}
    assert found == {1: (image(1), 0), 2: (image(2), 0), 3: (image(3), 1)}


def test_a_file_cut_at_any_length_is_refused(files):
    whole = (files / "faces.rec").read_bytes()
    for length in range(1, len(whole), 3):
        (files / "faces.rec").write_bytes(whole[:length])
        assert "truncated" in refusal("mxnet", "faces.rec", "out"), length


def test_damage_costs_the_rest_of_its_file(files):
    whole = (files / "plain.rec").read_bytes()
    (files / "plain.rec").write_bytes(whole[:-16] + b"x" + whole[-15:])
    assert len(packed("plain.rec", "--on-error=skip")) == 1
    assert list(skipped(files / "out")) == ["plain.rec, record 1 and all after it"]
