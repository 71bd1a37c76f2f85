"""Generates the first inputs of each fuzz target."""

import gzip
import io
import json
import pickle
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import cv2
import ml_dtypes
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import vision_files

import recordio
from loader import DataLoader
from recordio._common import kernels
from recordio.ofrecord_pb2 import Feature, OFRecord

RECORDS = [{"x": np.full(4, n, np.uint8), "y": n} for n in range(3)]
_ZEROS = {"bytes_list": {"value": [bytes(1 << 20)]}, "encoding": {"kind": 2}}
BALLAST = OFRecord(feature=[{"key": b"ballast", "value": _ZEROS}]).SerializeToString()
TESTS = Path(vision_files.__file__).parents[1]
DEVKIT = "ILSVRC2012_devkit_t12"
NOISE = np.random.default_rng(0).integers(0, 256, (66, 70, 3), np.uint8)


def encoded(suffix, pixels=NOISE[:9, :7], *options):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def jpegs():
    for sampling in (0x111111, 0x211111, 0x121111, 0x221111, 0x411111):
        for restart in (0, 1, 4):
            options = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling
            options += (
                cv2.IMWRITE_JPEG_RST_INTERVAL,
                restart,
                cv2.IMWRITE_JPEG_OPTIMIZE,
                restart & 1,
            )
            yield encoded(".jpg", NOISE, *options)
    yield encoded(".jpg", NOISE[..., 0])


def prefixed(data):
    return struct.pack("<H", len(data)) + data


def field(number, content):
    """A length-delimited protobuf field of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def examples():
    text = Feature(bytes_list={"value": [b"cat"]}).SerializeToString()
    features = field(1, field(1, b"name") + field(2, text))
    features += field(1, field(1, b"label") + field(2, field(3, field(1, b"\x07"))))
    frames = field(1, field(1, b"frames") + field(2, field(1, text) * 2))
    return [field(1, features), field(1, features) + field(2, frames)]


def tar(kind):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=kind) as archive:
        for name, data in (("a.png", encoded(".png")), ("a.cls", b"3"), ("a.json", b'{"k": 1}')):
            member = tarfile.TarInfo(name if kind == tarfile.USTAR_FORMAT else "x" * 99 + name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        return stream.getvalue()  # Before closing pads it. The target adds the end mark.


def archives():
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
            for name in ("top/a/1.png", "top/b/1.png"):
                archive.writestr(zipfile.ZipInfo(name), encoded(".png", NOISE[:2, :2]), method)
        yield stream.getvalue()


def arrays():
    for save in (np.save, np.savez, np.savez_compressed):
        for array in (np.arange(6, dtype=">f4").reshape(3, 2).T, np.array(["a", "bc"])):
            save(stream := io.BytesIO(), array)
            yield stream.getvalue()


def shards(folder):
    """With each setting of the flags. The harness has no salt, so the .idx file's is taken out."""
    offsets, part = ((folder / f"part-00000{suffix}").read_bytes() for suffix in (".idx", ""))
    entries = np.frombuffer(offsets[64:], "<u4").reshape(-1, 3).copy()
    entries[:, 2] ^= np.frombuffer(offsets[32:36], "<u4")
    for flags in range(16):
        yield bytes([flags, 0]) + prefixed(offsets[:64] + entries.tobytes()) + part


def published_files():
    synset = {"ILSVRC2012_ID": 1, "WNID": "n00000001", "words": "cat, puss", "num_children": 0}
    table = vision_files.mat_file("synsets", [synset])
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>4.5</ymax></bndbox>"
    annotation = f"<annotation><object><name>cat</name>{box}</object></annotation>"
    batch = vision_files.cifar_batch(0, 1, labels=[1])
    return {
        "t10k-images-idx3-ubyte.gz": vision_files.idx(vision_files.DIGITS[:1, :3, :3]),
        "t10k-labels-idx1-ubyte.gz": gzip.compress(vision_files.idx(np.uint8([7])), mtime=0),
        "cifar-10-batches-py/batches.meta": pickle.dumps({"label_names": ["a", "b"]}, 2),
        "cifar-10-batches-py/test_batch": vision_files.python2_pickle(batch),
        "VOC2012/ImageSets/Main/val.txt": b"a\n",
        "VOC2012/Annotations/a.xml": annotation.encode(),
        f"{DEVKIT}/data/meta.mat": table[:128] + zlib.decompress(table[136:]),
        f"{DEVKIT}/data/ILSVRC2012_validation_ground_truth.txt": b"1\n",
    }


def states():
    for batches in (
        DataLoader(range(20), 3, True, world_size=3, rank=0),
        DataLoader(range(20), [4, 2, 0, 1, 3], batch_size=2),
    ):
        next(iter(batches))
        yield batches.state_dict()
    yield batches.state_dict() | {"taken": [[3, 1], [1, 2]], "trace": None}


def make_seeds(work: Path) -> dict[str, list[bytes]]:
    recordio.pack(RECORDS, work / "numbers", classes=["a", "b"])
    part, offsets, columns, index = (
        (work / "numbers" / name).read_bytes()
        for name in ("part-00000", "part-00000.idx", "part-00000.col", "index.json")
    )
    values = [
        *("text", b"bytes", True, 2**70, 0.5, [1, 2], ["a", "b"], np.float32(1), np.zeros((9, 9))),
        *(np.array(["a", "bc"]), np.datetime64(1, "ms"), np.uint64(7), np.ones((2, 1), bool)),
        *(recordio.Image(encoded(".png")), None, {"a": [None, {"b": np.ones(2)}], "c": "c" * 99}),
        *([[1], "a"], np.zeros(2, [("a", "f4", 2), ("b", "U1")]), np.ones(2, ml_dtypes.bfloat16)),
    ]
    messages = []
    for number, value in enumerate(values):
        recordio.pack([{"x": value, "y": 1}], work / str(number), compression="lz4")
        messages.append((work / str(number) / "part-00000").read_bytes()[8:-5])
    features = [OFRecord.FromString(each).feature[0].value.SerializeToString() for each in messages]
    # Long enough for the checksum's vector loops.
    recordio.pack([{**record, "z": NOISE.tobytes()[:4000]} for record in RECORDS], work / "long")
    photo = recordio.Image(next(jpegs()))
    recordio.pack([{**record, "z": photo} for record in RECORDS], work / "photos")
    raw = recordio.Image(b"P6\n7 9\n255\n" + NOISE[:9, :7].tobytes())
    recordio.pack([{**record, "z": raw} for record in RECORDS], work / "raw")
    # A box, then a scale, a filter, two windows, a colour, instructions and an output.
    drawn = [
        (struct.pack("<17H", 20, 10, 30, 40, n, n, *(33, 1, n) * 2, n, n, n, 30, 30), jpeg)
        for n, jpeg in enumerate(jpegs())
    ]
    annotation = {"id": 1, "image_id": 1, "category_id": 5, "bbox": [1, 1, 2, 2], "iscrowd": 0}
    annotation |= {"area": 4, "keypoints": [1, 1, 2], "segmentation": [[1, 1, 2, 2, 1, 2]]}
    runs = {"counts": [3, 4, 56], "size": [9, 7]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 7, "height": 9}],
        "annotations": [annotation, annotation | {"id": 2, "iscrowd": 1, "segmentation": runs}],
        "categories": [{"id": 5, "name": "cat"}],
    }
    suffixes = ".jpg", ".png", ".webp", ".bmp", ".tiff", ".gif", ".ppm"
    return {
        "walk": [numbers + jpeg for numbers, jpeg in drawn],
        "decode": [n + prefixed(kernels.jpeg_seek_table(j, 1) or b"") + j for n, j in drawn],
        "gather": [
            it for name in ("numbers", "long", "photos", "raw") for it in shards(work / name)
        ],
        "fields": [struct.pack("<3H", 3, 700, len(each)) + each * 2 for each in features],
        "resize": [
            struct.pack("<16H", n, n // 6, 25, 25, *(40, 25, 0, 1, 0, 40) * 2) for n in range(24)
        ],
        "frames": [b"\0" + part, *(b"\1" + message for message in messages)],
        "values": messages,
        "parts": messages,
        "offsets": [offsets],
        "columns": [columns],
        "index": [index],
        "state": [json.dumps(state).encode() for state in states()],
        "image": [*(encoded(suffix) for suffix in suffixes), *jpegs()],
        "tfrecord": [b"\1" + example for example in examples()],
        "webdataset": [
            tar(kind) for kind in (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)
        ],
        "coco": [json.dumps(coco).encode()],
        "arrays": list(arrays()),
        "table": [
            b'Title\nname,n,x,ok\n"a,b",1,0.5,true\nc,,NA,\n',
            b"a;b\r\n1,5;007\r\n2;x\r\n",
            b'{"a": [1, {"b": null}], "c": "x"}\n{"a": [], "d": 1.5}\n',
            b'[{"a": 1}, {"a": "b"}]',
        ],
        "mxnet": [path.read_bytes() for path in sorted(TESTS.glob("golden/mxnet/*.rec"))],
        "archive": list(archives()),
        "yolo": [
            b"train: images\nnames: [a, b]\0" + b"1 0.5 0.5 0.2 0.2\n0 0 0 1 0 1 1\n",
            b"train: [images]\nnames: {0: a}\nkpt_shape: [1, 3]\0" + b"0 .5 .5 1 1 .5 .5 2",
        ],
        "labels": [
            b"path,label,n\na.png,cat,1\nb.jpg,dog,2.5\n",
            b"a.png 3\nb.jpg 0\n",
            b'{"path":"a.png","label":1}\n',
            b'{"path":{"0":"a.png","1":"b.jpg"},"label":{"0":"cat","1":"dog"}}',
            b'{"columns":["path","label"],"index":[0],"data":[["a.png",1]]}',
            b'[["a.png",0],["b.jpg",1]]',
            '"File"\t"Class"\r\nimages\\a\tcat\r\n'.encode("utf-16"),
        ],
        "tags": [b"path,tags\na,x y\nb,['y']\n", b"a.png,0\na.png,2\n", b'{"a.png":["x"]}'],
        "classes": [b"x\ny\n", b"id,name,note\n0,x,\n1,y,z\n", b"x 0\ny 1\n", b'{"x":0,"y":1}'],
        "published": [bytes([n]) + data for n, data in enumerate(published_files().values())],
    }
