"""Tells what a file or folder holds, to name the command that takes it."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from loader._files import has_image_suffix
from recordio import RecordError

from . import mxnet, tfrecord
from .arrays import is_hdf5
from .files import STREAM_ERRORS, InputFile, decompressor_of

Kind = tuple[str, tuple[str, ...]]  # What it is, and the inputs of `pack` that take it.

DATASET = "a dataset", ()

_TABLE, _ARRAYS = ("table",), ("arrays",)
_BY_CONTENT: dict[bytes, Kind] = {
    rb"PAR1": ("a Parquet file", _TABLE),
    rb"ARROW1|\xff{4}": ("an Arrow file", _TABLE),
    rb"\x93NUMPY": ("a NumPy array", _ARRAYS),
    rb"PK.{28}[^\0]{0,200}?\.npy": ("an archive of NumPy arrays", _ARRAYS),
    rb"PK.{28}(\[Content_Types|xl/|docProps/|_rels/)": ("a workbook", _TABLE),
    rb"PK\x03\x04": ("a zip archive", ("images",)),
    rb".{257}ustar": ("a tar archive", ("webdataset", "images")),
    re.escape(mxnet.MAGIC): ("a file of MXNet's", ("mxnet",)),
    rb'\{\s*"format": "recordio"': DATASET,
    rb'\W*"(info|licenses|images|annotations|categories)"\s*:\s*[\[{]\s*["{\]}]': (
        "a COCO file",
        ("coco",),
    ),
}
_BY_NAME: dict[str, Kind] = {
    r"\.ya?ml$": ("a YAML file", ("yolo",)),
    r"\.json(\.\w+)?$": ("a JSON file", ("table", "coco")),
    r"\.(jsonl|ndjson|csv|tsv)(\.\w+)?$": ("a table", _TABLE),
}


def kind_of_input(location: str) -> Kind | None:
    with contextlib.suppress(RecordError, ValueError, *STREAM_ERRORS):
        return _of_folder(Path(location)) if os.path.isdir(location) else _of_file(location)
    return None


def _of_folder(folder: Path) -> Kind:
    def has(*names: str) -> bool:
        return any((folder / name).exists() for name in names)

    if has("part-00000", "part-0", ".packing", "index.json"):
        return DATASET
    if has("dataset_dict.json", "dataset_info.json"):
        return "a folder of Hugging Face's", _TABLE
    if has("data.yaml", "obj.names") or (has("images") and has("labels")):
        return "a YOLO folder", ("yolo", "files")
    return "a folder of files", ("images", "files", "yolo")


def _of_file(location: str) -> Kind | None:
    file = InputFile(location)
    if tfrecord.is_intact(file.start()[:12]):
        return "a TFRecord file", ("tfrecord",)
    file.decompressor = decompressor_of(file.start())
    with file.open() as stream:
        start = stream.read(512)
    if tfrecord.is_intact(start[:12]):
        return "a TFRecord file", ("tfrecord",)
    if is_hdf5(start):
        return "an HDF5 file", _ARRAYS
    kinds = [kind for magic, kind in _BY_CONTENT.items() if re.match(magic, start, re.S)]
    kinds += [kind for pattern, kind in _BY_NAME.items() if re.search(pattern, location, re.I)]
    if ".jsonl" in location:
        kinds.reverse()  # A row may start as a COCO file does.
    if not kinds and has_image_suffix(location):
        return "one image, of a folder", ("images",)
    return kinds[0] if kinds else None
