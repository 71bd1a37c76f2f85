"""Atheris targets for the Python readers. Each allows a right result or a clear error, no more.

python fuzz/readers.py TARGET WORK [libFuzzer's arguments]
"""

import contextlib
import hashlib
import itertools
import json
import shutil
import struct
import sys
from pathlib import Path

import atheris
import google_crc32c
import numpy as np
from click.testing import CliRunner

with atheris.instrument_imports(include=["recordio", "loader", "recordio_tools"]):
    import recordio
    from loader import DataLoader, RecordDataset, RecordStream
    from recordio_tools.cli import main

from seeds import RECORDS, encoded

WORK = Path(sys.argv[2])
DATASET, INPUT, OUT = WORK / "dataset", WORK / "input", WORK / "out"


def command(*arguments):
    """Whether it succeeded. Any exception that would print a traceback is a finding."""
    shutil.rmtree(OUT, ignore_errors=True)
    return not CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).exit_code


def frames(data):
    """A part, or with a leading 1 a message that is given its length and a true checksum."""
    part = data[1:]
    if data[:1] == b"\1":
        trailer = struct.pack("<BI", 0x7D, google_crc32c.value(part))
        part = struct.pack("<q", len(part) + 5) + part + trailer
    shutil.rmtree(INPUT, ignore_errors=True)
    INPUT.mkdir()
    (INPUT / "part-0").write_bytes(part)
    with contextlib.suppress(recordio.RecordError):
        list(recordio.Reader(INPUT))
    if command("index", INPUT):
        with contextlib.suppress(recordio.RecordError):
            list(DataLoader(RecordDataset(INPUT, decode=False), collator=list))
            list(RecordDataset(INPUT))
    else:
        command("repair", INPUT, OUT)


def read_rightly():
    with contextlib.suppress(recordio.RecordError), recordio.Reader(DATASET) as reader:
        for number in range(min(len(reader), 3)):
            with contextlib.suppress(recordio.RecordError):
                for name, value in reader[number].items():
                    np.testing.assert_array_equal(value, RECORDS[number][name])


def offsets(data):
    (DATASET / "part-00000.idx").write_bytes(data)
    read_rightly()


def index(data):
    """JSON is given a true checksum, or hardly any input would get past that."""
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        content = json.loads(data)
        content.pop("checksum", None)
        text = json.dumps(content, separators=(",", ":"))
        content["checksum"] = hashlib.sha256(text.encode()).hexdigest()
        data = json.dumps(content).encode()
    (DATASET / "index.json").write_bytes(data)
    read_rightly()


def state(data):
    try:
        saved = json.loads(data)
    except (ValueError, RecursionError):
        return
    for dataset, size in ((range(20), 20), (RecordStream(DATASET, ["y"]), 3)):
        batches = DataLoader(dataset, 3, True, world_size=2, rank=1)
        if isinstance(saved, dict):
            saved |= {name: batches.state_dict()[name] for name in ("dataset", "order")}
        try:
            batches.load_state_dict(saved)
        except ValueError:
            continue
        seen = [n for batch in itertools.islice(batches, 9) for n in np.ravel(batch).tolist()]
        assert len(set(seen)) == len(seen) and set(seen) <= set(range(size))


def image(data):
    """What packs must decode."""
    shutil.rmtree(OUT, ignore_errors=True)
    try:
        recordio.pack([{"photo": recordio.Image(data)}], OUT)
    except recordio.ImageError:
        return
    photo = recordio.Reader(OUT)[0]["photo"]
    assert photo.decode().shape == (photo.height, photo.width, 3)


def converts(name, data, *arguments):
    (INPUT / name).write_bytes(data)
    if command("pack", *arguments, OUT, "--workers", "0"):
        list(RecordDataset(OUT))


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord(data):
    """A file, or with a leading 1 a message that is given true framing."""
    file, length = data[1:], struct.pack("<Q", len(data[1:]))
    if data[:1] == b"\1":
        file = length + masked_crc(length) + file + masked_crc(file)
    converts("a.tfrecord", file, "tfrecord", INPUT / "a.tfrecord")


def webdataset(data):
    """Headers are given true checksums."""
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b"%06o\0 " % (sum(block[:148]) + 256 + sum(block[156:]))
    converts("a.tar", b"".join(blocks) + bytes(1024), "webdataset", INPUT / "a.tar")


def coco(data):
    converts("a.json", data, "coco", INPUT / "images", INPUT / "a.json")


def arrays(data):
    name = "a.npz" if data.startswith(b"PK") else "a.npy"
    converts(name, data, "arrays", INPUT / name)


def labels(data):
    converts("a.csv", data, "images", "--labels", INPUT / "a.csv", INPUT / "images")


if __name__ == "__main__":
    recordio.limits.image_pixels = 1 << 20
    recordio.limits.record_bytes = 1 << 24
    recordio.pack(RECORDS, DATASET, classes=["a", "b"])
    (INPUT / "images").mkdir(parents=True)
    (INPUT / "images" / "a.png").write_bytes(encoded(".png"))
    atheris.Setup([sys.argv[0], *sys.argv[3:]], globals()[sys.argv[1]])
    atheris.Fuzz()
