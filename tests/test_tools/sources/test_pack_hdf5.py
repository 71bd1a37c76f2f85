"""`recordio pack arrays` on HDF5 files and structured arrays."""

import h5py
import numpy as np
import pytest
from pack_inputs import contents, pack, records, refusal
from shard_files import exact

import recordio

IMAGES = np.random.default_rng(0).integers(0, 999, (50, 4, 3)).astype(">i2")
TABLE = np.array([(n, [n, 0.5], b"ab") for n in range(50)], "i8, 2f4, S2")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("flags", [[], ["--shuffle", "--workers=2"]])
@pytest.mark.parametrize("storage", [{}, {"chunks": (7, 2, 3), "compression": "gzip"}])
def test_hdf5_packs_to_the_bytes_of_the_same_arrays(tmp_path, storage, flags):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("images", data=IMAGES, **storage)
        file["labels"], file["version"] = np.arange(50), 3
    np.savez("a.npz", images=IMAGES, labels=np.arange(50))
    for name in ("h5", "npz"):
        pack("arrays", f"a.{name}", name, *flags)
    assert contents(tmp_path / "h5") == contents(tmp_path / "npz")


def test_a_path_goes_on_inside_the_file():
    with h5py.File("a.h5", "w") as file:
        file["train/x"], file["train/more/y"], file["test/x"] = IMAGES, np.arange(50), IMAGES[:2]
    assert "as in data.h5/train" in refusal("arrays", "a.h5", "out")
    pack("arrays", "a.h5/train", "z=a.h5/train/x", "out")
    assert list(recordio.Reader("out").fields) == ["more/y", "x", "z"]
    assert "has no 'val'" in refusal("arrays", "a.h5/val", "other")


def test_text_and_rows_of_varying_length():
    with h5py.File("a.h5", "w") as file:
        file["names"], file["words"] = ["né", ""], [["a", "b"], ["c", "d"]]
        ragged = file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
        ragged[0], ragged[1] = [1, 2, 3], [4]
    pack("arrays", "a.h5", "out")
    expected = {"names": "né", "ragged": np.int32([1, 2, 3]), "words": ["a", "b"]}
    assert exact(records("out")[0]) == exact(expected)


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_the_members_of_a_structure_are_fields_unless_it_is_named(name):
    np.save("a.npy", TABLE)
    with h5py.File("a.h5", "w") as file:
        file["table"] = TABLE
    pack("arrays", name, f"whole={name}", "out")
    expected = {"f0": np.int64(3), "f1": np.float32([3, 0.5]), "f2": b"ab", "whole": TABLE[3]}
    assert exact(records("out")[3]) == exact(expected)


def test_damage_and_oversized_chunks_are_refused(tmp_path, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        chunk = file.create_dataset("x", data=IMAGES, fletcher32=True).id.get_chunk_info(0)
    whole = bytearray((tmp_path / "a.h5").read_bytes())
    whole[chunk.byte_offset] ^= 1
    for data in (whole[:900], whole):
        (tmp_path / "a.h5").write_bytes(data)
        assert "cannot be read" in refusal("arrays", "a.h5", "out", "--on-error=skip")
    monkeypatch.setattr(recordio.limits, "record_bytes", 100)
    assert "has chunks of over 100 bytes" in refusal("arrays", "a.h5", "out")
