"""What is refused when a dataset is opened or read gets its true cause."""

import random
import subprocess
import sys

import pytest
from cli_runner import fail
from shard_files import (
    bytes_list,
    delimited,
    flip,
    int32_list,
    message,
    numbered,
    read_all,
    remove_sidecars,
    sealed,
    write,
    write_by_hand,
)

import recordio
from loader import DataLoader, RecordDataset, RecordStream

pytest_plugins = ["remote_fixtures"]

NUMBER = int32_list(5) + delimited(14, b"\x08\x04")
LATER = {
    "kind": bytes_list(b"new") + delimited(14, b"\x08\x0c"),
    "dtype": bytes_list(b"ab") + delimited(14, b"\x08\x07" + delimited(3, b"int4")),
    "list": delimited(6, b"") + delimited(14, b"\x08\x04"),
}


def from_later_release(folder, form="kind", at=1):
    placed, offset = {}, 0
    for number in range(3):
        placed[offset] = data = sealed(message(n=NUMBER, v=LATER[form] if number == at else NUMBER))
        offset += 8 + len(data)
    return write_by_hand(folder, {"n": "int", "v": "int"}, placed)


@pytest.mark.parametrize("form", LATER)
def test_readers_advise_an_upgrade_and_never_skip(tmp_path, form):
    folder = from_later_release(tmp_path / "d", form)
    reader = recordio.Reader(folder)
    assert reader.read([1], ["n"]) == [{"n": 5}]
    for read in (
        lambda: reader[1],
        lambda: list(reader),
        lambda: reader.read([0, 1], ["v"]),
        lambda: list(RecordStream(folder)),
        lambda: list(DataLoader(RecordDataset(folder), batch_size=3, on_error="skip")),
        lambda: list(DataLoader(RecordStream(folder), on_error="skip", num_workers=1)),
        lambda: recordio.pack(reader, tmp_path / "out", on_error="skip"),
    ):
        with pytest.raises(recordio.StorageError, match="record 1 of .*field 'v'.*Upgrade"):
            read()


@pytest.mark.parametrize("is_also_damaged", [False, True])
def test_verify_and_repair_advise_an_upgrade(tmp_path, is_also_damaged):
    folder = from_later_release(tmp_path / "d")
    if is_also_damaged:
        flip(folder / "part-00000", 12)
    for output in (fail("verify", folder), fail("repair", folder, tmp_path / "out")):
        assert "Upgrade" in output and "recordio repair" not in output
    assert not (tmp_path / "out/index.json").exists()


@pytest.mark.parametrize("form", LATER)
def test_parts_without_an_index_get_the_same_advice(tmp_path, form):
    folder = from_later_release(tmp_path / "d", form, at=0)
    remove_sidecars(folder)
    for command in ("index", "verify", "info", "show"):
        assert "Upgrade" in fail(command, folder)


def test_a_kind_that_damage_made_is_damage(tmp_path):
    part = write(tmp_path / "d", [{"v": 5}]) / "part-00000"
    flip(part, part.read_bytes().index(b"\x72\x02\x08\x04") + 3, 0x10)
    with pytest.raises(recordio.CorruptRecordError):
        recordio.Reader(tmp_path / "d", verify=False)[0]


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("part-00000", "Give its folder"),
        ("part-00000.idx", "Give its folder"),
        ("part-00000/index.json", "Give its folder"),
        ("train.rec", "MXNet"),
        ("train.tar", "`recordio pack`"),
        ("annotations.json", "`recordio pack`"),
    ],
)
def test_a_file_is_told_from_a_dataset(tmp_path, name, remedy):
    path, out = write(tmp_path / "d", numbered(2)) / name, tmp_path / "out"
    if "part" not in name:
        path.write_text("{}")
    for opener in (recordio.Reader, RecordDataset, RecordStream):
        with pytest.raises(recordio.RecordError, match=remedy):
            opener(path)
    for command in ("info", "show", "verify", "index", "bench"):
        assert remedy in fail(command, path)
    for command in ("repair", "merge", "unpack"):
        assert remedy in fail(command, path, out)


@pytest.mark.parametrize("count", [8, 9, 1000])
def test_many_fields_are_found_in_any_order(tmp_path, count):
    records = [{f"f{at}": row * count + at for at in range(count)} for row in range(3)]
    assert read_all(write(tmp_path / "d", records)) == records
    names = random.Random(0).choices(list(records[0]), k=count)  # Some come twice.
    expected = [[record[name] for record in records] for name in names]
    dataset = RecordDataset(tmp_path / "d", names)
    assert [column.tolist() for column in next(iter(DataLoader(dataset, 3)))] == expected
    assert list(dataset[1]) == [column[1] for column in expected]


def test_an_object_is_told_from_a_dataset(s3, url):
    recordio.pack(numbered(2), url, storage_options=s3.options)
    for name, cause in ("part-00000", "Give its folder"), ("absent", "no index.json and no part"):
        with pytest.raises(recordio.RecordError, match=cause):
            recordio.Reader(f"{url}/{name}", storage_options=s3.options)


def test_a_path_needs_no_network_library(tmp_path):
    code = (
        "import sys, recordio; recordio.pack([{'x': 1}], 'a'); recordio.Reader('a')[0]; "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"urllib.request", "http.client", "recordio._storage.remote"} & {*loaded}
