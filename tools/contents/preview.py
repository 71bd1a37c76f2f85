"""A contact sheet of a dataset's images, with their labels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import loader
from loader import transform
from recordio import RecordError
from recordio._common import Array
from recordio._reading import Store

from .contact_sheet import Fit, sheet_of
from .overlays import annotated, annotations_of, with_masks
from .pictures import Records, image_field, pixels_of
from .sampling import sample_of
from .values import class_name, label_field, labels_in, to_json


def preview_of(
    store: Store, field: str | None, count: int, size: int, augment: bool, seed: int
) -> tuple[bytes, int]:
    """The bytes of a PNG file, and the number of images in it."""
    store.decoder(None if field is None else [field])  # Refuses an unknown field.
    records = _sample(store, count, seed)
    field = field or image_field(store, records)
    records = [it for it in records if it[1].get(field, b"") is not None] or records
    pictures = _Pictures(records, field)
    stages: list[Any] = [transform.RandomResizedCrop(size), transform.RandomHorizontalFlip()]
    steps = transform.Compose([with_masks, *(stages if augment else [Fit(size)])])
    batches = loader.DataLoader(pictures, transform=steps, collator=list, seed=seed)
    tiles = (annotated(sample, store.index.classes) for (sample,) in batches)
    captions = [_caption(number, record, store.index.classes) for number, record in records]
    return sheet_of(tiles, captions, size, math.ceil(math.sqrt(1.5 * len(records)))), len(records)


def _sample(store: Store, count: int, seed: int) -> Records:
    if store.plain_parts:
        return list(enumerate(itertools.islice(store, count)))
    total = store.index.records
    if not total:
        raise RecordError(f"{store.folder.locate()} has no records to draw.")
    numbers = sample_of(total, count, "preview", seed)
    return list(zip(numbers.tolist(), store.records(numbers, store.decoder(None)), strict=True))


@dataclass
class _Pictures:
    """One field of some records as RGB pixels, decoded one at a time."""

    records: Records
    field: str

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, at: int) -> dict[str, object]:
        number, record = self.records[at]
        pixels = _array_as_rgb(pixels_of(record.get(self.field), self.field, number))
        return {**annotations_of(record, self.field, pixels), "image": pixels}


def _array_as_rgb(array: Array) -> Array:
    array = array[:, :, :3]
    if array.dtype != np.uint8:  # Its range is unknown, so stretch it.
        array = np.where(np.isfinite(array), array, 0).astype(np.float64) / 2
        array = np.rint((array - array.min()) / (np.ptp(array) or 1) * 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def _caption(number: int, record: dict[str, object], classes: Sequence[str]) -> str:
    if field := label_field(record, classes):
        labels = labels_in(record[field], classes) or ()
        return (
            ", ".join(f"{n} {class_name(n, classes) or ''}".strip() for n in labels) or "no label"
        )
    name = to_json(record.get("filename"))
    return name.rpartition("/")[2] if isinstance(name, str) else f"record {number}"
