"""The main job under each way of starting processes. CI also runs this on other Pythons."""

import multiprocessing
import multiprocessing.reduction
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from archive_files import example, tar, tfrecord
from pack_inputs import contents, make_tree, pack, picture
from samples import IMAGE_FIELDS, digests, pack_numbers, training_transform
from vision_files import coco_files

import recordio
from loader import DataLoader, RecordDataset, RecordStream
from recordio._common import kernels

LARGE = (300, 300, 3)  # A file of such noise travels from a worker by shared memory.


@pytest.fixture
def start_method(request):
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)


def images(folder):
    return [make_tree(folder, {f"{n % 2}/{n}.jpg": picture(n, shape=LARGE) for n in range(8)})]


def arrays(folder):
    np.save(folder / "x.npy", np.arange(300_000).reshape(3, -1))
    return [folder / "x.npy"]


def coco(folder):
    return coco_files(folder, {1: "cat"}, {1: [{"category_id": 1}], 2: []})


def tfrecords(folder):
    examples = [example(photo=[picture(n, shape=LARGE)]) for n in range(3)]
    (folder / "in.tfrecord").write_bytes(tfrecord(*examples))
    return [folder / "in.tfrecord"]


def webdataset(folder):
    (folder / "in.tar").write_bytes(tar({f"{n}.jpg": picture(n, shape=LARGE) for n in range(3)}))
    return [folder / "in.tar"]


@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods(), indirect=True)
def test_a_pack_with_workers_then_an_epoch_on_threads_and_on_processes(tmp_path, start_method):
    source, packed = images(tmp_path / "in"), tmp_path / "out"
    pack("images", *source, packed, "--workers=1")
    pack("images", *source, tmp_path / "alone")
    assert contents(packed) == contents(tmp_path / "alone")

    def epoch(**workers):
        stream = RecordStream(packed, IMAGE_FIELDS, shuffle=True)
        with DataLoader(stream, 2, training_transform(96), **workers) as loader:
            return digests(loader)

    expected = epoch()
    assert len(expected) == 4
    assert epoch(num_workers=2, worker_type="thread") == expected
    assert epoch(num_workers=2, worker_type="process") == expected


@pytest.mark.parametrize("start_method", ["forkserver"], indirect=True)
@pytest.mark.parametrize(
    ("kind", "write"),
    [("arrays", arrays), ("coco", coco), ("tfrecord", tfrecords), ("webdataset", webdataset)],
)
def test_every_other_pack_command_under_forkserver(tmp_path, start_method, kind, write):
    source = write(tmp_path)
    pack(kind, *source, tmp_path / "out", "--workers=1")
    pack(kind, *source, tmp_path / "alone")
    assert contents(tmp_path / "out") == contents(tmp_path / "alone")
    assert len(RecordDataset(tmp_path / "out")) > 1


@pytest.mark.skipif(kernels is None, reason="needs the extension")
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of instructions")
@pytest.mark.skipif("RECORDIO_INSTRUCTIONS" in os.environ, reason="the set was chosen by hand")
def test_the_kernels_use_the_best_instructions_of_this_processor():
    """A build that fails to detect them passes every other test, at a third of the speed."""
    needs = {
        "AVX-512": {"avx512bw", "vpclmulqdq"},
        "AVX2": {"avx2", "bmi1", "bmi2"},
        "SSE4.2": {"sse4_2"},
        "NEON": {"asimd", "crc32"},
        "plain": set(),
    }
    flags = set(Path("/proc/cpuinfo").read_text().split())
    assert kernels.instruction_set() == next(name for name in needs if needs[name] <= flags)


def large_batches_arrive():
    values = np.arange(800_000).reshape(8, -1)
    with DataLoader(list(values), num_workers=2, worker_type="process", timeout=30) as loader:
        return np.array_equal(np.concatenate(list(loader)), values)


def test_workers_where_python_acknowledges_descriptors(monkeypatch):
    monkeypatch.setattr(multiprocessing.reduction, "ACKNOWLEDGE", True, raising=False)
    assert large_batches_arrive()


def test_workers_in_a_program_that_gives_sockets_a_default_timeout():
    socket.setdefaulttimeout(60)
    try:
        assert large_batches_arrive()
    finally:
        socket.setdefaulttimeout(None)


UNGUARDED = """
import multiprocessing
import recordio
from loader import DataLoader
multiprocessing.set_start_method("forkserver", force=True)
class Squares:
    __len__ = lambda self: 3
    def __getitem__(self, index):
        return index**2
list(DataLoader(Squares(), num_workers=1))
"""


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [(["train.py"], "if __name__ == '__main__':"), (["-c", UNGUARDED], "top level of a module")],
    ids=["a script without a guard", "a class with no file, as in a notebook"],
)
def test_a_program_that_needs_fork_is_told_so(tmp_path, arguments, remedy):
    (tmp_path / "train.py").write_text(UNGUARDED)
    run = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
    error = run.stderr.splitlines()[-1]
    assert remedy in error and "set_start_method('fork')" in error


@pytest.mark.parametrize("budget", [0, 1000], ids=["opened for each read", "mapped"])
def test_threads_race_to_open_shards(tmp_path, monkeypatch, budget):
    """Has most force on a free-threaded Python, where CI runs it with the GIL off."""
    monkeypatch.setattr("recordio._reading.mapped._BUDGET", budget)
    pack_numbers(tmp_path, 40, shards=20)
    with ThreadPoolExecutor(4) as threads:
        for _ in range(20):
            reader = recordio.Reader(tmp_path)
            for records in threads.map(reader.read, [range(40)] * 4):
                assert [record["id"] for record in records] == list(range(40))
