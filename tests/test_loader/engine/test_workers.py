"""Workers fail loudly, and leave nothing behind."""

import contextlib
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import cv2
import numpy as np
import psutil
import pytest
import soak

import loader
from loader import DataLoader
from loader import transform as T

KINDS = ["thread", "process"]


class Blocks:
    """Samples large enough to travel by shared memory."""

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.full(100_000, index, np.uint8), os.getpid()


def shared_blocks():
    return {m.addr for m in psutil.Process().memory_maps(False) if "recordio-batch" in m.path}


def usage():
    """A set and not counts, since what earlier tests left may wind down meanwhile."""
    gc.collect()
    held = {*threading.enumerate(), *psutil.Process().children(), *shared_blocks()}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # That of the listing itself.
            held.add((descriptor, os.fstat(descriptor).st_ino))
    return held


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def worker_pids(batches):
    return {int(pid) for _, pids in batches for pid in pids}


def test_processes_are_kept_across_epochs_until_closed():
    before = usage()
    batches = DataLoader(Blocks(), batch_size=2, num_workers=2)
    pids = worker_pids(batches)
    assert len(pids - {os.getpid()}) == 2
    assert worker_pids(batches) == pids
    batches.close()
    assert usage() <= before
    assert len(worker_pids(batches) - pids) == 2
    del batches
    assert usage() <= before


@pytest.mark.parametrize("kind", KINDS)
def test_abandoned_iterators_leave_nothing(kind):
    batches = DataLoader(Blocks(), batch_size=2, num_workers=2, worker_type=kind)
    next(iter(batches))
    before, memory = usage(), psutil.Process().memory_info().rss
    for _ in range(200):
        for _ in batches:
            break
    del _
    assert usage() <= before
    assert psutil.Process().memory_info().rss < memory + 20e6


@pytest.mark.parametrize("kind", KINDS)
def test_a_closed_pass_does_not_look_finished(kind):
    before = usage()
    batches = DataLoader(range(9), num_workers=2, worker_type=kind)
    iterator = iter(batches)
    next(iterator)
    batches.close()
    assert usage() <= before
    with pytest.raises(RuntimeError, match="closed"):
        next(iterator)


class Peculiar(Exception):
    def __init__(self, code, place):
        super().__init__(f"code {code} at {place}")
        self.code = code


def fail_on_five(number):
    if number == 5:
        raise Peculiar(7, "five")
    return number


@pytest.mark.parametrize("kind", KINDS)
def test_an_exception_keeps_its_type_and_traceback(kind):
    before, seen = usage(), []
    with pytest.raises(Peculiar, match="code 7 at five") as raised:
        for batch in DataLoader(range(9), 2, fail_on_five, num_workers=2, worker_type=kind):
            seen += batch.tolist()
    assert (seen, raised.value.code) == ([0, 1, 2, 3], 7)
    assert "in fail_on_five" in "".join(traceback.format_exception(raised.value))
    assert raised.value.__notes__ == ["while loading sample 5"]
    assert usage() <= before


def test_a_result_that_cannot_be_pickled_is_an_error():
    with pytest.raises(TypeError, match="pickle"):
        list(DataLoader(range(2), collator=lambda _: threading.Lock(), num_workers=1))


def test_a_dead_worker_raises_while_another_is_waited_for():
    def work(number):
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        threading.Event().wait()

    before = usage()
    with pytest.raises(RuntimeError, match="worker process 1 .*killed by signal 9"):
        list(DataLoader(range(4), transform=work, num_workers=2))
    assert usage() <= before


@pytest.mark.parametrize("kind", KINDS)
def test_timeout(kind):
    release = threading.Event()
    options = {"num_workers": 1, "timeout": 0.1, "worker_type": kind}
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(range(2), transform=lambda _: release.wait(), **options))
    release.set()
    for thread in threading.enumerate():
        if thread.name.startswith("recordio-worker"):
            thread.join()


def test_without_shared_memory_batches_use_the_pipe():
    def limit_files(_):
        import resource

        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    mapped = shared_blocks()
    with DataLoader(Blocks(), batch_size=3, num_workers=2, worker_init_fn=limit_files) as batches:
        blocks = [block for block, _ in batches]
        assert shared_blocks() <= mapped
    assert np.concatenate(blocks)[:, -1].tolist() == list(range(12))
    assert blocks[0].flags.writeable


def test_large_samples_of_a_stream_do_not_jam_the_pipes():
    samples = (np.full(3_000_000, n, np.uint8) for n in range(8))
    batches = DataLoader(samples, collator=lambda s: bytes(s[0]), num_workers=2)
    assert [batch[-1] for batch in batches] == list(range(8))


def test_opencv_used_before_the_workers_start():
    image = np.zeros((1500, 1500, 3), np.uint8)
    threads = cv2.getNumThreads()
    cv2.GaussianBlur(image, (5, 5), 1)
    batches = DataLoader([image] * 4, 2, lambda x: cv2.resize(x, (900, 900)), num_workers=2)
    assert [batch.shape for batch in batches] == [(2, 900, 900, 3)] * 2
    assert cv2.getNumThreads() == threads


def test_a_lambda_under_spawn_is_named_at_once():
    transform = T.Compose([lambda sample: sample])
    batches = DataLoader([1], transform=transform, num_workers=1, multiprocessing_context="spawn")
    with pytest.raises(RuntimeError, match=r"<lambda> \(.*test_workers.py, line"):
        iter(batches)


@pytest.mark.parametrize("kind", KINDS)
def test_worker_info(kind):
    def describe(_):
        info = loader.get_worker_info()
        return info.id, info.idx, info.num_workers, info.worker, len(info.dataset)

    assert loader.get_worker_info() is None
    (batch,) = DataLoader([0], transform=describe, num_workers=1, worker_type=kind)
    assert np.ravel(batch).tolist() == [0, 0, 1, 1, 1]


def test_an_error_in_worker_init_fn_arrives():
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(4), num_workers=2, worker_init_fn=lambda number: 1 / number))


ENDLESS = """
import itertools, os, signal, time
from loader import DataLoader
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
for batch in DataLoader(itertools.count(), 2, lambda n: os.getpid(), num_workers=2):
    print(batch[0], flush=True)
    time.sleep(0.01)
"""


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_workers_end_with_their_parent(how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], start_new_session=True, **pipes) as run:
        pids = {int(run.stdout.readline()) for _ in range(4)}
        if how == "kill":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=60)
    while not all(map(is_gone, pids)):
        time.sleep(0.01)
    assert len(pids) == 2
    assert errors.count("KeyboardInterrupt") == (how == "ctrl-c")


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_a_short_soak(tmp_path, worker_type):
    with contextlib.closing(soak.rounds(tmp_path, worker_type)) as rounds:
        first, *_, last = (soak.usage() for _ in itertools.islice(rounds, 4))
    assert last["processes"] <= first["processes"] and last["descriptors"] <= first["descriptors"]
