"""Reading a part of a large value, or the small fields beside it, and nothing more."""

import io
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from cli_runner import succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from image_files import noise, save
from shard_files import (
    delimited,
    exact,
    flip,
    message,
    read_all,
    sealed,
    swap,
    write,
    write_by_hand,
)

import recordio
from loader import DataLoader, RecordDataset
from recordio._common import kernels

pytest_plugins = ["remote_fixtures"]

SHAPE = (24, 50, 300)


def record(number):
    rng = np.random.default_rng(number)
    volume = rng.integers(0, 2**31, SHAPE, np.int32)
    return {"name": f"n{number}", "volume": volume, "audio": rng.bytes(1_200_000), "label": number}


RECORDS = [record(0), record(1), {**record(2), "volume": np.ones((2, 2, 2), "i4"), "audio": b"ab"}]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return recordio.Reader(write(tmp_path_factory.mktemp("large"), RECORDS, classes=["a"]))


@pytest.fixture
def folder(tmp_path):
    recordio.pack(RECORDS, tmp_path / "data", shards=3)
    return tmp_path / "data"


def test_large_records_read_whole_as_any_other(reader):
    assert exact(list(reader)) == exact(RECORDS)
    expected = [{"label": n, "audio": RECORDS[n]["audio"]} for n in (2, 0, 1)]
    assert reader.read([2, 0, 1], ["label", "audio"]) == expected


places = st.lists(st.integers(-24, 23), max_size=4)
keys = (
    numpy_strategies.basic_indices(SHAPE, allow_newaxis=True)
    | numpy_strategies.integer_array_indices(SHAPE)
    | st.tuples(places, st.slices(50), st.integers(0, 299) | st.slices(300))
    | st.tuples(st.integers(0, 23) | st.none() | st.just(True), st.just(...), places)
    | numpy_strategies.arrays(bool, SHAPE[:2])
)


@settings(max_examples=300)
@given(keys)
def test_indexing_gives_what_numpy_gives(reader, key):
    assert exact(reader.array(1, "volume")[key]) == exact(RECORDS[1]["volume"][key])


def test_an_array_handle_behaves_as_an_array(reader):
    volume = reader.array(0, "volume")
    assert (volume.shape, volume.dtype, volume.ndim, len(volume)) == (SHAPE, np.int32, 3, 24)
    assert exact(np.asarray(pickle.loads(pickle.dumps(volume)))) == exact(RECORDS[0]["volume"])
    assert volume[:1].flags.writeable
    with pytest.raises(IndexError):
        volume[24]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 1_300_000), st.integers(-1, 70_000)), max_size=6))
def test_a_file_handle_gives_the_bytes_at_any_place(reader, reads):
    audio = RECORDS[0]["audio"]
    with reader.open(0, "audio") as file:
        assert file.seek(0, os.SEEK_END) == len(audio)
        for start, size in reads:
            file.seek(start)
            assert file.read(size) == audio[start:][: None if size < 0 else size]


def test_a_file_handle_serves_text_and_archives(tmp_path):
    text, archive = "".join(f"line {n}\n" for n in range(150_000)), io.BytesIO()
    np.savez(archive, a=np.arange(200_000), b=np.ones(3))
    reader = recordio.Reader(write(tmp_path, [{"text": text.encode(), "npz": archive.getvalue()}]))
    assert b"".join(reader.open(0, "text").readlines()).decode() == text
    assert io.TextIOWrapper(reader.open(0, "text"), "utf-8").readlines() == text.splitlines(True)
    assert np.load(reader.open(0, "npz"))["a"].sum() == sum(range(200_000))


@pytest.mark.parametrize("options", [{}, {"compression": "lz4"}, {"oneflow": True}])
def test_handles_work_for_any_way_of_storing(tmp_path, options):
    photo = recordio.Image(save(noise(700, 600, 3), "BMP"))
    records = [
        {"x": np.arange(300_000, dtype="i4") % 7, "file": photo},
        {"x": np.array(5, "i4"), "file": None},
    ]
    recordio.pack(records, tmp_path, **options)
    reader = recordio.Reader(tmp_path)
    assert exact(reader.array(0, "x")[-9::2]) == exact(records[0]["x"][-9::2])
    assert exact(reader.array(1, "x")[()]) == exact(np.int32(5))
    assert (reader.open(0, "file").read(), reader.open(1, "file")) == (bytes(photo), None)


def test_a_large_record_of_the_first_release_is_read_whole(tmp_path):
    audio = RECORDS[0]["audio"]
    feature = delimited(1, delimited(1, audio)) + delimited(14, b"\x08\x02")
    write_by_hand(tmp_path, {"audio": "bytes"}, {0: sealed(message(audio=feature))})
    assert recordio.Reader(tmp_path).open(0, "audio").read() == audio


def test_the_wrong_kind_of_field_names_the_right_call(reader):
    with pytest.raises(recordio.RecordError, match="call reader.array"):
        reader.open(0, "volume")
    with pytest.raises(recordio.RecordError, match="'label' .* is int.*Read it whole"):
        reader.array(0, "label")


def test_damage_spoils_only_the_reads_that_touch_it(folder):
    flip(folder / "part-00000", 12 * 50 * 300 * 4)
    reader = recordio.Reader(folder)
    volume = reader.array(0, "volume")
    assert exact(volume[:11]) == exact(RECORDS[0]["volume"][:11])
    assert reader.read([0], ["label", "name"]) == [{"label": 0, "name": "n0"}]
    for read in (lambda: volume[11:13], lambda: reader[0], lambda: reader.read([0], ["volume"])):
        with pytest.raises(recordio.CorruptRecordError, match="part-00000"):
            read()


def parts_or_errors(folder):
    """How many of three partial reads fail. A wrong result fails the test."""
    reader, original, errors = recordio.Reader(folder), RECORDS[0], 0
    for read, expected in [
        (lambda: reader.array(0, "volume")[...], original["volume"]),
        (lambda: reader.open(0, "audio").read(), original["audio"]),
        (lambda: reader.read([0], ["name", "label"]), [{"name": "n0", "label": 0}]),
    ]:
        try:
            assert exact(read()) == exact(expected)
        except recordio.RecordError:
            errors += 1
    return errors


def test_no_flip_or_cut_gives_a_wrong_part(folder):
    part = folder / "part-00000"
    size, between = part.stat().st_size, 4 * np.prod(SHAPE) + 30
    inside = [*range(8, 50), *range(between, between + 60), *range(size - 720, size - 5, 7)]
    with open(part, "r+b", buffering=0) as file:
        for offset in [*inside, *range(50, size, 100_003)]:
            byte = os.pread(file.fileno(), 1, offset)
            os.pwrite(file.fileno(), bytes([byte[0] ^ 1]), offset)
            assert parts_or_errors(folder), offset
            os.pwrite(file.fileno(), byte, offset)
    assert not parts_or_errors(folder)
    for length in (size - 6, size - 400, between, 9, 0):
        os.truncate(part, length)
        assert parts_or_errors(folder) == 3


def test_another_record_of_the_same_size_never_passes(folder):
    volume = recordio.Reader(folder).array(0, "volume")
    swap(folder / "part-00000", folder / "part-00001")
    assert parts_or_errors(folder) == 3
    with pytest.raises(recordio.CorruptRecordError):
        volume[3, 3]


def test_at_a_url_only_the_blocks_that_are_needed_travel(folder, url, options, proxy):
    recordio.pack(RECORDS, url, storage_options=options)
    reader = recordio.Reader(url, storage_options=options)
    assert exact(reader.array(1, "volume")[::12, :2]) == exact(RECORDS[1]["volume"][::12, :2])
    assert reader.read([0, 1], ["label"]) == [{"label": 0}, {"label": 1}]
    assert 0 < sum(request.sent for request in proxy.part_reads) < 400_000
    file = reader.open(0, "audio")
    file.seek(777_777)
    assert file.read(9) == RECORDS[0]["audio"][777_777:][:9]


def corner(sample):
    volume, audio, label = sample
    return volume[:2, :2, :2], audio.read(2), label


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_lazy_fields_reach_a_transform_or_a_batch_as_handles(folder, worker_type):
    dataset = RecordDataset(folder, ("volume", "audio", "label"), lazy=("audio", "volume"))
    options = {"batch_size": 3, "num_workers": 1, "worker_type": worker_type}
    expected = np.stack([each["volume"][:2, :2, :2] for each in RECORDS])
    ((corners, starts, labels),) = DataLoader(dataset, transform=corner, **options)
    assert exact(corners) == exact(expected) and labels.tolist() == [0, 1, 2]
    assert list(starts) == [each["audio"][:2] for each in RECORDS]
    ((volumes, files, _),) = DataLoader(dataset, **options)
    assert (volumes[0].shape, files[2].read()) == (SHAPE, b"ab")


def test_a_lazy_dataset_packs_its_values(folder, tmp_path):
    recordio.pack(RecordDataset(folder, lazy=["audio"]), tmp_path / "copy")
    assert exact(read_all(tmp_path / "copy")) == exact(RECORDS)
    with pytest.raises(ValueError, match="lazy names 'audio'"):
        RecordDataset(folder, ["label"], lazy=["audio"])


def test_mending_keeps_large_records_readable_in_parts(folder, tmp_path):
    succeed("repair", folder, tmp_path / "out")
    flip(tmp_path / "out/part-00000", 500_000)
    assert recordio.Reader(tmp_path / "out").open(0, "audio").read() == RECORDS[0]["audio"]


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(kernels is None, reason="needs the extension")
def test_a_large_value_is_copied_once_to_write_it_and_twice_to_read_it(tmp_path):
    volume = np.zeros(20 << 20, np.uint8)
    assert peak_of(lambda: write(tmp_path, [{"x": volume}])) < 1.2 * volume.nbytes
    assert peak_of(lambda: recordio.Reader(tmp_path)[0]) < 3.2 * volume.nbytes
    assert peak_of(lambda: recordio.Reader(tmp_path).array(0, "x")[-5:]) < 200_000
