"""Generates the first inputs of each fuzz target."""

import io
import json
import struct
import tarfile
from pathlib import Path

import cv2
import numpy as np

import recordio
from loader import DataLoader
from recordio._native import kernels
from recordio.ofrecord_pb2 import Feature

RECORDS = [{"x": np.full(4, n, np.uint8), "y": n} for n in range(3)]
NOISE = np.random.default_rng(0).integers(0, 256, (66, 70, 3), np.uint8)


def encoded(suffix, pixels=NOISE[:9, :7], *options):
    return cv2.imencode(suffix, pixels, options)[1].tobytes()


def jpegs():
    for sampling in (0x111111, 0x211111, 0x221111, 0x411111):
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


def tar():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in (("a.png", encoded(".png")), ("a.cls", b"3"), ("a.json", b'{"k": 1}')):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()[:3584]


def arrays():
    for save in (np.save, np.savez, np.savez_compressed):
        for array in (np.arange(6, dtype=">f4").reshape(3, 2).T, np.array(["a", "bc"])):
            save(stream := io.BytesIO(), array)
            yield stream.getvalue()


def make_seeds(work: Path) -> dict[str, list[bytes]]:
    recordio.pack(RECORDS, work / "numbers", classes=["a", "b"])
    part, offsets, index = (
        (work / "numbers" / name).read_bytes()
        for name in ("part-00000", "part-00000.idx", "index.json")
    )
    values = [
        *("text", b"bytes", True, 2**70, 0.5, [1, 2], ["a", "b"], np.float32(1), np.zeros((9, 9))),
        recordio.Image(encoded(".png")),
    ]
    messages = []
    for number, value in enumerate(values):
        recordio.pack([{"x": value, "y": 1}], work / str(number), compression="lz4")
        messages.append((work / str(number) / "part-00000").read_bytes()[8:-5])
    unsalted = np.frombuffer(offsets[64:], "<u4").reshape(-1, 3).copy()
    unsalted[:, 2] ^= np.frombuffer(offsets[32:36], "<u4")
    unsalted = prefixed(offsets[:64] + unsalted.tobytes())
    box = struct.pack("<4H", 20, 10, 30, 40)
    batches = DataLoader(range(20), 3, True)
    next(iter(batches))
    annotation = {"id": 1, "image_id": 1, "category_id": 5, "bbox": [1, 1, 2, 2], "iscrowd": 0}
    annotation |= {"area": 4, "keypoints": [1, 1, 2], "segmentation": [[1, 1, 2, 2, 1, 2]]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 7, "height": 9}],
        "annotations": [annotation],
        "categories": [{"id": 5, "name": "cat"}],
    }
    suffixes = ".jpg", ".png", ".webp", ".bmp", ".tiff", ".gif", ".ppm"
    return {
        "walk": [box + jpeg for jpeg in jpegs()],
        "splice": [box + prefixed(kernels.jpeg_seek_table(j, 1) or b"") + j for j in jpegs()],
        "gather": [bytes([flags, 0]) + unsalted + part for flags in range(4)],
        "resize": [struct.pack("<15H", n, *(40, 25, 0, 25, 0, 40, 1) * 2) for n in range(24)],
        "frames": [b"\0" + part, *(b"\1" + message for message in messages)],
        "offsets": [offsets],
        "index": [index],
        "state": [json.dumps(batches.state_dict()).encode()],
        "image": [encoded(suffix) for suffix in suffixes],
        "tfrecord": [b"\1" + example for example in examples()] + [b"\0" + part],
        "webdataset": [tar()],
        "coco": [json.dumps(coco).encode()],
        "arrays": list(arrays()),
        "labels": [b"path,label,n\na.png,cat,1\n", b"a.png 3\n", b'{"path":"a.png","label":1}\n'],
    }
