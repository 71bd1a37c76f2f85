import struct
import subprocess
import sys

import numpy as np
import pytest
from image_files import noise, save
from shard_files import (
    bytes_list,
    delimited,
    int32_list,
    message,
    numbered,
    patch,
    read_all,
    remove_sidecars,
    sealed,
    varint,
    write,
    write_by_hand,
)

import recordio

STR, BYTES, INT, FLOAT, SCALAR, ARRAY, IMAGE = (bytes([8, n]) for n in (1, 2, 4, 5, 6, 7, 8))

# A cap on CPU time stands in for a clock, which a busy machine would trip.
CAPPED = """
import resource, sys, cv2, recordio
cv2.setNumThreads(0)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 10**9 // 2,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for folder in sys.argv[1:]:
    try:
        for record in recordio.Reader(folder):
            record["value"].decode()
    except recordio.RecordError as error:
        print(error)
"""


def holding(folder, values, encoding):
    """A dataset whose one record has a right checksum, whatever it claims."""
    record = sealed(message(value=values + delimited(14, encoding)))
    return write_by_hand(folder, {"value": "bytes"}, {0: record})


def shape(*sides):
    return delimited(4, b"".join(map(varint, sides)))


def lz4_size(size):
    return b"\x28" + varint(size)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    for name in ("frame", "bare frame"):
        patch(write(tmp_path / name, numbered(2)) / "part-00000", 0, struct.pack("<q", 2**60))
    remove_sidecars(tmp_path / "bare frame")
    holding(tmp_path / "lz4", bytes_list(b"block"), BYTES + lz4_size(100 * 10**9))
    holding(tmp_path / "lz4 ratio", bytes_list(b"block"), BYTES + lz4_size(10**9))
    holding(tmp_path / "array", bytes_list(b"1"), ARRAY + delimited(3, b"|u1") + shape(2**40))
    jpeg = bytearray(save(noise(16, 16, 3), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    holding(tmp_path / "image", bytes_list(bytes(jpeg)), IMAGE + shape(60_000, 60_000))
    holding(tmp_path / "hidden image", bytes_list(bytes(jpeg)), IMAGE + shape(16, 16))
    (write(tmp_path / "nested", numbered(1)) / "index.json").write_text("[" * 10**6)
    causes = {
        "frame": "claims 1,152,921,504,606,846,976 bytes",
        "bare frame": "claims 1,152,921,504,606,846,976 bytes",
        "lz4": "100,000,000,000",
        "lz4 ratio": "impossible",
        "array": "do not make",
        "image": "limits.image_pixels",
        "hidden image": "limits.image_pixels",
        "nested": "nested too deeply",
    }
    command = [sys.executable, "-c", CAPPED, *(tmp_path / name for name in causes)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    for line, cause in zip(finished.stdout.splitlines(), causes.values(), strict=True):
        assert cause in line


@pytest.mark.parametrize(
    ("values", "encoding"),
    [
        (bytes_list(bytes(8)), ARRAY + delimited(3, b"|O8") + shape(1)),
        (bytes_list(bytes(8)), ARRAY + delimited(3, b"<M8[s/0]") + shape(1)),
        (bytes_list(bytes(8)), ARRAY + delimited(3, b"<i4,<i4") + shape(1)),
        (bytes_list(b""), ARRAY + delimited(3, b"<i4") + shape(0, 2**63)),
        (bytes_list(b"a", b"b"), ARRAY + delimited(3, b"|u1") + shape(2)),
        (int32_list(300), ARRAY + delimited(3, b"|u1") + shape(1)),
        (bytes_list(b"ab"), SCALAR + delimited(3, b"|u1") + shape(2)),
        (bytes_list(b"\xff" * 4), SCALAR + delimited(3, b"<U1")),
        (bytes_list(b"\xff"), STR),
        (bytes_list(b"xyz"), INT),
        (int32_list(1, 2), INT),
        (int32_list(1), BYTES),
        (bytes_list(b"1"), FLOAT),
        (bytes_list(b"1"), IMAGE),
        (bytes_list(b"1"), b""),
        (bytes_list(b"\xff\xff\xff"), BYTES + lz4_size(100)),
    ],
)
def test_a_value_unlike_its_encoding_is_damage(tmp_path, values, encoding):
    with pytest.raises(recordio.CorruptRecordError, match="record 0 at offset 0"):
        read_all(holding(tmp_path, values, encoding))


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize(
    "record",
    [{"a": bytes(1001)}, {"a": np.zeros(126)}, {"a": "x" * 1001}, {"a": "x" * 600, "b": "x" * 600}],
    ids=["bytes", "array", "str", "together"],
)
def test_the_record_limit_holds_for_writing_and_reading(tmp_path, monkeypatch, record, compression):
    write(tmp_path / "large", [record], compression=compression)
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    with pytest.raises(recordio.RecordError, match="limits.record_bytes"):
        write(tmp_path / "refused", [record], compression=compression)
    with pytest.raises(recordio.RecordError, match="limits.record_bytes"):
        read_all(tmp_path / "large")


def test_class_names_count_towards_the_first_record(tmp_path, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    with pytest.raises(recordio.RecordError, match="class names.*limits.record_bytes"):
        write(tmp_path, [{"a": bytes(900)}], classes=["x" * 200])


def test_no_limit_admits_more_than_protobuf_can_read(tmp_path, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 2**40)
    with pytest.raises(recordio.RecordError, match="2 GiB"):
        write(tmp_path, [{"a": np.broadcast_to(np.uint8(0), 2**38)}])


def test_an_unread_field_is_not_decompressed(tmp_path, monkeypatch):
    write(tmp_path, [{"large": bytes(50_000), "y": 7}], compression="lz4")
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    assert recordio.Reader(tmp_path).read([0], fields=["y"]) == [{"y": 7}]


def test_the_pixel_limit_holds_for_a_crop_of_a_packed_image(tmp_path, monkeypatch):
    write(tmp_path, [{"photo": recordio.Image(save(noise(100, 100, 3), "JPEG"))}])
    monkeypatch.setattr(recordio.limits, "image_pixels", 9999)
    with pytest.raises(recordio.ImageError, match="limits.image_pixels"):
        recordio.Reader(tmp_path)[0]["photo"].decode(crop=(0, 0, 8, 8))


def test_an_index_over_its_limit_is_neither_written_nor_read(tmp_path):
    with pytest.raises(recordio.RecordError, match="would be over 256 MiB"):
        recordio.pack(numbered(1), tmp_path / "new", classes=["\0" * (45 << 20)])  # JSON: 6 each.
    assert not (tmp_path / "new" / "index.json").exists()
    with open(write(tmp_path / "old", numbered(1)) / "index.json", "ab") as file:
        file.truncate(257 << 20)
    with pytest.raises(recordio.RecordError, match="over the limit of 256 MiB"):
        recordio.Reader(tmp_path / "old")


def test_an_overlong_text_is_refused_before_it_is_encoded(tmp_path, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    with pytest.raises(recordio.RecordError, match="field 'text': 1,001 bytes is over the limit"):
        recordio.pack([{"text": "x" * 1001}], tmp_path)
