"""Writes TFRecord and tar files."""

import io
import struct
import tarfile

import google_crc32c


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def part(number, data):
    return varint(number << 3 | 2) + varint(len(data)) + data


def feature(values):
    if not values:
        return b""
    if isinstance(values[0], bytes):
        return part(1, b"".join(part(1, value) for value in values))
    if isinstance(values[0], float):
        return part(2, part(1, struct.pack(f"<{len(values)}f", *values)))
    return part(3, part(1, b"".join(map(varint, values))))


def example(sequences=None, **features):
    def entries(items):
        return b"".join(part(1, part(1, key.encode()) + part(2, value)) for key, value in items)

    message = part(1, entries((key, feature(values)) for key, values in features.items()))
    steps = {k: b"".join(part(1, feature(s)) for s in v) for k, v in (sequences or {}).items()}
    return message + (part(2, entries(steps.items())) if steps else b"")


def with_crc(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def tfrecord(*payloads):
    return b"".join(with_crc(struct.pack("<Q", len(p))) + with_crc(p) for p in payloads)


def tar(members, link=None):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            if name == link:
                info.type, info.linkname = tarfile.SYMTYPE, "elsewhere"
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()
