import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from shard_files import (
    bytes_list,
    delimited,
    exact,
    files_in,
    message,
    numbered,
    read_all,
    sealed,
    write,
    write_by_hand,
)

import recordio
from recordio._common.native import kernels

RECORDS = numbered(100)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data"), RECORDS, shard_size=1500, classes=["a", "b"])


def test_stream_and_index_agree(folder):
    assert len(list(folder.glob("*.idx"))) > 3
    with recordio.Reader(folder) as reader:
        assert len(reader) == 100
        assert exact(list(reader)) == exact([reader[n] for n in range(100)]) == exact(RECORDS)
        assert reader.fields == {"number": "int", "text": "str", "x": "array[int16]"}
        assert reader.classes == ["a", "b"]


def test_it_opens_by_folder_or_index_and_survives_chdir(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    places = [folder, f"{folder}{os.sep}", folder / "index.json", "index.json", "."]
    readers = list(map(recordio.Reader, places))
    monkeypatch.chdir(tmp_path)
    assert [reader[99]["number"] for reader in readers] == [99] * 5


def test_indices_work_as_for_a_list(folder):
    reader = recordio.Reader(folder)
    assert [reader[n]["number"] for n in (-1, -100, np.uint64(7))] == [99, 0, 7]
    for index in (100, -101, 2**70):
        with pytest.raises(IndexError, match="100 records"):
            reader[index]
        with pytest.raises(IndexError):
            reader.read([0, index])
    for index in (1.0, "1", slice(2)):
        with pytest.raises(TypeError):
            reader[index]


def test_read_keeps_order_repeats_and_chosen_fields(folder):
    reader = recordio.Reader(folder)
    assert exact(reader.read([90, 2, 90, -1])) == exact([RECORDS[n] for n in (90, 2, 90, 99)])
    found = reader.read(iter([9]), fields=["text", "number"])
    assert exact(found) == exact([{"text": "record 0009", "number": 9}])
    assert reader.read([]) == reader.read([], fields=["x"]) == []
    with pytest.raises(recordio.RecordError, match="no field 'y'.*'number'"):
        reader.read([0], fields=["y"])
    with pytest.raises(TypeError, match="sequence of names"):
        reader.read([0], fields="x")


def test_records_belong_to_the_caller(folder):
    with recordio.Reader(folder) as reader:
        first, second = reader.read([3, 3])
        first["x"][:] = 0
        assert exact(reader[3]) == exact(RECORDS[3])
    assert exact(second) == exact(RECORDS[3])
    for read in (lambda: reader[0], lambda: reader.read([0]), lambda: list(reader)):
        with pytest.raises(recordio.RecordError, match="closed"):
            read()


def test_what_is_no_dataset_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path in (tmp_path, tmp_path / "absent", tmp_path / "index.json", tmp_path / "notes.txt"):
        with pytest.raises(recordio.RecordError, match=tmp_path.name):
            recordio.Reader(path)


def reads_correctly(reader, seed):
    order = np.random.default_rng(seed).permutation(100)
    expected = exact([RECORDS[n] for n in order])
    return exact([reader[n] for n in order]) == exact(reader.read(order)) == expected


def test_threads_share_a_reader(folder):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):  # A new reader, so that the threads race to open its shards.
            assert all(pool.map(reads_correctly, [recordio.Reader(folder)] * 4, range(4)))


def test_a_used_reader_can_be_pickled(folder):
    with recordio.Reader(folder) as reader:
        assert reads_correctly(reader, 0)
        copy = pickle.loads(pickle.dumps(reader))
    assert reads_correctly(copy, 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_used_reader_can_be_forked(folder):
    reader = recordio.Reader(folder)
    assert reader[0]["number"] == 0
    start = multiprocessing.get_context("fork").Process
    children = [
        start(target=lambda n=n: sys.exit(0 if reads_correctly(reader, n) else 1)) for n in range(3)
    ]
    for child in children:
        child.start()
    assert reads_correctly(reader, 9)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0, 0, 0]


def test_four_processes_read_a_read_only_folder(tmp_path):
    write(tmp_path, RECORDS, shard_size=1500)
    script = (
        "import sys, recordio; reader = recordio.Reader(sys.argv[1]);"
        "print(reader[-1]['number'], flush=True); input();"
        "print(sum(record['number'] for record in reader))"
    )
    for path in [*tmp_path.iterdir(), tmp_path]:
        path.chmod(0o555)
    # Permissions do not stop root, but a file made and removed would change the folder's time.
    before = files_in(tmp_path), tmp_path.stat().st_mtime_ns
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) for _ in "1234"]
    all_open = [child.stdout.readline() for child in children]
    totals = [child.communicate("\n")[0] for child in children]
    tmp_path.chmod(0o755)
    assert (all_open, totals) == (["99\n"] * 4, ["4950\n"] * 4)
    assert (files_in(tmp_path), tmp_path.stat().st_mtime_ns) == before


def test_many_shards_hold_no_descriptors(tmp_path):
    psutil = pytest.importorskip("psutil")
    reader = recordio.Reader(write(tmp_path, numbered(30), shard_size=1))
    assert len(list(reader)) == 30
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs sparse files")
def test_records_across_and_beyond_4_gib(tmp_path):
    def record(text):
        return sealed(message(text=bytes_list(text) + delimited(14, b"\x08\x01")))

    start = 2**32 - 10
    after = start + 8 + len(record(b"across"))
    placed = {0: record(b"padded"), start: record(b"across"), after: record(b"beyond")}
    reader = recordio.Reader(write_by_hand(tmp_path, {"text": "str"}, placed))
    assert reader.read([2, 1]) == [{"text": "beyond"}, {"text": "across"}]
    assert reader[2] == {"text": "beyond"}


def test_real_photos_pack_small_and_come_back(public_data, tmp_path):
    paths = sorted(path for path in (public_data / "photos").glob("*/*") if path.is_file())[::5]
    classes = sorted({path.parent.name for path in paths})
    records = [
        {
            "encoded": recordio.Image(path.read_bytes()),
            "class/label": classes.index(path.parent.name),
            "filename": f"{path.parent.name}/{path.name}",
        }
        for path in paths
    ]
    write(tmp_path, records, shard_size="5MB", classes=classes)
    assert read_all(tmp_path) == recordio.Reader(tmp_path).read(range(len(paths))) == records
    size = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert 0 < size <= 1.05 * sum(path.stat().st_size for path in paths)


@pytest.mark.skipif(kernels is None, reason="only the extension maps shards")
def test_the_native_checksum_agrees_at_every_size(tmp_path):
    sizes = [*range(2200), *range(2200, 40_000, 997)]
    records = [{"data": np.random.default_rng(size).bytes(size)} for size in sizes]
    recordio.pack(records, tmp_path)
    reader = recordio.Reader(tmp_path)
    assert reader[0] == records[0]
    (tmp_path / "part-00000").unlink()  # A failed native read can no longer be repeated.
    assert list(reader) == records
