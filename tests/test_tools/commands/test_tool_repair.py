"""`verify` and `repair`, which share a scanner, and so are tried on the same damage."""

import json
import os
import shutil
import struct

import numpy as np
import pytest
from cli_runner import fail, run_process, succeed
from image_files import noise, save
from shard_files import (
    bytes_list,
    delimited,
    exact,
    files_in,
    flip,
    frame_offsets,
    framed,
    int32_list,
    message,
    numbered,
    patch,
    read_all,
    remove_sidecars,
    sealed,
    swap,
    write,
    write_by_hand,
    write_plain,
)

import recordio

RECORDS = numbered(12)
SIDECARS = {"all": [], "no idx": ["*.idx"], "no index": ["*.json"], "none": ["*.idx", "*.json"]}


@pytest.fixture
def folder(tmp_path):
    recordio.pack(RECORDS, tmp_path / "data", shards=3, classes=["a", "b"])
    return tmp_path / "data"


@pytest.fixture(params=SIDECARS)
def lose_sidecars(request):
    def lose(folder):
        for pattern in SIDECARS[request.param]:
            for path in folder.glob(pattern):
                path.unlink()
        return folder

    return lose


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def repaired(folder):
    out = folder.with_name("repaired")
    shutil.rmtree(out, ignore_errors=True)
    succeed("repair", folder, out)
    return exact(read_all(out))


def without(records, *lost):
    return exact([record for n, record in enumerate(records) if n not in lost])


def test_a_sound_dataset_verifies_and_is_copied_exactly(tmp_path):
    folder = write(tmp_path / "data", RECORDS, classes=["a"])
    assert "no damage in 12 records, 1 shard" in succeed("verify", folder, "--decode")
    assert "Lost" not in succeed("repair", folder, tmp_path / "out")
    assert files_in(tmp_path / "out") == files_in(folder)


@pytest.mark.parametrize("options", [{"compression": "lz4"}, {"oneflow": True}])
def test_seek_tables_compression_and_oneflow_lists_are_kept(tmp_path, options):
    record = {"photo": recordio.Image(save(noise(99, 99, 3), "JPEG")), "x": np.zeros(500, "f4")}
    recordio.pack([record] * 2, tmp_path / "data", **options)
    succeed("repair", tmp_path / "data", tmp_path / "out")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "data")


def test_all_damage_is_listed_and_reported(folder, tmp_path):
    offsets = frame_offsets(folder / "part-00001")
    flip(folder / "part-00000", 20)
    flip(folder / "part-00001", offsets[1] + 20)
    flip(folder / "part-00001", offsets[3] + 7)
    os.truncate(folder / "part-00002", offsets[2])
    (folder / "part-00000.idx").unlink()
    before = files_in(folder)
    finished = run_process("verify", folder)
    assert finished.returncode == 1 and "recordio repair" in finished.stderr
    assert finished.stdout.splitlines() == [
        "part-00000: record 0 at offset 0 is lost: the bytes are damaged",
        "part-00000.idx: it is missing",
        f"part-00001: record 7 at offset {offsets[3]} has a damaged length, but is intact",
        f"part-00001: record 5 at offset {offsets[1]} is lost: the bytes are damaged",
        f"part-00002: record 10 at offset {offsets[2]} and the 1 after it are lost: "
        "the part was cut short",
        f"part-00002: it has {offsets[2]} bytes, not {offsets[4]}",
    ]
    output = succeed("repair", folder, tmp_path / "out")
    assert finished.stdout in output and "Lost 4 records" in output
    assert exact(read_all(tmp_path / "out")) == without(RECORDS, 0, 5, 10, 11)
    assert recordio.Reader(tmp_path / "out").classes == ["a", "b"]
    report = (tmp_path / "out" / "skipped.jsonl").read_text().splitlines()
    assert [json.loads(line)["cause"][:9] for line in report] == [
        "record 0 ",
        "record 5 ",
        "record 10",
    ]
    assert files_in(folder) == before
    succeed("verify", tmp_path / "out")


@pytest.mark.parametrize("name", ["part-00001", "part-00001.idx", "index.json"])
def test_verify_notices_each_flipped_byte(folder, name):
    for offset in range(0, (folder / name).stat().st_size - 1, 1 if "idx" in name else 3):
        flip(folder / name, offset)
        output = fail("verify", folder)
        assert output.startswith(f"{name}: ") and "has 1 problem." in output
        assert ("recordio repair" if name == "part-00001" else "recordio index") in output
        flip(folder / name, offset)


def nesting(tmp_path):
    """Records that each hold a whole part, whose own records have the very same fields."""
    inner = write(tmp_path / "inner", [{"data": b"in"}, {"data": b"ner"}]) / "part-00000"
    return [{"data": inner.read_bytes() + bytes([n]) * n} for n in (1, 0, 2)]


@pytest.mark.parametrize("mask", [0x01, 0xC0])
def test_any_flipped_byte_costs_its_record_at_most(tmp_path, lose_sidecars, mask):
    records = nesting(tmp_path)
    part = lose_sidecars(write(tmp_path / "data", records)) / "part-00000"
    _, start, end, _ = frame_offsets(part)
    for offset in range(start, end):
        flip(part, offset, mask)
        assert repaired(part.parent) == without(records, *([] if offset < start + 8 else [1]))
        flip(part, offset, mask)


@pytest.mark.parametrize("size", [9, 14, 22])
@pytest.mark.parametrize("filler", [b"\x00", b"\xff"])
def test_a_wiped_head_does_not_expose_nested_frames(tmp_path, lose_sidecars, size, filler):
    records = nesting(tmp_path)
    # With the value's own length wiped, only frames that fill it to its end can be told.
    for number in (0, 1) if size < 20 else (1,):
        folder = lose_sidecars(write(tmp_path / f"data{number}", records))
        start = frame_offsets(folder / "part-00000")[number]
        patch(folder / "part-00000", start, filler * size)
        assert repaired(folder) == without(records, number)


def test_a_cut_does_not_expose_nested_frames(tmp_path, lose_sidecars):
    records = nesting(tmp_path)
    part = lose_sidecars(write(tmp_path / "data", records)) / "part-00000"
    _, _, start, end = frame_offsets(part)
    for size in reversed(range(start, end)):
        os.truncate(part, size)
        assert repaired(part.parent) == without(records, 2)


def test_a_length_that_lands_on_a_later_frame_loses_nothing(folder, lose_sidecars):
    part = lose_sidecars(folder) / "part-00001"
    patch(part, 0, struct.pack("<q", frame_offsets(part)[3] - 8))
    assert repaired(folder) == exact(RECORDS)


@pytest.mark.parametrize(
    ("edit", "lost"),
    [
        (lambda data, at: data[: at[1] + 20] + bytes(at[1]) + data[at[2] + 20 :], [5, 6]),
        (lambda data, at: data[: at[1] + 20] + data[at[1] + 27 :], [5]),
        (lambda data, at: data[: at[1]] + data[at[2] :], [5]),
        (lambda data, at: data[: at[2]] + b"junk" * 20_000 + data[at[2] :], []),
        (lambda data, at: data + b"junk", []),
        (lambda data, at: b"", [4, 5, 6, 7]),
    ],
    ids=["wiped", "bytes removed", "record removed", "inserted", "appended", "emptied"],
)
def test_larger_damage_costs_only_what_it_touched(folder, lose_sidecars, edit, lost):
    part = lose_sidecars(folder) / "part-00001"
    part.write_bytes(edit(part.read_bytes(), frame_offsets(part)))
    fail("verify", folder)
    assert repaired(folder) == without(RECORDS, *lost)


@pytest.mark.parametrize("offset", [3, 33, 64 + 12, 64 + 12 + 7, 64 + 12 + 9])
def test_a_damaged_idx_beside_a_damaged_record_costs_no_more(folder, offset):
    flip(folder / "part-00001", frame_offsets(folder / "part-00001")[3] + 20)
    flip(folder / "part-00001.idx", offset)
    assert repaired(folder) == without(RECORDS, 7)


def test_a_missing_part(folder, lose_sidecars):
    (lose_sidecars(folder) / "part-00001").unlink()
    output = fail("verify", folder)
    assert "part-00001: it is missing" in output or "skip 1 part" in output
    assert repaired(folder) == without(RECORDS, 4, 5, 6, 7)
    assert recordio.Reader(folder.with_name("repaired")).classes == ["a", "b"]


def test_swapped_parts_go_back_in_order(folder):
    swap(folder / "part-00001", folder / "part-00002")
    assert "part-00001: its records are in the file part-00002" in fail("verify", folder)
    assert repaired(folder) == exact(RECORDS)


@pytest.mark.parametrize("has_idx", [True, False])
@pytest.mark.parametrize("source", ["data", "other"])
def test_a_part_replaced_by_another_neither_repeats_nor_intrudes(folder, tmp_path, source, has_idx):
    recordio.pack(numbered(12, 50), tmp_path / "other", shards=3)
    shutil.copy(tmp_path / source / "part-00002", folder / "part-00001")
    if not has_idx:
        (folder / "part-00001.idx").unlink()
    assert repaired(folder) == without(RECORDS, 4, 5, 6, 7)


def test_an_unlisted_part_is_reported_and_left(folder):
    shutil.copy(folder / "part-00002", folder / "part-00003")
    assert "part-00003: index.json does not list it" in fail("verify", folder)
    assert repaired(folder) == exact(RECORDS)


def test_without_an_index_a_stray_first_record_does_not_set_the_fields(folder, tmp_path):
    remove_sidecars(folder)
    shutil.copy(write(tmp_path / "other", [{"z": 1}]) / "part-00000", folder / "part-00000")
    assert repaired(folder) == exact(RECORDS[4:])


class TestPlainOneFlow:
    messages = tuple(message(y=int32_list(n), x=int32_list(*range(n % 3))) for n in range(5))
    records = tuple({"y": n, "x": np.arange(n % 3, dtype=np.int32)} for n in range(5))

    def test_the_golden_folder(self, golden, tmp_path):
        assert "no checksums" in succeed("verify", golden / "ofrecord", "--decode")
        succeed("repair", golden / "ofrecord", tmp_path / "out")
        assert exact(read_all(tmp_path / "out")) == exact(read_all(golden / "ofrecord"))

    @pytest.mark.parametrize("number", [0, 2, 4])
    def test_a_damaged_length_loses_nothing(self, tmp_path, number):
        part = write_plain(tmp_path / "data", self.messages) / "part-0"
        start, first_field = frame_offsets(part)[number], len(message(y=int32_list(0)))
        for length in (0, 10, first_field, 60, 2**60, -1):
            patch(part, start, struct.pack("<q", length))
            assert f"record {number} at offset {start}" in fail("verify", part.parent)
            assert repaired(part.parent) == without(self.records)

    def test_a_wiped_head_costs_that_record(self, tmp_path):
        nested = message(y=int32_list(9), x=bytes_list(framed(*self.messages)))
        part = write_plain(tmp_path / "data", [nested, *self.messages]) / "part-0"
        patch(part, 0, b"\xff" * 12)
        assert repaired(part.parent) == without(self.records)

    def test_once_indexed_a_changed_value_is_noticed(self, tmp_path):
        part = write_plain(tmp_path / "data", self.messages) / "part-0"
        succeed("index", part.parent)
        flip(part, frame_offsets(part)[3] - 1)
        assert "record 2 at" in fail("verify", part.parent)
        assert repaired(part.parent) == without(self.records, 2)


def test_decode_finds_images_that_were_stored_broken(tmp_path):
    cut = save(noise(40, 40, 3), "JPEG")[:-300]
    encoding = delimited(14, b"\x08\x08" + delimited(4, bytes([40, 40])))
    record = sealed(message(photo=bytes_list(cut) + encoding))
    ours = write_by_hand(tmp_path / "ours", {"photo": "image"}, {0: record})
    for folder in (ours, write_plain(tmp_path / "plain", [message(photo=bytes_list(cut))])):
        succeed("verify", folder)
        assert "field 'photo' of record 0 at offset 0" in fail("verify", folder, "--decode")


def test_repair_destroys_nothing(folder, tmp_path):
    other = write(tmp_path / "other", numbered(1))
    before = files_in(tmp_path)
    assert "also a source" in fail("repair", folder, folder, "--overwrite")
    assert "not empty" in fail("repair", folder, other)
    assert "not a dataset" in fail("repair", tmp_path / "typo", tmp_path / "out")
    assert files_in(tmp_path) == before
    os.truncate(other / "part-00000", 5)
    assert "no intact record" in fail("repair", other, folder, "--overwrite")
    assert exact(read_all(folder)) == exact(RECORDS)
