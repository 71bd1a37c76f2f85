import json

import numpy as np
import pytest
from image_files import noise, save
from shard_files import ONE_SHARD, exact, files_in, frame_offsets, numbered, read_all, write

import recordio


def test_shards_are_filled_up_to_their_size(tmp_path):
    records = [{"data": bytes(size)} for size in (400, 400, 400, 5000, 10, 10)]
    write(tmp_path, records, shard_size="1kB")
    shards = json.loads((tmp_path / "index.json").read_text())["shards"]
    assert [shard["records"] for shard in shards] == [2, 1, 1, 2]
    parts = [f"part-0000{n}{suffix}" for n in range(4) for suffix in ("", ".col", ".idx")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["index.json", *parts]
    for shard in shards:
        offsets = frame_offsets(tmp_path / shard["name"])
        assert (len(offsets) - 1, offsets[-1]) == (shard["records"], shard["bytes"])
    assert read_all(tmp_path) == records


def test_writer_and_pack_give_the_same_bytes(tmp_path):
    options = {"shard_size": 500, "classes": ["a", "图"], "compression": "lz4"}
    recordio.pack(numbered(20), tmp_path / "packed", **options)
    written = write(tmp_path / "written", numbered(20), **options)
    assert files_in(written) == files_in(tmp_path / "packed")


def test_no_records_make_a_dataset_with_no_parts(tmp_path):
    reader = recordio.Reader(write(tmp_path, []))
    assert (len(reader), list(reader), reader.read([])) == (0, [], [])
    assert list(files_in(tmp_path)) == ["index.json"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"x": np.zeros(2, "f4")}, "field 'y' is missing"),
        ({"x": np.zeros(2, "f4"), "y": 1, "z": 1}, "field 'z' is not one of"),
        ({"x": np.zeros(2, "f4"), "y": 1.0}, "field 'y' is float, not int"),
        ({"x": np.zeros(2), "y": 1}, r"field 'x' is array\[float64\], not array\[float32\]"),
        ({"x": {1}, "y": 1}, "field 'x': cannot store"),
        ({}, "at least one field"),
        ((1, 2), "is a dict"),
        ({1: 2}, "non-empty str"),
    ],
)
def test_a_refused_record_leaves_the_writer_usable(tmp_path, record, cause):
    with recordio.Writer(tmp_path) as writer:
        writer.write({"x": np.zeros(2, "f4"), "y": 0})
        with pytest.raises(recordio.RecordError, match=f"record 1: .*{cause}"):
            writer.write(record)
        writer.write({"y": 2**40, "x": np.ones((1, 3), "f4")})
    expected = [{"x": np.zeros(2, "f4"), "y": 0}, {"x": np.ones((1, 3), "f4"), "y": 2**40}]
    assert exact(read_all(tmp_path)) == exact(expected)


def test_a_truncated_image_is_refused(tmp_path):
    image = recordio.Image(save(noise(80, 80, 3), "JPEG")[:-500])
    with pytest.raises(recordio.ImageError, match="record 0: field 'photo'.*truncated"):
        write(tmp_path, [{"photo": image}])


def test_a_value_may_be_reused_once_written(tmp_path):
    array = np.zeros(2, np.int8)
    with recordio.Writer(tmp_path) as writer:
        for _ in range(3):
            array += 1
            writer.write({"x": array})
    assert [record["x"].tolist() for record in read_all(tmp_path)] == [[1, 1], [2, 2], [3, 3]]


def test_the_dataset_exists_only_once_closed(tmp_path):
    writer = recordio.Writer(tmp_path, shard_size=200)
    for record in numbered(10):
        writer.write(record)
    with pytest.raises(recordio.RecordError, match="unfinished"):
        recordio.Reader(tmp_path)
    with pytest.raises(recordio.RecordError, match="another"):
        recordio.Writer(tmp_path, overwrite=True)
    writer.close()
    writer.close()
    with pytest.raises(recordio.RecordError, match="closed"):
        writer.write(record)
    assert exact(read_all(tmp_path)) == exact(numbered(10))


def failing(records):
    yield from records
    raise KeyboardInterrupt


def test_an_interrupted_writer_commits_nothing_and_can_run_again(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", failing(numbered(7)), shard_size=200)
    with pytest.raises(recordio.RecordError, match="unfinished"):
        recordio.Reader(tmp_path / "out")
    write(tmp_path / "out", numbered(10), shard_size=200)
    clean = write(tmp_path / "clean", numbered(10), shard_size=200)
    assert files_in(tmp_path / "out") == files_in(clean)


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_failed_change_leaves_the_old_dataset(tmp_path, mode):
    write(tmp_path, numbered(5), shard_size=200)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, failing(numbered(9, 50)), shard_size=200, **{mode: True})
    assert exact(read_all(tmp_path)) == exact(numbered(5))


def test_a_dataset_is_replaced_only_on_request(tmp_path):
    write(tmp_path, numbered(9), shard_size=200)
    (tmp_path / "notes.txt").write_text("mine")
    before = files_in(tmp_path)
    with pytest.raises(recordio.RecordError, match="not empty"):
        recordio.Writer(tmp_path)
    assert files_in(tmp_path) == before
    write(tmp_path, [{"other": 1}], overwrite=True)
    assert read_all(tmp_path) == [{"other": 1}]
    assert list(files_in(tmp_path)) == ["index.json", "notes.txt", *ONE_SHARD]


def test_append_keeps_records_fields_and_labels(tmp_path):
    write(tmp_path, numbered(5), classes=["a"])
    with pytest.raises(recordio.RecordError, match="field 'number' is missing"):
        write(tmp_path, [{"other": 1}], append=True)
    with pytest.raises(recordio.RecordError, match="classes differ"):
        write(tmp_path, numbered(1), append=True, classes=["b", "a"])
    write(tmp_path, numbered(3, 5), append=True, classes=["a", "b"])
    assert exact(read_all(tmp_path)) == exact(numbered(8))
    assert recordio.Reader(tmp_path).classes == ["a", "b"]


@pytest.mark.parametrize(
    "options",
    [
        {"shard_size": 0},
        {"shard_size": "big"},
        {"compression": "zip"},
        {"classes": "abc"},
        {"overwrite": True, "append": True},
    ],
)
def test_bad_options_create_nothing(tmp_path, options):
    with pytest.raises((ValueError, TypeError)):
        recordio.Writer(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
