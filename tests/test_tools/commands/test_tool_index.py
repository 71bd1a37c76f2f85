import json
import os
import shutil

import pytest
from cli_runner import fail, succeed
from shard_files import (
    files_in,
    flip,
    frame_offsets,
    int32_list,
    message,
    numbered,
    remove_sidecars,
    swap,
    write,
    write_index,
    write_plain,
)

import recordio


@pytest.fixture
def folder(tmp_path):
    recordio.pack(numbered(9), tmp_path / "data", shards=3, classes=["a", "图"])
    return tmp_path / "data"


def refusal(folder):
    before = files_in(folder)
    output = fail("index", folder)
    assert files_in(folder) == before and not (folder / ".packing").exists()
    return output


@pytest.mark.parametrize(
    "lose",
    [
        remove_sidecars,
        lambda folder: (folder / "index.json").unlink(),
        lambda folder: os.truncate(folder / "index.json", 50),
        lambda folder: flip(folder / "index.json", 16),
        lambda folder: (folder / "part-00001.idx").unlink(),
        lambda folder: flip(folder / "part-00001.idx", 73),
        lambda folder: swap(folder / "part-00001.idx", folder / "part-00002.idx"),
    ],
)
def test_lost_sidecars_come_back_byte_for_byte(folder, lose):
    write(folder, [dict(reversed(numbered(1)[0].items()))], append=True, classes=["a", "图", "c"])
    write(folder, numbered(2), append=True, compression="lz4")
    original = files_in(folder)
    times = [path.stat().st_mtime_ns for path in sorted(folder.glob("part-?????"))]
    lose(folder)
    assert "12 records in 5 shards" in succeed("index", folder)
    assert files_in(folder) == original
    assert [path.stat().st_mtime_ns for path in sorted(folder.glob("part-?????"))] == times
    assert "wrote 0 files" in succeed("index", folder / "index.json")


def cut_at_a_boundary(folder):
    os.truncate(folder / "part-00001", frame_offsets(folder / "part-00001")[2])


@pytest.mark.parametrize("witness", ["index.json", "*.idx"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_at_a_boundary, "2 records, not 3"),
        (lambda folder: swap(folder / "part-00001", folder / "part-00002"), "other contents"),
        (lambda folder: (folder / "part-00001").unlink(), "part-00001 is missing"),
        (lambda folder: (folder / "part-00002").unlink(), "part-00002 is missing"),
        (lambda folder: flip(folder / "part-00002", 20), "record 6 at offset 0"),
    ],
)
def test_parts_that_a_sidecar_contradicts_are_not_blessed(folder, damage, cause, witness):
    for path in {*folder.glob("*.idx"), folder / "index.json"} - set(folder.glob(witness)):
        path.unlink()
    damage(folder)
    output = refusal(folder)
    assert cause in output and "recordio repair" in output


def test_a_changed_plain_part_is_not_blessed(tmp_path):
    succeed("index", write_plain(tmp_path, [message(y=int32_list(1))]))
    write_plain(tmp_path, [message(y=int32_list(2))])
    assert "other contents" in refusal(tmp_path)


def test_an_unlisted_part_is_not_taken_in(folder):
    shutil.copy(folder / "part-00002", folder / "part-00003")
    assert "part-00003 is not in the index" in refusal(folder)


@pytest.mark.parametrize(
    ("records", "classes", "cause"),
    [([{"other": 1}], None, "another dataset"), (numbered(1), ["图", "a"], "other class names")],
)
def test_parts_of_two_datasets_are_refused(folder, tmp_path, records, classes, cause):
    remove_sidecars(folder)
    other = write(tmp_path / "other", records, classes=classes)
    shutil.copy(other / "part-00000", folder / "part-00003")
    assert cause in refusal(folder)


def test_a_newer_or_foreign_index_is_not_replaced(folder):
    write_index(folder, {**json.loads((folder / "index.json").read_text()), "version": 3})
    assert "Upgrade" in refusal(folder)
    (folder / "index.json").write_text('{"shards": [], "version": 2}')
    assert "another program's" in refusal(folder)


def test_an_unfinished_pack_is_refused(tmp_path):
    with pytest.raises(recordio.RecordError):
        write(tmp_path, [*numbered(5), {}], shard_size=200)
    before = files_in(tmp_path)
    assert "unfinished pack" in fail("index", tmp_path)
    assert files_in(tmp_path) == before


def test_it_takes_the_lock(folder):
    with recordio._storage.open_folder(folder).lock(".packing"):
        assert "another pack" in fail("index", folder)


def test_no_dataset_and_an_empty_one(tmp_path):
    assert "not a dataset" in fail("index", tmp_path / "typo" / "data")
    assert not (tmp_path / "typo").exists()
    assert "0 records" in succeed("index", write(tmp_path, []))
