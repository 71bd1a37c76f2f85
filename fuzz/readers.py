"""Atheris targets for the Python readers. Each allows a right result or a clear error, no more.

    python fuzz/readers.py TARGET WORK CORPUS [libFuzzer's arguments]

A target returns whether its input was accepted. It must accept every seed, or it tests little.
"""

import contextlib
import hashlib
import itertools
import json
import resource
import shutil
import struct
import sys
import warnings
import zlib
from pathlib import Path

import atheris
import google_crc32c
import numpy as np
from click.testing import CliRunner

with atheris.instrument_imports(include=["recordio", "loader", "recordio_tools"]):
    import recordio
    from loader import DataLoader, RecordDataset, RecordStream
    from loader.dataset import CIFAR10, MNIST, ImageNet, PascalVOC
    from recordio._common import kernels
    from recordio._format import framing
    from recordio._format import records as messages
    from recordio_tools.cli import main

import json_mutator
from seeds import BALLAST, DEVKIT, RECORDS, encoded, published_files
from shard_files import exact  # Of the tests, which `seeds` puts on the path.

TARGET, WORK, CORPUS = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
DATASET, INPUT, OUT = WORK / "dataset", WORK / "input", WORK / "out"
MAX_MEMORY = 6 << 30  # Of addresses. libFuzzer looks at the memory in use only once a second.


def command(*arguments):
    """Whether it succeeded. Any exception that would print a traceback is a finding."""
    shutil.rmtree(OUT, ignore_errors=True)
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert "out of memory" not in result.output
    return not result.exit_code


def accepts(action):
    try:
        action()
    except recordio.RecordError as error:
        assert "MemoryError" not in str(error)
        return False
    return True


def frames(data):
    """A part, or with a leading 1 a message that is given its length and a true checksum."""
    part = data[1:]
    if data[:1] == b"\1":
        trailer = struct.pack("<BI", 0x7D, google_crc32c.value(part))
        part = struct.pack("<q", len(part) + 5) + part + trailer
    shutil.rmtree(INPUT, ignore_errors=True)
    INPUT.mkdir()
    (INPUT / "part-0").write_bytes(part)
    accepts(lambda: list(recordio.Reader(INPUT)))
    if not command("index", INPUT):
        command("repair", INPUT, OUT)
        return False
    accepts(lambda: list(DataLoader(RecordDataset(INPUT, decode=False), collator=list)))
    for name in (reader := recordio.Reader(INPUT)).fields:
        accepts(lambda name=name: (reader.column(name), reader.shapes(name)))
    return accepts(lambda: list(RecordDataset(INPUT)))


def values(data):
    """A message, with no file around it. Where both parsers read it, they must agree."""
    message, found = data + b"\x7d\0\0\0\0", []
    for parser in (kernels, None):
        messages.kernels = parser
        with contextlib.suppress(*messages.MALFORMED, KeyError):
            found.append(exact(messages.Decoder(["x", "y"], {}).values(message)))
    assert found[:1] == found[-1:]
    return bool(found)


def parts(data):
    """A message, which is made large. A field read alone must be what the whole record has."""
    shutil.rmtree(INPUT, ignore_errors=True)
    INPUT.mkdir()
    (INPUT / "part-0").write_bytes(framing.frame(data, BALLAST))
    if not command("index", INPUT):
        return False
    reader = recordio.Reader(INPUT)

    def compare():
        for name, value in reader[0].items():
            assert exact(reader.read([0], [name])) == exact([{name: value}])
            if reader.fields[name] == "bytes":
                assert reader.open(0, name).read() == value
            elif reader.fields[name].startswith("array"):
                assert exact(reader.array(0, name)[...]) == exact(value)

    return accepts(compare)


def columns(data):
    """The directory is given a true checksum, or hardly any input would get past that."""
    text = data[72 : data.rfind(b"}") + 1]
    checks = struct.pack("<II", len(text), google_crc32c.value(text))
    (DATASET / "part-00000.col").write_bytes(data[:64] + checks + data[72:])
    command("info", DATASET)
    reader = recordio.Reader(DATASET)
    with warnings.catch_warnings(action="ignore"):
        return accepts(lambda: [reader.column("y"), reader.shapes("x"), reader.to_arrow()])


def reads_rightly():
    def read(reader, number):
        for name, value in reader[number].items():
            assert np.array_equal(value, RECORDS[number][name])

    found = []
    for verify in (True, False):
        with contextlib.suppress(recordio.RecordError):
            reader = recordio.Reader(DATASET, verify=verify)
            with reader:
                numbers = range(min(len(reader), len(RECORDS)))
                found += [accepts(lambda r=reader, n=n: read(r, n)) for n in numbers]
    return any(found)


def offsets(data):
    (DATASET / "part-00000.idx").write_bytes(data)
    command("verify", DATASET)
    return reads_rightly()


def index(data):
    """JSON is given a true checksum, or hardly any input would get past that."""
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        content = json.loads(data)
        content.pop("checksum", None)
        text = json.dumps(content, separators=(",", ":"))
        content["checksum"] = hashlib.sha256(text.encode()).hexdigest()
        data = json.dumps(content).encode()
    (DATASET / "index.json").write_bytes(data)
    if command("info", DATASET):
        command("verify", DATASET)
    return reads_rightly()


def state(data):
    try:
        saved = json.loads(data)
    except (ValueError, RecursionError):
        return False
    is_accepted = False
    for batches, size in (
        (DataLoader(range(20), 3, True, world_size=2, rank=1), 20),
        (DataLoader(RecordStream(DATASET, ["y"], shuffle=True), 2), len(RECORDS)),
        (DataLoader(range(20), [4, 2, 0, 1, 3], batch_size=2), 5),
    ):
        if isinstance(saved, dict):
            saved |= {name: batches.state_dict()[name] for name in ("dataset", "order")}
        try:
            batches.load_state_dict(saved)
            seen = [n for batch in itertools.islice(batches, 9) for n in np.ravel(batch).tolist()]
        except ValueError as error:
            assert "state" in str(error) or "cannot resume" in str(error), error
            continue
        assert len(set(seen)) == len(seen) and set(seen) <= set(range(size))
        is_accepted = True
    return is_accepted


def image(data):
    """What packs must decode, and to OpenCV's pixels where our own decoder does it."""
    shutil.rmtree(OUT, ignore_errors=True)
    try:
        recordio.pack([{"photo": recordio.Image(data)}], OUT)
    except recordio.ImageError:
        return False
    photo = recordio.Reader(OUT)[0]["photo"]
    assert photo.decode().shape == (photo.height, photo.width, 3)
    if photo.format == "jpeg":
        assert np.array_equal(photo.decode(), recordio.Image(data).decode())
    return True


def converts(name, data, *arguments):
    (INPUT / name).write_bytes(data)
    return command("pack", *arguments, OUT, "--workers", "0") and bool(list(RecordDataset(OUT)))


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecord(data):
    """A file, or with a leading 1 a message that is given true framing."""
    file, length = data[1:], struct.pack("<Q", len(data[1:]))
    if data[:1] == b"\1":
        file = length + masked_crc(length) + file + masked_crc(file)
    return converts("a.tfrecord", file, "tfrecord", INPUT / "a.tfrecord")


def webdataset(data):
    """Headers are given true checksums."""
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:262] == b"ustar":
            block[148:156] = b"%06o\0 " % (sum(block[:148]) + 256 + sum(block[156:]))
    return converts("a.tar", b"".join(blocks) + bytes(1024), "webdataset", INPUT / "a.tar")


def coco(data):
    return converts("a.json", data, "coco", INPUT / "a.json", INPUT / "images")


def arrays(data):
    name = "a.npz" if data.startswith(b"PK") else "a.npy"
    return converts(name, data, "arrays", INPUT / name)


def table(data):
    """What packs must export, and come back."""
    if not converts("a.table", data, "table", INPUT / "a.table"):
        return False
    packed = exact(list(recordio.Reader(OUT.rename(INPUT / "packed"))))
    assert command("export", INPUT / "packed", INPUT / "a.parquet", "--overwrite")
    shutil.rmtree(INPUT / "packed")
    assert command("pack", "table", INPUT / "a.parquet", OUT, "--workers", "0")
    assert exact(list(recordio.Reader(OUT))) == packed
    return True


def mxnet(data):
    return converts("a.rec", data, "mxnet", INPUT / "a.rec")


def archive(data):
    return converts("a.zip", data, "images", INPUT / "a.zip")


def yolo(data):
    """The YAML file, then a zero byte, then a label file."""
    settings, _, objects = data.partition(b"\0")
    (INPUT / "images/a.txt").write_bytes(objects)
    return converts("a.yaml", settings, "yolo", INPUT / "a.yaml")


def labels(data):
    return converts("a.csv", data, "images", "--labels", INPUT / "a.csv", INPUT / "images")


def tags(data):
    table = "--labels", INPUT / "a.csv", "--multi-label"
    return converts("a.csv", data, "images", *table, INPUT / "images")


def classes(data):
    (INPUT / "a.csv").write_bytes(b"a.png,0\nb.jpg,1\n")
    lists = "--labels", INPUT / "a.csv", "--classes-from", INPUT / "a.txt"
    return converts("a.txt", data, "images", *lists, INPUT / "images")


PUBLISHED = published_files()
OPENERS = {
    "t10k": lambda: list(MNIST(INPUT, train=False, download=False)),
    "cifar": lambda: list(CIFAR10(INPUT, train=False, download=False)),
    "VOC": lambda: list(PascalVOC(INPUT, "val", order=["boxes", "boxes_category"])),
    DEVKIT: lambda: list(ImageNet(INPUT, train=False)),
}


def published(data):
    """The first byte chooses a file of MNIST, CIFAR, Pascal VOC or ImageNet for the rest to be."""
    name, content = list(PUBLISHED)[sum(data[:1]) % len(PUBLISHED)], data[1:]
    # Changes to compressed bytes fail their checksum, so a matrix is compressed after them.
    # Some lengths are left as they are, to reach the code for plain files too.
    if name.endswith(".mat") and content[128:129] == b"\x0e" and len(content) % 16:
        packed = zlib.compress(content[128:])
        content = content[:128] + struct.pack("<II", 15, len(packed)) + packed
    (INPUT / name).write_bytes(content)
    try:
        return accepts(next(OPENERS[start] for start in OPENERS if name.startswith(start)))
    except OSError as error:  # A list may name an image that is not there.
        assert error.filename
        return False
    finally:
        (INPUT / name).write_bytes(PUBLISHED[name])


def prepare():
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    recordio.limits.image_pixels = 1 << 20
    recordio.limits.record_bytes = 1 << 24
    recordio.pack(RECORDS, DATASET, classes=["a", "b"])
    files = {**PUBLISHED, "images/a.png": encoded(".png"), "images/b.jpg": encoded(".jpg")}
    for name in ("VOC2012/JPEGImages/a.jpg", "val/ILSVRC2012_val_00000001.JPEG"):
        files[name] = encoded(".jpg")
    for name, content in files.items():
        (INPUT / name).parent.mkdir(parents=True, exist_ok=True)
        (INPUT / name).write_bytes(content)


if __name__ == "__main__":
    prepare()
    target = globals()[TARGET]
    if refused := [path.name for path in CORPUS.glob("seed-*") if not target(path.read_bytes())]:
        sys.exit(f"{TARGET} refuses {', '.join(refused)}, so its harness is at fault")
    mutator = {"custom_mutator": json_mutator.mutate} if target in (index, state, coco) else {}
    atheris.Setup([sys.argv[0], *sys.argv[3:]], target, **mutator)
    atheris.Fuzz()
