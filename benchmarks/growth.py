"""How the CPU time and peak memory of each command and dataset grow with ten times the records.

    python benchmarks/growth.py [--records 5000] [WORD]...

Each figure is from a new process with no workers, and its time leaves out importing the packages.
Linear growth is a ratio of about 10. The peak includes the mapped pages of shards, which are about
700 bytes a record and which the system can take back. Words choose cases by name. It needs Linux.
"""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas
import tokenizers

import recordio
from recordio._format import crc32c

PACKS = """\
images photos
images photos.tar
images photos.zip
images photos --labels=labels.csv
table rows.csv
table rows.jsonl
table rows.xlsx
table rows.parquet
table rows.parquet --shuffle
table rows.jsonl --tokenizer=tokenizer.json
files yolo/images
arrays rows.npy
arrays rows.h5
coco coco.json photos
yolo yolo
mxnet photos.rec
tfrecord rows.tfrecord
webdataset photos.tar""".splitlines()

COMMANDS = """\
info data
info data --stats --exact
show data 7
preview data out/sheet.png
verify data --decode
index data
repair data out
merge data chosen out
select data out --where=record%2=0
select data out --keep=labels.csv --on=filename
annotate data out --table=labels.csv --on=filename
split data out/train=0.9 out/val=0.1 --stratify=class/label --group=filename
duplicates data --out=out/copies.csv
unpack data out
export data out/rows.parquet
bench data --seconds=0.1 --workers=0 --size=8""".splitlines()

# The arguments of each epoch's DataLoader.
EPOCHS = {
    "RecordDataset": "records, batch_size=64, shuffle=True",
    "RecordStream": "RecordStream('data', fields=FIELDS, shuffle=True), batch_size=64",
    "derived": "RecordDataset('chosen', fields=FIELDS), batch_size=64, shuffle=True",
    "Subset": "Subset(records, range(0, count, 2)), batch_size=64, shuffle=True",
    "ConcatDataset": "ConcatDataset([records, records]), batch_size=64, shuffle=True",
    "MixedDataset": "MixedDataset([records, records], [1, 3]), batch_size=64, shuffle=True",
    "MixedStream": "MixedStream([records, records], [1, 3]), batch_size=64",
    "PackedSequences": "PackedSequences(texts, 'tokens', 64), batch_size=8, shuffle=True",
    "PackedSequences, whole": "PackedSequences(texts, 'tokens', 64, split=False), batch_size=8",
    "BucketSampler": "texts, BucketSampler(texts, 'tokens', max_tokens=512), None, Collator('pad')",
    "ImageFolder": "ImageFolder('photos'), batch_size=64, shuffle=True",
    "COCO": "COCO('photos', 'coco.json', order=BOXES), batch_size=64, shuffle=True",
    "PascalVOC": "PascalVOC('voc', 'train', order=BOXES), batch_size=64, shuffle=True",
}
EPOCH = """
FIELDS, BOXES = ("encoded", "class/label"), ("image", "boxes")
records, texts = RecordDataset("data", fields=FIELDS), RecordDataset("data", fields=["tokens"])
count = len(records)
loader = DataLoader({})
for batch in itertools.islice(loader, count // 64 if type(loader.dataset) is MixedStream else None):
    pass
"""
# A child's ru_maxrss starts at its parent's, so it reads its own peak.
MEASURED = """
import itertools, time
from loader import *
from loader.dataset import COCO, ImageFolder, PascalVOC
from recordio_tools.cli import main
start = time.process_time()
{}
print(time.process_time() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
VOC_OBJECT = """<annotation><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin>
<xmax>4</xmax><ymax>4</ymax></bndbox></object></annotation>"""


def cases() -> dict[str, str]:
    lines = {f"pack {it}": f"pack {it} out --workers=0" for it in PACKS} | {c: c for c in COMMANDS}
    codes = {
        name: f"assert not main({it.split()}, standalone_mode=0)" for name, it in lines.items()
    }
    return codes | {name: EPOCH.format(arguments) for name, arguments in EPOCHS.items()}


def write(name: str, content: bytes | str) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def with_crc(data: bytes) -> bytes:
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def prepare_images(names: list[str], jpegs: list[bytes]) -> None:
    for folder in ("voc/JPEGImages", "yolo/images"):
        os.makedirs(folder)
    with open("photos.rec", "wb") as rec:
        for n, (name, jpeg) in enumerate(zip(names, jpegs, strict=True)):
            write(f"photos/{name}", jpeg)
            os.link(f"photos/{name}", f"voc/JPEGImages/{n}.jpg")
            os.link(f"photos/{name}", f"yolo/images/{n}.jpg")
            write(f"voc/Annotations/{n}.xml", VOC_OBJECT)
            write(f"yolo/images/{n}.txt", "0 0.5 0.5 0.2 0.2")
            header = struct.pack("<IIIfQQ", 0xCED7230A, 24 + len(jpeg), 0, n % 10, n, 0)
            rec.write(header + jpeg + bytes(-len(jpeg) % 4))
    numbers, size = range(len(names)), {"width": 16, "height": 16}
    write("voc/ImageSets/Main/train.txt", "\n".join(map(str, numbers)))
    write("yolo/classes.txt", "cat")
    box = {"category_id": 1, "bbox": [1, 1, 4, 4], "area": 16, "iscrowd": 0}
    coco = {
        "images": [{"id": n, "file_name": names[n], **size} for n in numbers],
        "annotations": [{"id": n, "image_id": n, **box} for n in numbers],
        "categories": [{"id": 1, "name": "cat"}],
    }
    write("coco.json", json.dumps(coco))
    labels = {"filename": names, "label": [n % 7 for n in numbers]}
    pandas.DataFrame(labels).to_csv("labels.csv", index=False)
    shutil.make_archive("photos", "zip", "photos")
    with tarfile.open("photos.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add("photos")


def prepare_rows(count: int) -> None:
    rows = pandas.DataFrame({"id": range(count), "text": [f"a {n} b" for n in range(count)]})
    rows.to_csv("rows.csv", index=False)
    rows.to_json("rows.jsonl", orient="records", lines=True)
    rows.to_excel("rows.xlsx", index=False)
    rows.to_parquet("rows.parquet", row_group_size=1000)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1, "?": 2}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    write("tokenizer_config.json", '{"eos_token": "?"}')
    np.save("rows.npy", numbers := np.arange(count * 8).reshape(count, 8))
    with h5py.File("rows.h5", "w") as file:
        file.create_dataset("x", data=numbers, compression="gzip")
    payload = bytes.fromhex("0a0d0a0b0a017812061a040a020102")  # An Example in which x is [1, 2].
    write("rows.tfrecord", (with_crc(struct.pack("<Q", len(payload))) + with_crc(payload)) * count)


def prepare(count: int) -> None:
    """In the working folder. Shards are small, so that their number grows too."""
    pictures = np.random.default_rng(0).integers(0, 256, (count, 16, 16), np.uint8)
    jpegs = [cv2.imencode(".jpg", picture)[1].tobytes() for picture in pictures]
    names = [f"class{n % 10}/{n}.jpg" for n in range(count)]
    prepare_images(names, jpegs)
    prepare_rows(count)
    with recordio.Writer("data", shard_size="256KB") as writer:
        for n, name in enumerate(names):
            image = {"encoded": recordio.Image(jpegs[n]), "class/label": n % 10, "filename": name}
            writer.write(image | {"tokens": np.ones(1 + n % 50, np.uint16)})
    recordio.derive(
        "data", "chosen", keep=range(1, count), columns={"class/label": [0] * (count - 1)}
    )


def measure(code: str, folder: str) -> tuple[float, float]:
    """The CPU seconds and the peak in MB."""
    os.chdir(folder)
    os.mkdir("out")
    output = subprocess.check_output([sys.executable, "-c", MEASURED.format(code)])
    shutil.rmtree("out")
    seconds, kilobytes = map(float, output.split()[-2:])
    return seconds, kilobytes * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""], metavar="WORD")
    parser.add_argument("--records", type=int, default=5000)
    options = parser.parse_args()
    counts = options.records, 10 * options.records
    print(
        "| Case | CPU s, {0:,} | {1:,} | Ratio | Peak MB, {0:,} | {1:,} | Ratio |".format(*counts)
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, count in zip((small, large), counts, strict=True):
            os.chdir(folder)
            prepare(count)
        for name, code in cases().items():
            if any(word in name for word in options.words):
                (fast, low), (slow, high) = measure(code, small), measure(code, large)
                times = f"{fast:.2f} | {slow:.2f} | {slow / fast:.1f}"
                print(
                    f"| {name} | {times} | {low:.0f} | {high:.0f} | {high / low:.2f} |", flush=True
                )


if __name__ == "__main__":
    main()
