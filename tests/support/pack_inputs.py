"""Small inputs for the converters, and ways to look at what they wrote."""

import json
import zlib

import cv2
import numpy as np
from cli_runner import fail, succeed

import recordio


def picture(name, suffix=".jpg", shape=(8, 8, 3)):
    """An image file whose pixels depend on `name`, so that a mix-up shows."""
    rng = np.random.default_rng(zlib.crc32(ascii(name).encode()))
    return cv2.imencode(suffix, rng.integers(0, 256, shape, np.uint8))[1].tobytes()


def make_tree(root, files):
    """`files` are image names, or a dict of names and contents."""
    for name in files:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(files[name] if isinstance(files, dict) else picture(name))
    return root


def pack(kind, *arguments):
    return succeed("pack", kind, "--workers=0", "--no-progress", *arguments)


def refusal(kind, *arguments):
    return fail("pack", kind, "--workers=0", "--no-progress", *arguments)


def records(folder):
    with recordio.Reader(folder) as reader:
        return list(reader)


def classes(folder):
    with recordio.Reader(folder) as reader:
        return reader.classes


def labels(folder):
    return {record["filename"]: record["class/label"] for record in records(folder)}


def skipped(folder):
    lines = map(json.loads, (folder / "skipped.jsonl").read_text().splitlines())
    return {line["source"]: line["cause"] for line in lines}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
