"""Small datasets for the tests, and the format's bytes built without the code under test."""

import hashlib
import json
import struct

import google_crc32c
import numpy as np

import recordio

ONE_SHARD = ["part-00000", "part-00000.col", "part-00000.idx"]


def numbered(count, start=0):
    """Records that differ from each other, and whose frames are of one size up to 128."""
    return [
        {"number": n, "text": f"record {n:04d}", "x": np.arange(3, dtype=np.int16) + n}
        for n in range(start, start + count)
    ]


def write(folder, records, **options):
    with recordio.Writer(folder, **options) as writer:
        for record in records:
            writer.write(record)
    return folder


def read_all(folder):
    with recordio.Reader(folder) as reader:
        return list(reader)


def exact(value):
    """A form that is equal only for values of the same type, order, dtype, shape and bits."""
    if isinstance(value, dict):
        return [(name, exact(item)) for name, item in value.items()]
    if isinstance(value, list):
        return [exact(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return type(value), str(value.dtype), value.shape, value.tobytes()
    return type(value), struct.pack("<d", value) if isinstance(value, float) else value


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def frame_offsets(part):
    """Where each frame of a sound part starts, then its size."""
    data, offsets = part.read_bytes(), [0]
    while offsets[-1] < len(data):
        offsets.append(offsets[-1] + 8 + struct.unpack_from("<q", data, offsets[-1])[0])
    return offsets


def patch(path, offset, data):
    """Change a file in place, as a mapping of it would see."""
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset, mask=1):
    patch(path, offset, bytes([path.read_bytes()[offset] ^ mask]))


def swap(first, second):
    spare = first.with_name("spare")
    first.rename(spare)
    second.rename(first)
    spare.rename(second)


def remove_sidecars(folder):
    for path in [*folder.glob("*.idx"), *folder.glob("*.col"), folder / "index.json"]:
        path.unlink()


def varint(number):
    number &= 2**64 - 1
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def delimited(field, content):
    return varint(field << 3 | 2) + varint(len(content)) + content


def bytes_list(*values):
    return delimited(1, b"".join(delimited(1, value) for value in values))


def int32_list(*values):
    return delimited(4, delimited(1, b"".join(map(varint, values))) if values else b"")


def message(**features):
    entries = (delimited(1, key.encode()) + delimited(2, value) for key, value in features.items())
    return b"".join(delimited(1, entry) for entry in entries)


def sealed(body):
    return body + struct.pack("<BI", 0x7D, google_crc32c.value(body))


def framed(*messages):
    return b"".join(struct.pack("<q", len(message)) + message for message in messages)


def write_plain(folder, *parts):
    """A folder as OneFlow writes it, from each part's messages."""
    folder.mkdir(exist_ok=True)
    for number, messages in enumerate(parts):
        (folder / f"part-{number}").write_bytes(framed(*messages))
    return folder


def write_index(folder, content):
    content = {name: value for name, value in content.items() if name != "checksum"}
    checksum = hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
    (folder / "index.json").write_text(json.dumps({**content, "checksum": checksum}))


def write_by_hand(folder, fields, placed):
    """One shard as in docs/reference/format.md, with each message's frame at a given offset."""
    folder.mkdir(exist_ok=True)
    digest = hashlib.sha256(framed(*placed.values())).digest()
    entries = b""
    with open(folder / "part-00000", "wb") as part:
        for number, (offset, data) in enumerate(placed.items()):
            part.seek(offset)
            part.write(framed(data))
            checksum, salt = struct.unpack("<II", data[-4:] + digest[:4])
            entries += struct.pack("<QI", offset, checksum ^ salt ^ number)
        size = part.tell()
    header = b"OFRECIDX" + struct.pack("<QQQ", 1, len(placed), size) + digest
    (folder / "part-00000.idx").write_bytes(header + entries + struct.pack("<QI", size, 0))
    shard = {"name": "part-00000", "records": len(placed), "bytes": size}
    shards = [{**shard, "sha256": digest.hex(), "checksummed": True}]
    head = {"format": "recordio", "version": 1, "records": len(placed)}
    write_index(folder, {**head, "fields": fields, "classes": [], "shards": shards})
    return folder
