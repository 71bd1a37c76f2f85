"""Packs that are killed, run out of disk or meet another, as real processes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cli_runner import command, run_process
from pack_inputs import contents, make_tree, pack, picture, records, refusal

import recordio
from recordio._common import native

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

# Forks a pack for each line of input, which saves starting Python a hundred times. The pack sends
# itself a signal, or meets a full disk, at its n-th change to the file system.
SUPERVISOR = """
import errno, filelock, os, signal, sys, tqdm
from recordio_tools.cli import main

def interrupt(real):
    def call(*arguments):
        global steps
        steps -= 1
        if steps <= 0 and action == "ENOSPC" and real.__name__ != "remove":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if steps == 0 and action != "ENOSPC":
            os.kill(os.getpid(), getattr(signal, action))
        return real(*arguments)
    return call

for line in sys.stdin:
    action, steps, *arguments = line.rstrip("\\n").split("\\t")
    steps = int(steps)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for name in ("replace", "remove", "link"):
            setattr(os, name, interrupt(getattr(os, name)))
        sys.stdout = sys.stderr = open("log", "w", buffering=1)
        try:
            main(arguments)
        except SystemExit as exit:
            os._exit(exit.code)
    status = os.waitpid(child, os.WUNTRACED)[1]
    if os.WIFSTOPPED(status):
        print(child, flush=True)
        status = os.waitpid(child, 0)[1]
    print(os.waitstatus_to_exitcode(status), flush=True)
"""
OUT = Path("out")
JOB = ("src", OUT, "--shard-size=3kB")


@pytest.fixture(autouse=True)
def _sources(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_tree(Path("src"), [f"{name}/{n}.jpg" for name in ("ant", "dog") for n in range(12)])
    make_tree(Path("old"), [f"{name}/old{n}.jpg" for name in ("cat", "dog") for n in range(3)])


@pytest.fixture
def supervisor(_sources):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", SUPERVISOR], **pipes) as process:
        yield process


def interrupted(supervisor, action, step, *options):
    """The exit status of the pack, or its process id once it has stopped."""
    print(action, step, "pack", "images", *JOB, *options, sep="\t", file=supervisor.stdin)
    return int(supervisor.stdout.readline())


def state():
    """The records that a reader finds now, or None."""
    try:
        return records(OUT)
    except recordio.RecordError:
        return None


def finished_parts():
    receipts = len(list(OUT.glob(".packing/receipt-*")))
    return {path: path.stat().st_ino for path in sorted(OUT.glob("part-?????"))[:receipts]}


@pytest.mark.parametrize("action", ["SIGKILL", "ENOSPC"])
@pytest.mark.parametrize("mode", [None, "--append", "--overwrite"])
def test_failure_at_every_step_leaves_a_whole_dataset_and_resumes(supervisor, action, mode):
    options = [mode] if mode else []

    def start_afresh():
        shutil.rmtree(OUT, ignore_errors=True)
        if mode:
            shutil.copytree("before", OUT)

    pack("images", "old", "before", "--shards=6")
    start_afresh()
    old = state()
    pack("images", *JOB, *options)
    new, clean = state(), contents(OUT)
    step, seen, resumed = 0, [], 0
    while True:
        step += 1 if action == "SIGKILL" and step < 40 else 3
        start_afresh()
        status = interrupted(supervisor, action, step, f"--workers={2 * (step % 8 == 0)}", *options)
        if status == 0:
            break
        assert status == (-signal.SIGKILL if action == "SIGKILL" else 1)
        if action == "ENOSPC":
            assert "No space left on device. Free some space" in Path("log").read_text()
        seen.append([old, new].index(state()))
        kept = {} if mode else finished_parts()
        if seen[-1] and not (OUT / ".packing/commit.json").exists():
            continue  # It was done, but for releasing its lock.
        resumed += "Resumed, keeping" in pack("images", *JOB, *options)
        assert contents(OUT) == clean, step
        assert kept == {path: path.stat().st_ino for path in kept}
    assert seen == sorted(seen)
    assert seen.count(0) >= (20 if action == "SIGKILL" else 7)
    assert resumed >= len(seen) // 2


def test_file_size_limit():
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    make_tree(Path("src"), {"dog/z.jpg": picture("large", shape=(200, 200, 3))})
    job = (*JOB, "--no-shuffle", "--workers=0")
    failed = run_process("pack", "images", *job, preexec_fn=limit)
    assert (failed.returncode, state()) == (1, None)
    assert "File too large" in failed.stderr
    assert "Resumed, keeping" in pack("images", *job)
    pack("images", "src", "clean", *job[2:])
    assert contents(OUT) == contents(Path("clean"))


def test_ctrl_c(supervisor):
    assert interrupted(supervisor, "SIGINT", 12, "--workers=2") == 130
    assert Path("log").read_text().endswith("resumes if run again.\n")
    assert state() is None
    assert "Resumed, keeping" in pack("images", *JOB)


def test_a_worker_that_raises_keeps_the_finished_shards():
    make_tree(Path("src"), {"dog/z.jpg": b"text"})
    job = (*JOB, "--no-shuffle", "--workers=2")
    assert "z.jpg: " in refusal("images", *job)
    assert state() is None
    assert "Resumed, keeping" in pack("images", *job, "--on-error=skip")
    pack("images", "src", "clean", *job[2:], "--on-error=skip")
    assert contents(OUT) == contents(Path("clean"))


@pytest.mark.parametrize(
    "change",
    [
        lambda: make_tree(Path("src"), ["ant/new.jpg"]) and [],
        lambda: make_tree(Path("src"), {"ant/0.jpg": picture("other")}) and [],
        lambda: os.utime("src/ant/0.jpg", (1, 1)) or [],
        lambda: os.rename("src/ant", "src/bee") or [],
        lambda: ["--seed=1"],
        lambda: ["--max-side=4"],
        lambda: ["--compress=lz4"],
    ],
)
def test_a_change_since_the_kill_is_noticed(supervisor, change):
    interrupted(supervisor, "SIGKILL", 12, "--workers=0")
    options = change()
    assert "changed since" in refusal("images", *JOB, *options)
    pack("images", *JOB, *options, "--overwrite")
    pack("images", "src", "clean", *JOB[2:], *options)
    assert contents(OUT) == contents(Path("clean"))


def test_two_packs_into_one_folder(supervisor):
    first = interrupted(supervisor, "SIGSTOP", 12, "--workers=0")
    try:
        for options in ([], ["--overwrite"], ["--append"]):
            assert "another pack is writing" in refusal("images", "old", OUT, *options)
    finally:
        os.kill(first, signal.SIGCONT)
    assert int(supervisor.stdout.readline()) == 0
    pack("images", "src", "clean", *JOB[2:])
    assert contents(OUT) == contents(Path("clean"))


def test_overwrite_is_asked_for_and_spares_other_files():
    pack("images", *JOB)
    others = {"notes.txt": b"mine", "part-list.txt": b"mine", "logs/part-00000": b"mine"}
    before = contents(make_tree(OUT, others))
    assert "is not empty" in refusal("images", "old", OUT)
    assert contents(OUT) == before
    pack("images", "old", OUT, "--overwrite")
    pack("images", "old", "clean")
    assert contents(OUT) == contents(Path("clean")) | others


def test_same_bytes_at_any_worker_count_and_start_method():
    pack("images", *JOB)
    for workers in (1, 3):
        pack("images", "src", workers, *JOB[2:], "--workers", workers)
        assert contents(Path(str(workers))) == contents(OUT)
    script = (
        "import multiprocessing; from recordio_tools.cli import main\n"
        "multiprocessing.set_start_method('spawn'); main()"
    )
    arguments = ["pack", "images", "src", "spawned", *JOB[2:], "--workers=1"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    assert contents(Path("spawned")) == contents(OUT)


def test_version_and_a_closed_pipe():
    assert run_process("--version").stdout == f"recordio {recordio.__version__}\n{native.status}\n"
    read_end, write_end = os.pipe()
    os.close(read_end)
    with contextlib.closing(os.fdopen(write_end, "w")) as closed:
        arguments = command("pack", "images", *JOB, "--no-progress")
        finished = subprocess.run(arguments, stdout=closed, stderr=subprocess.PIPE)
    assert (finished.returncode, finished.stderr) == (1, b"")
    assert len(state()) == 24
