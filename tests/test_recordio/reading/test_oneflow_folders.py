import os
import struct

import numpy as np
import pytest
from cli_runner import succeed
from shard_files import (
    bytes_list,
    delimited,
    exact,
    files_in,
    int32_list,
    message,
    numbered,
    read_all,
    remove_sidecars,
    write,
    write_plain,
)

import recordio


def labels(*numbers):
    return [message(y=int32_list(number)) for number in numbers]


def test_the_golden_folder_is_read_exactly(golden):
    expected = np.load(golden / "expected.npz")
    records = read_all(golden / "ofrecord")
    assert len(records) == 12
    for i, record in enumerate(records):
        pixels = expected[f"image_rgb_{i:02d}"]
        assert exact(recordio.Image(record.pop("encoded")).decode()) == exact(pixels)
        assert type(record.pop("other_image")) is bytes
        assert exact(record) == exact(
            {
                "class/label": 83 * i + 7,
                "f32": np.array([i + 0.5, -1.9, 2.5, 0.1, -0.0, 1e6], np.float32),
                "f64": np.array([i + 1 / 3, -2.75, 1e-300]),
                "height": pixels.shape[0],
                "i32": np.array([i, -i - 1, 2**31 - 1, -(2**31)], np.int32),
                "i64": np.array([2**32 + i, -1, 2**63 - 1, -(2**63)], np.int64),
                "label64": 83 * i + 7,
                "name": f"图_{i:02d}.jpg".encode(),
                "ragged": np.arange(1, i % 7 + 1, dtype=np.int32),
                "raw": bytes([i, 0, 127, 128, 200, 255]),
                "tags": [b"a", b"", b"tag%d" % i],
                "width": pixels.shape[1],
            }
        )


def test_index_gives_random_access_and_leaves_the_parts(golden, tmp_path):
    parts = files_in(golden / "ofrecord")
    for name, data in parts.items():
        (tmp_path / name).write_bytes(data)
    reader = recordio.Reader(tmp_path)
    for read in (len, lambda reader: reader[0], lambda reader: reader.read([0])):
        with pytest.raises(recordio.RecordError, match="recordio index"):
            read(reader)
    succeed("index", tmp_path)
    indexed = recordio.Reader(tmp_path)
    assert exact([indexed[n] for n in range(12)]) == exact(list(indexed)) == exact(list(reader))
    assert indexed.fields == reader.fields
    assert parts.items() <= files_in(tmp_path).items()


def test_unpadded_names_are_in_numeric_order_and_other_files_ignored(tmp_path):
    write_plain(tmp_path, *[labels(n) for n in range(12)])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "part-3.crc").write_text("x")
    assert read_all(tmp_path) == [{"y": n} for n in range(12)]


def test_a_missing_or_doubled_part_is_named(tmp_path):
    write_plain(tmp_path, labels(0), labels(1), labels(2))
    (tmp_path / "part-1").rename(tmp_path / "part-00000")
    with pytest.raises(recordio.RecordError, match="both part-0 and part-00000"):
        recordio.Reader(tmp_path)
    (tmp_path / "part-00000").unlink()
    with pytest.raises(recordio.RecordError, match="part-1 is missing"):
        recordio.Reader(tmp_path)


def test_a_part_removed_after_opening_is_named(tmp_path):
    reader = recordio.Reader(write_plain(tmp_path, labels(0), labels(1)))
    (tmp_path / "part-1").unlink()
    with pytest.raises(recordio.RecordError, match="part-1 is missing"):
        list(reader)


def test_what_oneflow_tolerates_is_read(tmp_path):
    unknown = delimited(9, b"?")
    value_first = delimited(1, delimited(2, int32_list(3)) + delimited(1, b"y"))
    messages = [
        unknown + message(y=int32_list(1) + unknown),
        message(y=delimited(4, b"\x08\x02")),  # Not packed.
        value_first,
        message(y=int32_list(0)) + message(y=int32_list(4)),
        message(y=bytes_list(b"x") + int32_list(5)),
    ]
    assert read_all(write_plain(tmp_path, messages)) == [{"y": n} for n in range(1, 6)]


@pytest.mark.parametrize("indexed", [False, True])
def test_types_follow_the_lists_and_records_may_differ(tmp_path, indexed):
    half = delimited(2, delimited(1, struct.pack("<f", 0.5)))
    odd_key = delimited(1, delimited(1, b"\xff") + delimited(2, bytes_list(b"}text")))
    write_plain(
        tmp_path,
        [
            message(boxes=int32_list(7), score=half) + odd_key,
            message(boxes=int32_list(), note=bytes_list(b"")),
        ],
    )
    if indexed:
        succeed("index", tmp_path)
    assert exact(read_all(tmp_path)) == exact(
        [
            {"boxes": np.array([7], np.int32), "score": np.float32(0.5), "\udcff": b"}text"},
            {"boxes": np.array([], np.int32), "note": b""},
        ]
    )


@pytest.mark.parametrize("tail", [b"abc", bytes(16), struct.pack("<q", 99) + b"\n", b"\xff" * 8])
def test_records_before_damage_are_delivered(tmp_path, tail):
    part = write_plain(tmp_path, labels(0), labels(1, 2)) / "part-1"
    size = part.stat().st_size
    part.write_bytes(part.read_bytes() + tail)
    stream = iter(recordio.Reader(tmp_path))
    assert [next(stream)["y"] for _ in range(3)] == [0, 1, 2]
    with pytest.raises(recordio.CorruptRecordError) as caught:
        next(stream)
    assert (caught.value.shard, caught.value.record, caught.value.offset) == (str(part), 3, size)


def test_an_empty_part_is_damage(tmp_path):
    os.truncate(write_plain(tmp_path, labels(0), labels(1)) / "part-1", 0)
    with pytest.raises(recordio.CorruptRecordError, match="part-1.*empty"):
        read_all(tmp_path)


def test_our_parts_alone_stream_with_their_types_and_classes(tmp_path):
    remove_sidecars(write(tmp_path, numbered(9), shard_size=300, classes=["a"]))
    assert exact(read_all(tmp_path)) == exact(numbered(9))
    assert recordio.Reader(tmp_path).classes == ["a"]
