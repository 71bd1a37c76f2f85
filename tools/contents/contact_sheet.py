"""A contact sheet of a dataset's images, with their labels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeGuard

import cv2
import numpy as np
from numpy.typing import NDArray

import loader
from loader import transform
from recordio import Image, ImageError, RecordError
from recordio._common import derive_key, permute, printable
from recordio._reading import Store

from .overlays import annotated, annotations_of, with_masks
from .values import as_image, class_name, label_field, labels_in, to_json

Pixels = NDArray[Any]
Records = list[tuple[int, dict[str, object]]]  # Each with its number.

_MARGIN, _CAPTION_HEIGHT, _BACKGROUND, _INK = 6, 18, 245, (30, 30, 30)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.42
_CHANNELS = (1, 3, 4)


def contact_sheet(
    store: Store, field: str | None, count: int, size: int, augment: bool, seed: int
) -> tuple[bytes, int]:
    """The bytes of a PNG file, and the number of images in it."""
    store.decoder(None if field is None else [field])  # Refuses an unknown field.
    records = _sample(store, count, seed)
    field = field or image_field(store, records)
    records = [it for it in records if it[1].get(field, b"") is not None] or records
    pictures = _Pictures(records, field)
    stages: list[Any] = [transform.RandomResizedCrop(size), transform.RandomHorizontalFlip()]
    steps = transform.Compose([with_masks, *(stages if augment else [_Fit(size)])])
    batches = loader.DataLoader(pictures, transform=steps, collator=list, seed=seed)
    tiles = (annotated(sample) for (sample,) in batches)
    captions = [_caption(number, record, store.index.classes) for number, record in records]
    return sheet_of(tiles, captions, size, math.ceil(math.sqrt(1.5 * len(records)))), len(records)


def _sample(store: Store, count: int, seed: int) -> Records:
    if store.plain_parts:
        return list(enumerate(itertools.islice(store, count)))
    total = store.index.records
    if not total:
        raise RecordError(f"{store.folder.locate()} has no records to draw.")
    numbers = np.sort(permute(np.arange(min(count, total)), total, derive_key("preview", seed)))
    return list(zip(numbers.tolist(), store.records(numbers, store.decoder(None)), strict=True))


def image_field(store: Store, records: Records) -> str:
    for looks_right in (as_image, is_picture):
        for name in records[0][1] if records else ():
            values = (record[name] for _, record in records if record.get(name) is not None)
            if looks_right(next(values, None)):
                return name
    raise RecordError(
        f"{store.folder.locate()} has no field of images or of 2-D arrays. "
        "Use `recordio show` to see its records."
    )


def is_picture(value: object) -> TypeGuard[Pixels]:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.size:
        return False
    has_channels = value.ndim == 3 and (value.shape[2] in _CHANNELS or value.shape[0] in _CHANNELS)
    return value.ndim == 2 or has_channels


@dataclass
class _Pictures:
    """One field of some records as RGB pixels, decoded one at a time."""

    records: Records
    field: str

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, at: int) -> dict[str, object]:
        pixels = self._pixels(*self.records[at])
        return {**annotations_of(self.records[at][1], self.field, pixels), "image": pixels}

    def _pixels(self, number: int, record: dict[str, object]) -> Pixels:
        value = record.get(self.field)
        try:
            if isinstance(value, Image | bytes):
                return (value if isinstance(value, Image) else Image(value)).decode()
            if is_picture(value):
                return _array_as_rgb(value)
            raise ImageError("it is neither an image nor a 2-D array")
        except ImageError as error:
            raise ImageError(f"field {self.field!r} of record {number}: {error}") from None


def channels_last(array: Pixels) -> Pixels:
    is_planar = array.ndim == 3 and array.shape[2] not in _CHANNELS
    return array.transpose(1, 2, 0) if is_planar else np.atleast_3d(array)


def _array_as_rgb(array: Pixels) -> Pixels:
    array = channels_last(array)[:, :, :3]
    if array.dtype != np.uint8:  # Its range is unknown, so stretch it.
        array = np.where(np.isfinite(array), array, 0).astype(np.float64) / 2
        array = np.rint((array - array.min()) / (np.ptp(array) or 1) * 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


class _Fit(transform.PlanTransform):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def edit(self, canvas: Any, draws: object) -> None:
        scale = self._size / max(canvas.width, canvas.height)
        width, height = (max(1, round(side * scale)) for side in (canvas.width, canvas.height))
        canvas.resize(width, height, cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST, False)


def _caption(number: int, record: dict[str, object], classes: Sequence[str]) -> str:
    if field := label_field(record, classes):
        labels = labels_in(record[field], classes) or ()
        return (
            ", ".join(f"{n} {class_name(n, classes) or ''}".strip() for n in labels) or "no label"
        )
    name = to_json(record.get("filename"))
    return name.rpartition("/")[2] if isinstance(name, str) else f"record {number}"


def sheet_of(pictures: Iterable[Pixels], captions: Sequence[str], size: int, columns: int) -> bytes:
    """A PNG file of RGB pictures, each fitted into a square."""
    tiles = list(map(_Fit(size), pictures))
    columns = min(len(tiles), columns)
    rows = -(-len(tiles) // columns)
    across, down = size + _MARGIN, size + _CAPTION_HEIGHT + _MARGIN
    sheet = np.full((_MARGIN + rows * down, _MARGIN + columns * across, 3), _BACKGROUND, np.uint8)
    for at, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        top, left = _MARGIN + at // columns * down, _MARGIN + at % columns * across
        height, width = tile.shape[:2]
        y, x = top + (size - height) // 2, left + (size - width) // 2
        sheet[y : y + height, x : x + width] = tile
        origin = left, top + size + _CAPTION_HEIGHT - 5
        text = _shortened(printable(caption), size)
        cv2.putText(sheet, text, origin, _FONT, _FONT_SCALE, _INK, 1, cv2.LINE_AA)
    return cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1].tobytes()


def _shortened(text: str, width: int) -> str:
    shown, length = text, min(len(text), width)
    while length and cv2.getTextSize(shown, _FONT, _FONT_SCALE, 1)[0][0] > width:
        length -= 1
        shown = text[:length] + ".."
    return shown
