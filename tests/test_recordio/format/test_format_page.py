"""docs/reference/format.md says what the writer really writes."""

import ast
import re
import struct
from pathlib import Path

import cv2
import google_crc32c
import lz4.block
import pytest
from image_files import noise
from shard_files import bytes_list, files_in, write

import recordio
from recordio._common import native
from recordio.ofrecord_pb2 import OFRecord

PAGE = (Path(__file__).parents[3] / "docs/reference/format.md").read_text(encoding="utf-8")


def first_feature(folder):
    return OFRecord.FromString((folder / "part-00000").read_bytes()[8:]).feature[0].value


def listed_bytes(listing):
    columns = (line.strip().split("  ")[0] for line in listing.splitlines())
    return b"".join(it[1:-1].encode() if it[0] == "'" else bytes.fromhex(it) for it in columns)


def test_the_nested_value_is_real_output(tmp_path):
    value, listing = re.search(r"`(.*)` is this `Feature`:\n\n```text\n([^`]*)", PAGE).groups()
    feature = first_feature(write(tmp_path, [{"x": ast.literal_eval(value)}]))
    assert feature.SerializeToString() == listed_bytes(listing)


def test_a_large_record_ends_in_the_running_checksums_of_its_blocks(tmp_path):
    message = files_in(write(tmp_path, [{"x": bytes(range(256)) * 4096}]))["part-00000"][8:-5]
    body, table = message[: -4 - 4 * 65], message[-4 - 4 * 65 :]
    running = [google_crc32c.value(body[: 16384 * (block + 1)]) for block in range(65)]
    assert table == bytes.fromhex("6a 84 82 00") + struct.pack("<65I", *running)


def test_the_worked_example_is_real_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    shown = {}
    for name, kind, text in re.findall(r"`example/(\S+)`:\n\n```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        shown[name] = text.encode() if kind == "json" else listed_bytes(text)
    assert shown == files_in(tmp_path / "example")


def test_a_check_is_the_checksum_with_digest_and_number_mixed_in(tmp_path):
    files = files_in(write(tmp_path, [{"y": 7}] * 5))
    part, table = files["part-00000"], files["part-00000.idx"]
    (salt,) = struct.unpack_from("<I", table, 32)
    entries = list(struct.iter_unpack("<QI", table[64:]))
    checksums = [int.from_bytes(part[end - 4 : end], "little") for end, _ in entries[1:]]
    expected = [checksum ^ salt ^ number for number, checksum in enumerate(checksums)]
    assert [check for _, check in entries] == [*expected, 0]


def test_an_lz4_block_holds_the_plain_feature(tmp_path):
    feature = first_feature(write(tmp_path, [{"data": bytes(500)}], compression="lz4"))
    (block,) = feature.bytes_list.value
    plain = lz4.block.decompress(block, uncompressed_size=feature.encoding.lz4_size)
    assert plain == bytes_list(bytes(500)) and len(plain) == feature.encoding.lz4_size


@pytest.mark.skipif(native.kernels is None, reason="needs the extension")
def test_the_seek_table_has_the_stated_layout(tmp_path):
    columns, rows = 13, 9
    restart_each_row = [cv2.IMWRITE_JPEG_RST_INTERVAL, columns]
    data = cv2.imencode(".jpg", noise(16 * rows, 16 * columns, 3), restart_each_row)[1].tobytes()
    table = first_feature(write(tmp_path, [{"photo": recordio.Image(data)}])).encoding.seek_table
    version, orientation, spacing = struct.unpack_from("<BBH", table)
    checkpoints, per_row = list(struct.iter_unpack("<I3h", table[4:])), -(-columns // spacing)
    assert (version, orientation, len(checkpoints)) == (1, 1, rows * per_row + 1)
    assert len(table) <= 0.039 * len(data)
    scan = data[data.index(b"\xff\xda") + 14 :]
    starts = [0, *(marker.end() for marker in re.finditer(rb"\xff[\xd0-\xd7]", scan))]
    assert checkpoints[:-1:per_row] == [(8 * start, 0, 0, 0) for start in starts]
