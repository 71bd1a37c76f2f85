"""A field of all records at once, from the .col files or else by a scan."""

import os
import shutil
import warnings

import numpy as np
import pytest
from cli_runner import fail, succeed
from image_files import noise, save
from shard_files import (
    bytes_list,
    delimited,
    exact,
    files_in,
    flip,
    message,
    numbered,
    sealed,
    swap,
    write,
    write_by_hand,
)

import recordio
from loader import RecordDataset

pytest_plugins = ["remote_fixtures"]

RECORDS = [
    {
        "class/label": n % 3,
        "wide": (-3) ** (7 * n),
        "name": f"né {n}\0" * (n % 3),
        "score": None if n < 3 else n / 4,
        "flag": n == 1,
        "byte": np.uint8(250 + n),
        "tokens": [7] * n,
        "words": None if n == 4 else ["a"] * n,
        "boxes": np.zeros((n, 4), "f4"),
        "photo": recordio.Image(save(noise(2 + n, 9, 3), "BMP")),
        "nothing": None,
    }
    for n in range(6)
]


@pytest.fixture(params=["sidecars", "lz4", "scan", "both"])
def reader(request, tmp_path):
    recordio.pack(
        RECORDS, tmp_path, shards=3, compression="lz4" if request.param == "lz4" else None
    )
    for number in range(3):
        part = tmp_path / f"part-{number:05d}"
        if request.param == "scan" or (request.param == "both" and number == 1):
            part.with_suffix(".col").unlink()
        else:
            part.write_bytes(b"")  # So that an answer cannot come from it.
    return recordio.Reader(tmp_path)


@pytest.mark.parametrize(
    ("field", "dtype"),
    [
        ("class/label", "i8"),
        ("wide", "i8"),
        ("name", "O"),
        ("score", "f8"),
        ("flag", "?"),
        ("byte", "u1"),
        ("nothing", "O"),
    ],
)
def test_a_column_has_each_records_value(reader, field, dtype):
    column = reader.column(field)
    assert (column.dtype, column.tolist()) == (dtype, [record[field] for record in RECORDS])
    assert np.ma.isMaskedArray(column) == (field == "score") and column.flags.writeable


def test_shapes_are_those_of_arrays_images_and_lists(reader):
    assert exact(reader.shapes("boxes")) == exact(np.array([[n, 4] for n in range(6)]))
    assert reader.shapes("photo").tolist() == [[2 + n, 9] for n in range(6)]
    assert reader.shapes("tokens").tolist() == [[n] for n in range(6)]
    assert reader.shapes("words")[:, 0].tolist() == [0, 1, 2, 3, -1, 5]
    assert reader.shapes("score").shape == reader.shapes("nothing").shape == (6, 0)


def test_an_arrow_table_has_the_small_fields(reader):
    small = ["class/label", "wide", "name", "score", "flag", "byte", "nothing"]
    assert reader.to_arrow().to_pylist() == [{name: r[name] for name in small} for r in RECORDS]
    assert str(reader.to_arrow(["byte"]).schema) == "byte: uint8"


def test_other_values_are_read_from_the_records(tmp_path):
    records = [
        {"huge": 2 ** (40 * n), "long": "x" * 200 * n, "same": np.full(2, n), "tree": [{"n": n}]}
        for n in range(3)
    ]
    recordio.pack(
        [{**r, "ragged": np.ones((1,) * n)} for n, r in enumerate(records)], tmp_path, shards=3
    )
    reader = recordio.Reader(tmp_path)
    for name in ("huge", "long", "tree"):
        assert exact(reader.column(name).tolist()) == exact([record[name] for record in records])
    assert exact(reader.column("same")) == exact(np.array([[0, 0], [1, 1], [2, 2]]))
    assert [value.shape for value in reader.column("ragged")] == [(), (1,), (1, 1)]
    assert reader.to_arrow(["same", "tree"]).to_pylist()[1] == {"same": [1, 1], "tree": [{"n": 1}]}
    with pytest.raises(recordio.RecordError, match="'ragged' .* differ in their number of axes"):
        reader.shapes("ragged")
    with pytest.raises(recordio.RecordError, match="'huge' does not fit an Arrow column"):
        reader.to_arrow(["huge"])


def test_an_empty_dataset_has_no_fields_to_ask_for(tmp_path):
    with pytest.raises(recordio.RecordError, match="has no field 'label'"):
        recordio.Reader(write(tmp_path, [])).column("label")


def test_a_plain_oneflow_folder_has_columns_once_it_is_indexed(golden, tmp_path):
    shutil.copytree(golden / "ofrecord", folder := tmp_path / "plain")
    with pytest.raises(recordio.RecordError, match="recordio index"):
        recordio.Reader(folder).column("class/label")
    succeed("index", folder)
    reader = recordio.Reader(folder)
    assert reader.column("class/label").tolist() == [record["class/label"] for record in reader]


def test_no_flip_cut_or_swap_of_a_sidecar_changes_an_answer(tmp_path):
    recordio.pack(numbered(6), tmp_path, shards=2)
    path, reader = tmp_path / "part-00000.col", recordio.Reader(tmp_path)
    original = path.read_bytes()

    def answers():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = [
                (reader.column(name).tolist(), reader.shapes(name).tolist())
                for name in reader.fields
            ]
        return found, any("recordio index" in str(each.message) for each in caught)

    right, _ = answers()
    for offset in range(len(original)):
        flip(path, offset)
        assert answers() == (right, True), offset
        flip(path, offset)
    for size in reversed(range(len(original))):
        os.truncate(path, size)
        assert answers() == (right, True), size
    path.write_bytes(original)
    swap(path, tmp_path / "part-00001.col")
    assert answers() == (right, True)


def test_verify_names_a_damaged_sidecar_and_index_rebuilds_or_adds_it(tmp_path):
    recordio.pack(RECORDS, tmp_path, shards=2)
    before = files_in(tmp_path)
    (tmp_path / "part-00001.col").unlink()
    assert recordio.verify(tmp_path)
    flip(tmp_path / "part-00000.col", 100)
    report = fail("verify", tmp_path)
    assert "part-00000.col" in report and "recordio index" in report
    succeed("index", tmp_path)
    assert files_in(tmp_path) == before


def test_a_text_that_is_no_utf8_names_its_record(tmp_path):
    text = bytes_list(b"\x9b") + delimited(14, b"\x08\x01")
    succeed("index", write_by_hand(tmp_path, {"name": "str"}, {0: sealed(message(name=text))}))
    with pytest.raises(recordio.CorruptRecordError, match="record 0"):
        recordio.Reader(tmp_path).column("name")


def test_overwriting_leaves_no_sidecar_of_the_old_dataset(tmp_path):
    recordio.pack(numbered(6), tmp_path / "data", shards=3)
    for name in ("data", "fresh"):
        recordio.pack(numbered(2, 50), tmp_path / name, overwrite=True)
    assert files_in(tmp_path / "data") == files_in(tmp_path / "fresh")


def test_at_a_url_no_part_is_asked_for(url, options, proxy):
    recordio.pack(numbered(9), url, shards=3, storage_options=options)
    assert recordio.Reader(url, storage_options=options).column("number").tolist() == [*range(9)]
    assert not proxy.part_reads


def test_a_dataset_has_targets_as_torchvisions_have(tmp_path):
    write(tmp_path / "data", RECORDS)
    assert exact(RecordDataset(tmp_path / "data").targets) == exact([0, 1, 2, 0, 1, 2])
    assert RecordDataset(tmp_path / "data", ("photo", "score")).targets[2:4] == [None, 0.75]
    assert not hasattr(RecordDataset(write(tmp_path / "other", numbered(1))), "targets")


def test_info_counts_classes_and_sizes_from_the_sidecars(tmp_path):
    recordio.pack(RECORDS, tmp_path, shards=2, classes=["a", "b", "c"])
    (tmp_path / "part-00001").write_bytes(b"")
    info = succeed("info", tmp_path)
    assert "3 classes in class/label, of 2 to 2 records\n" in info
    assert "of shape (0 to 5, 4)" in info and "9 wide and 2 to 7 high" in info


@pytest.mark.parametrize(
    ("dtype", "arrow_type"),
    [
        ("M8[D]", "date32[day]"),
        ("M8[M]", "date32[day]"),
        ("M8[h]", "timestamp[s]"),
        ("M8[10ms]", "timestamp[ms]"),
        ("m8[D]", "duration[s]"),
    ],
)
def test_times_keep_their_values_in_arrow(tmp_path, dtype, arrow_type):
    times = np.array([3, "NaT", -400], dtype)
    recordio.pack([{"one": time, "all": times} for time in times], tmp_path)
    table = recordio.Reader(tmp_path).to_arrow(["one", "all"])
    assert table["one"].to_pylist() == table["all"][0].as_py() == times.tolist()
    assert str(table["one"].type) == arrow_type


def test_a_date_that_python_lacks_is_refused_for_arrow(tmp_path):
    recordio.pack([{"day": np.datetime64("12000-01-01")}], tmp_path)
    with pytest.raises(recordio.RecordError, match="12000-01-01 is not within the years"):
        recordio.Reader(tmp_path).to_arrow()
