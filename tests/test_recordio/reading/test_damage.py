import json
import os
import pickle
import shutil
import sys

import pytest
from cli_runner import succeed
from shard_files import (
    exact,
    flip,
    frame_offsets,
    int32_list,
    message,
    numbered,
    patch,
    read_all,
    remove_sidecars,
    swap,
    write,
    write_index,
    write_plain,
)

import recordio

RECORDS = numbered(9)


@pytest.fixture
def folder(tmp_path):
    """Three shards of three records, all of one size."""
    recordio.pack(RECORDS, tmp_path / "data", shards=3)
    return tmp_path / "data"


def attempt(read):
    try:
        return read()
    except recordio.RecordError:
        return None


def streamed(reader, records):
    """How many records come before an error or the end. Wrong data fails the test."""
    found = []
    finished = attempt(lambda: found.extend(reader) or True)
    assert exact(found) == exact(records[: len(found)])
    assert not finished or len(found) == len(records)
    return len(found)


def unreadable(reader, records=RECORDS):
    """The records that raise. Wrong data, by any way of reading, fails the test."""
    found = [attempt(lambda n=n: reader[n]) for n in range(len(records))]
    lost = [n for n, record in enumerate(found) if record is None]
    for record, original in zip(found, records, strict=True):
        assert record is None or exact(record) == exact(original)
    batch = attempt(lambda: reader.read(range(len(records)), list(records[0])))
    assert batch is None if lost else exact(batch) == exact(records)
    assert streamed(reader, records) == min(lost, default=len(records))
    return lost


def each_flip(path, masks=(0x01, 0x80)):
    for offset in range(path.stat().st_size):
        for mask in masks:
            flip(path, offset, mask)
            yield offset
            flip(path, offset, mask)


def each_cut(path):
    original = path.read_bytes()
    for size in reversed(range(len(original))):
        os.truncate(path, size)
        yield size
    path.write_bytes(original)


def record_at(offsets, offset):
    return sum(start <= offset for start in offsets) - 1


def test_each_flipped_byte_of_a_part_costs_its_record_alone(folder):
    offsets = frame_offsets(folder / "part-00001")
    for offset in each_flip(folder / "part-00001"):
        assert unreadable(recordio.Reader(folder)) == [3 + record_at(offsets, offset)]


def test_each_cut_of_a_part_costs_the_records_after_it(folder):
    offsets = frame_offsets(folder / "part-00001")
    for size in each_cut(folder / "part-00001"):
        assert unreadable(recordio.Reader(folder)) == list(range(3 + record_at(offsets, size), 6))


@pytest.mark.parametrize("damage", [each_flip, each_cut])
@pytest.mark.parametrize("name", ["part-00001.idx", "index.json"])
def test_damage_to_a_sidecar_never_gives_wrong_data(folder, name, damage):
    size, unnoticed = (folder / name).stat().st_size, set()
    for offset in damage(folder / name):
        reader = attempt(lambda: recordio.Reader(folder))
        if reader is not None and not unreadable(reader):
            unnoticed.add(offset)
    # The last entry's check, and the last line break, say nothing.
    assert unnoticed <= set(range(size - 4, size))


def test_each_flipped_byte_of_an_indexed_plain_part_is_detected(tmp_path):
    write_plain(tmp_path, [message(y=int32_list(n)) for n in range(3)])
    succeed("index", tmp_path)
    offsets, records = frame_offsets(tmp_path / "part-0"), [{"y": n} for n in range(3)]
    for offset in each_flip(tmp_path / "part-0"):
        assert unreadable(recordio.Reader(tmp_path), records) == [record_at(offsets, offset)]


def test_without_sidecars_a_damaged_record_never_passes_as_a_plain_one(tmp_path):
    records = [{"text": "first"}, {"text": "second"}]
    remove_sidecars(write(tmp_path, records))
    for _ in each_flip(tmp_path / "part-00000", [1 << bit for bit in range(8)]):
        reader = attempt(lambda: recordio.Reader(tmp_path))
        assert reader is None or streamed(reader, records) < 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda part, start: flip(part, start + 30), "checksum"),
        (lambda part, start: flip(part, start), "frame claims"),
        (os.truncate, "cut short"),
    ],
    ids=["payload", "length", "cut at a boundary"],
)
def test_the_error_gives_shard_record_and_offset(folder, damage, cause):
    part = folder / "part-00001"
    start = frame_offsets(part)[2]
    damage(part, start)
    with pytest.raises(recordio.CorruptRecordError, match=f"{cause}.*recordio repair") as caught:
        read_all(folder)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.shard, error.record, error.offset) == (str(part), 5, start)
    assert f"{part}: record 5 at offset {start}" in str(error)


def test_verify_false_skips_the_checksum(folder):
    patch(folder / "part-00000", (folder / "part-00000").read_bytes().index(b"record"), b"R")
    assert recordio.Reader(folder, verify=False)[0]["text"] == "Record 0000"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("part-00001.idx", "index"), ("index.json", "index"), ("part-00001", "repair")],
)
def test_a_missing_file_is_named_on_opening(folder, name, remedy):
    (folder / name).unlink()
    with pytest.raises(recordio.RecordError, match=f"{name} is missing.*recordio {remedy}"):
        recordio.Reader(folder)


def test_the_idx_of_another_shard_is_detected(folder):
    shutil.copy(folder / "part-00000.idx", folder / "part-00001.idx")
    reader = recordio.Reader(folder)
    assert unreadable(reader) == [3, 4, 5]
    with pytest.raises(recordio.RecordError, match="00001.idx.*another shard.*recordio index"):
        reader[3]


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("suffixes", [[""], ["", ".idx"]])
def test_swapped_parts_of_one_size_are_detected(folder, suffixes, verify):
    assert frame_offsets(folder / "part-00000") == frame_offsets(folder / "part-00002")
    for suffix in suffixes:
        swap(folder / f"part-00000{suffix}", folder / f"part-00002{suffix}")
    assert unreadable(recordio.Reader(folder, verify=verify)) == [0, 1, 2, 6, 7, 8]


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("shift", [1, -1])
def test_idx_entries_that_moved_are_detected(folder, shift, verify):
    data = (folder / "part-00001.idx").read_bytes()
    header, entries = data[:64], data[64:]
    (folder / "part-00001.idx").write_bytes(header + entries[12 * shift :] + entries[: 12 * shift])
    assert unreadable(recordio.Reader(folder, verify=verify)) == [3, 4, 5]
    succeed("index", folder)
    assert unreadable(recordio.Reader(folder)) == []


@pytest.mark.parametrize(
    "name", ["../part-00000", "/data/part-00000", "..\\part-00000", "C:part-00000", "..", ""]
)
def test_a_shard_name_cannot_leave_the_folder(folder, name):
    content = json.loads((folder / "index.json").read_text())
    content["shards"][0]["name"] = name
    write_index(folder, content)
    with pytest.raises(recordio.RecordError, match="not a file in its folder"):
        recordio.Reader(folder)


def test_a_newer_version_is_told_from_a_damaged_digit(folder):
    content = {**json.loads((folder / "index.json").read_text()), "version": 3}
    (folder / "index.json").write_text(json.dumps(content))
    with pytest.raises(recordio.RecordError, match="recordio index"):
        recordio.Reader(folder)
    write_index(folder, content)
    with pytest.raises(recordio.RecordError, match="version 3.*Upgrade"):
        recordio.Reader(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be changed")
@pytest.mark.parametrize("warm", [True, False], ids=["after a read", "before any read"])
class TestUnderAnOpenReader:
    # Several pages each, as reading a mapped page beyond a file's end is what raises SIGBUS.
    records = tuple({"number": n, "data": bytes([n]) * 9000} for n in range(6))

    @pytest.fixture
    def reader(self, tmp_path, warm):
        recordio.pack(self.records, tmp_path / "data", shards=2)
        recordio.pack(self.records[::-1], tmp_path / "other", shards=2)
        reader = recordio.Reader(tmp_path / "data")
        assert not warm or self.lost(reader) == []
        return reader

    def lost(self, reader):
        return unreadable(reader, list(self.records))

    def test_a_part_is_cut_and_restored(self, reader, tmp_path):
        part = tmp_path / "data" / "part-00001"
        original = part.read_bytes()
        for size, lost in [(len(original) - 1, [5]), (10_000, [4, 5]), (0, [3, 4, 5])]:
            os.truncate(part, size)
            assert self.lost(reader) == lost
        part.write_bytes(original)
        assert self.lost(reader) == []

    def test_an_idx_is_cut(self, reader, tmp_path):
        os.truncate(tmp_path / "data" / "part-00001.idx", 0)
        assert self.lost(reader) in ([], [3, 4, 5])

    def test_the_files_are_rewritten_in_place(self, reader, tmp_path):
        shutil.copytree(tmp_path / "other", tmp_path / "data", dirs_exist_ok=True)
        assert self.lost(reader) == list(range(6))

    def test_the_dataset_is_overwritten(self, reader, tmp_path):
        recordio.pack(self.records[::-1], tmp_path / "data", shards=2, overwrite=True)
        assert self.lost(reader) in ([], list(range(6)))

    def test_the_dataset_is_deleted(self, reader, tmp_path):
        shutil.rmtree(tmp_path / "data")
        assert self.lost(reader) in ([], list(range(6)))

    def test_an_append_goes_unseen(self, reader, tmp_path):
        write(tmp_path / "data", self.records, append=True)
        assert (len(reader), self.lost(reader)) == (6, [])
