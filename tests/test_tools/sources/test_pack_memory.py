"""What `recordio pack` holds in memory, and what it says when an input does not fit."""

import gzip
import subprocess
import sys
import tracemalloc

import pytest
from pack_inputs import make_tree

import recordio
from recordio_tools.sources.files import InputFile
from recordio_tools.sources.label_tables.image_paths import ImagePaths
from recordio_tools.sources.table_file import TableFile

CAPPED = """
import resource, pyarrow.compute
from recordio_tools.cli import main
held = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (held + 100 * 10**6,) * 2)
main()
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def peak():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def write_repeated(path, start, line, megabytes):
    megabyte = gzip.compress(line * (2**20 // len(line)))
    path.write_bytes(gzip.compress(start) + megabyte * megabytes)


def test_an_overlong_line_is_held_only_once(tmp_path, monkeypatch, peak):
    write_repeated(tmp_path / "a.csv", b"a,b\n1,", b"x", 21)
    monkeypatch.setattr(recordio.limits, "record_bytes", 20 << 20)
    with pytest.raises(recordio.RecordError, match="line 2: it reaches the limit"):
        list(TableFile(InputFile("a.csv"), None).lines())
    assert peak() < 30 << 20


@pytest.mark.parametrize("size", [2**20 - 1, 2**20, 2**20 + 1, 2**21])
def test_a_long_line_is_whole_wherever_its_pieces_end(tmp_path, size):
    lines = ["é" * (size - 1) + "\n", "b\n", "c" * size]
    (tmp_path / "a.csv").write_text("".join(lines), "utf-8", newline="\r\n")
    assert list(TableFile(InputFile("a.csv"), None).lines()) == lines


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on data")
@pytest.mark.parametrize(
    ("arguments", "start", "expected"),
    [
        (["table", "a.csv"], b'a,b\n1,"', "a.csv, line 2: its row does not fit in memory"),
        (["table", "a.json"], b"[\n", "a.json, from line 1: its JSON is read whole"),
        (["coco", "a.json", "."], b'{"images": [', "a.json is read whole"),
    ],
)
def test_an_input_that_does_not_fit_is_named(tmp_path, arguments, start, expected):
    write_repeated(tmp_path / arguments[1], start, b"1, " * 300 + b"\n", 200)
    command = [sys.executable, "-c", CAPPED, "pack", *arguments, "out", "--workers=0"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 1 and finished.stderr.startswith(f"Error: {expected}")


def test_a_folders_names_are_not_held_for_a_cell_that_is_no_path(tmp_path, request):
    make_tree(tmp_path, {f"a/photo{n}.jpg": b"" for n in range(2000)})
    paths, peak = ImagePaths("."), request.getfixturevalue("peak")
    assert paths.file_of("a/photo7.jpg,cat") is None
    assert peak() < 2000 * 100
    assert paths.file_of("A/PHOTO7") == "a/photo7.jpg"
