"""`recordio pack arrays`."""

import gzip
import subprocess
import sys
import tempfile
import warnings
import zipfile

import numpy as np
import pytest
from pack_inputs import pack, records, refusal

import recordio
from recordio.ofrecord_pb2 import OFRecord
from recordio_tools.sources.arrays import npy_rows


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_field(name, expected):
    found = np.stack([record[name] for record in records("out")])
    native = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(found, native, strict=True)


ARRAYS = {
    "image": np.arange(7 * 2 * 3 * 4, dtype=np.uint8).reshape(7, 2, 3, 4),
    "fortran": np.asfortranarray(np.arange(7 * 2 * 3, dtype=">f8").reshape(7, 2, 3)),
    "label": np.array([0, 1, 2**24 + 1, 2**53 + 1, -1, 5, 6], ">i8"),
    "flag": np.arange(7) % 2 == 0,
    "half": np.linspace(0, 1, 7, dtype=np.float16),
    "empty": np.zeros((7, 0, 4), np.float32),
    "text": np.array(["cat", "dög", "", "a", "b", "c", "d"]),
    "day": np.arange(7).astype("datetime64[D]"),
}


@pytest.mark.parametrize("form", ["npy", "savez", "savez_compressed"])
def test_every_layout_round_trips(form, tmp_path, monkeypatch):
    monkeypatch.setattr(npy_rows, "_TRANSPOSE_BYTES", 150)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    if form == "npy":
        sources = [f"{name}.npy" for name in ARRAYS]
        for name, array in ARRAYS.items():
            np.save(name, array)
    else:
        sources = ["all.npz"]
        getattr(np, form)("all", **ARRAYS)
    pack("arrays", *sources, "out", "--shards=3", "--workers=2", "--compress=lz4")
    for name, array in ARRAYS.items():
        assert_field(name, array)
    assert not list((tmp_path / "scratch").glob("recordio-*"))


def test_names_and_shuffle_keep_rows_together():
    np.save("a=b.npy", np.arange(100))
    np.save("second.npy", -np.arange(100))
    pack("arrays", "a=b.npy", "y=second.npy", "out", "--shuffle")
    order = [int(record["a=b"]) for record in records("out")]
    assert order != sorted(order) == list(range(100))
    assert_field("y", -np.array(order))


def test_oneflow_gets_typed_lists(tmp_path):
    np.save("x.npy", np.array([[200, 255]], np.uint8))
    pack("arrays", "x.npy", "out", "--oneflow")
    message = OFRecord.FromString((tmp_path / "out/part-00000").read_bytes()[8:])
    assert list(message.feature[0].value.int32_list.value) == [200, 255]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, [], 1], object), "bad.npy: it holds pickled Python objects"),
        (np.zeros(4), "good.npy has 3 rows and bad.npy has 4"),
        (np.float32(1), "bad.npy has shape ()"),
        (np.zeros((0, 2)), "holds no records"),
        (np.uint32([97, 98, 99, 1 << 22, 97, 98]).view("U2"), "bad.npy is damaged in row 1"),
        (np.array([97, 98, 0x110000], ">u4").view(">U1"), "0x110000, which is no character"),
        (np.zeros((3, 1000)), "over the limit"),
    ],
)
def test_refused_arrays(array, message, tmp_path, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 5000)
    np.save("good.npy", np.zeros(3))
    np.save("bad.npy", array)
    assert message in refusal("arrays", "good.npy", "bad.npy", "out")
    assert not (tmp_path / "out").exists()


def test_refused_arguments():
    np.save("x.npy", np.zeros(3))
    np.savez("two.npz", a=np.zeros(3), b=np.zeros(3))
    assert "both be the field 'x'" in refusal("arrays", "x.npy", "x.npy", "out")
    assert "must be a folder" in refusal("arrays", "x.npy", "two.npz")
    assert "holds 2 arrays" in refusal("arrays", "y=two.npz", "out")
    assert "gone.npy: " in refusal("arrays", "y=gone.npy", "out")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_files(save, tmp_path):
    with open("whole", "wb") as file:
        save(file, np.random.default_rng(0).random(20_000))
    data = (tmp_path / "whole").read_bytes()
    cases = [b"", b"text", data[:20], data[:-30], data[:50] + b"((((" + data[50:]]
    flipped = data[:150_000] + bytes([data[150_000] ^ 1]) + data[150_001:]
    for damaged in [*cases, data + data if save is np.save else flipped]:
        (tmp_path / "damaged").write_bytes(damaged)
        assert refusal("arrays", "damaged", "out").startswith("Error: damaged")


def test_an_array_without_a_name_is_refused():
    with zipfile.ZipFile("x.npz", "w") as archive, archive.open(zipfile.ZipInfo(""), "w") as file:
        np.save(file, np.zeros(3))
    assert "x.npz holds an array without a name" in refusal("arrays", "x.npz", "out")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("form", ["C", "F", "compressed"])
def test_memory_stays_flat(form):
    script = (
        "import sys; from recordio_tools.cli import main\n"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])\n"
        "before = peak(); main(sys.argv[1:], standalone_mode=False); print(peak() - before)"
    )
    shape = (20_000, 1024)  # 164 MB.
    if form == "compressed":
        np.savez_compressed(source := "x.npz", np.zeros(shape))
    else:
        np.lib.format.open_memmap(source := "x.npy", "w+", "f8", shape, fortran_order=form == "F")
    arguments = ["pack", "arrays", source, "out", "--workers=0", "--compress=lz4"]
    output = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert b"Packed 20,000 records" in output.stdout
    assert int(output.stdout.split()[-1]) < 80_000  # kB.


def test_public_files(public_data):
    refused = {
        "data_float32_scalar_corder.npy": "has shape ()",
        "data_float64_forder.npz": "the lengths differ",
        "ragged-array.npy": "pickled",
    }
    for path in (public_data / "formats/npy").iterdir():
        if path.name in refused:
            assert refused.pop(path.name) in refusal("arrays", path, "out", "--overwrite")
            continue
        pack("arrays", f"x={path}", "out", "--overwrite")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert_field("x", np.load(path))
    assert not refused


def test_mnist_gives_the_published_accuracy(public_data):
    images, digits = (gzip.decompress(p.read_bytes()) for p in sorted(public_data.glob("mnist/*")))
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    np.savez("mnist.npz", x=x, y=np.frombuffer(digits, np.uint8, offset=8))
    pack("arrays", "mnist.npz", "out", "--shard-size=1MB", "--compress=lz4")
    x, y = (np.stack([record[name] for record in records("out")]) for name in "xy")
    x = np.c_[x.reshape(-1, 784) / 255, np.ones(len(x))]
    train = x[:8000]
    weights = np.linalg.solve(train.T @ train + 10 * np.eye(785), train.T @ np.eye(10)[y[:8000]])
    assert ((x[8000:] @ weights).argmax(1) == y[8000:]).sum() == 1775  # 88.75% of 2,000.
