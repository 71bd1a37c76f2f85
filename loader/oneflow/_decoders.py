"""Decoders of images. They choose what to decode, and leave the decoding to a rendering."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from loader._common import Draws, whole_number
from loader._pixels import ImagePlan
from loader.oneflow._arguments import color_space_of, dtype_of, operator_key
from loader.oneflow._grey import decode_grey
from loader.oneflow._images import ImageBatch
from loader.oneflow._records import Column, Records, as_records, require_bytes
from loader.oneflow._rendering import Recipe, Size
from recordio import Image, ImageError
from recordio._common import derive_key, keys_at
from recordio._image import Box


class _Cropper(NamedTuple):
    key: int
    attempts: int
    areas: tuple[float, float]
    ratios: tuple[float, float]

    def boxes(self, images: list[Image], call: int) -> list[Box]:
        keys = keys_at(derive_key(self.key, call), np.arange(len(images))).tolist()
        return [self._box(image, Draws(key)) for image, key in zip(images, keys, strict=True)]

    def _box(self, image: Image, draws: Draws) -> Box:
        full_width, full_height = image.width, image.height
        (least, most), (narrowest, widest) = self.areas, self.ratios
        uniform, full_area = draws.uniform, full_width * full_height
        for _ in range(self.attempts):
            area = full_area * (least + (most - least) * uniform())
            ratio = narrowest * (widest / narrowest) ** uniform()
            width, height = round(math.sqrt(area * ratio)) or 1, round(math.sqrt(area / ratio)) or 1
            fits = width <= full_width and height <= full_height
            if fits and narrowest <= width / height <= widest:
                break
        else:
            across = min(full_width, full_height * widest)
            down = min(full_height, full_width / narrowest)
            shrink = min(math.sqrt(most * full_area / (across * down)), 1)
            width, height = int(across * shrink) or 1, int(down * shrink) or 1
        x = int(uniform() * (full_width - width + 1))
        return x, int(uniform() * (full_height - height + 1)), width, height


@dataclass(frozen=True)
class _Decoding:
    field: str
    color: str
    cropper: _Cropper | None = None
    call: int = 0  # Of the operator, which with the row decides the crop.

    def of(self, records: Records) -> ImageBatch:
        if isinstance(records, Column):
            self._plan(records)  # Copies the files, whose buffers the caller may use again.
        channels = 1 if self.color == "GRAY" else 3
        return ImageBatch(records, Recipe(self, len(records), channels, np.dtype(np.uint8)))

    def after(self, batches: int) -> _Decoding:
        return replace(self, call=self.call + batches) if self.cropper else self

    def sizes(self, batch: Records) -> list[Size]:
        return [box[2:] for box in self._plan(batch)[1]]

    def plans(self, batch: Records, rows: range) -> list[ImagePlan]:
        (images, boxes), plans = self._plan(batch), []
        for row in rows:
            if self.color == "GRAY":
                try:
                    plan = ImagePlan(decode_grey(images[row]))
                except ImageError as error:
                    raise ImageError(f"{batch.describe(row)}: {error}") from None
            else:
                plan = ImagePlan(images[row], self.color, (batch.describe, row))
            plan.crop(*boxes[row])
            plans.append(plan)
        return plans

    def _plan(self, records: Records) -> tuple[list[Image], list[Box]]:
        if self not in records.planned:
            values = enumerate(records.column(self.field))
            images = [v if type(v) is Image else _as_image(v, records, row) for row, v in values]
            if self.cropper:
                boxes = self.cropper.boxes(images, self.call)
            else:
                boxes = [(0, 0, image.width, image.height) for image in images]
            records.planned[self] = images, boxes
        return records.planned[self]


def _as_image(value: object, records: Records, row: int) -> Image:
    try:
        return Image(require_bytes(value))
    except (ImageError, ValueError) as error:
        raise ImageError(f"{records.describe(row)}: {error}") from None


def _range(name: str, bounds: Sequence[float], highest: float) -> tuple[float, float]:
    is_pair = isinstance(bounds, Sequence) and len(bounds) == 2
    is_pair = is_pair and all(isinstance(bound, numbers.Real) for bound in bounds)
    if not (is_pair and 0 < bounds[0] <= bounds[1] <= highest and math.isfinite(bounds[1])):
        raise ValueError(f"{name} must be (low, high), above 0 and up to {highest}, not {bounds!r}")
    return bounds[0], bounds[1]


class OFRecordImageDecoder:
    """Gives the images in the field `blob_name` of a batch of records, upright and uint8.

    `color_space` is "BGR", "RGB" or "GRAY". Indexing the result gives (height, width, channels)
    arrays. Nothing is decoded until then, or until an operator needs the pixels.
    """

    def __init__(self, blob_name: str, color_space: str = "BGR") -> None:
        self._decoding = _Decoding(blob_name, color_space_of(color_space))

    def __call__(self, input: object) -> ImageBatch:
        return self._decoding.of(as_records(input, self._decoding.field))


class OFRecordImageDecoderRandomCrop:
    """Like OFRecordImageDecoder, but gives a random window of each image, unresized.

    Its share of the area is uniform in `random_area`, and its width over its height log-uniform in
    `random_aspect_ratio`. After `num_attempts` that do not fit, it takes the largest allowed one.
    Of a packed JPEG, only the window is decoded.
    """

    def __init__(
        self,
        blob_name: str,
        color_space: str = "BGR",
        num_attempts: int = 10,
        random_seed: int | None = None,
        random_area: Sequence[float] = (0.08, 1.0),
        random_aspect_ratio: Sequence[float] = (0.75, 1.333333),
    ) -> None:
        cropper = _Cropper(
            operator_key("crop", random_seed),
            whole_number("num_attempts", num_attempts),
            _range("random_area", random_area, 1),
            _range("random_aspect_ratio", random_aspect_ratio, math.inf),
        )
        self._decoding = _Decoding(blob_name, color_space_of(color_space), cropper)
        self._calls = itertools.count()

    def __call__(self, input: object) -> ImageBatch:
        records = as_records(input, self._decoding.field)
        return replace(self._decoding, call=next(self._calls)).of(records)


class decode:
    """Like OFRecordImageDecoder, for the files that OFRecordBytesDecoder and COCOReader give."""

    def __init__(self, dtype: object = np.uint8, color_space: str = "BGR") -> None:
        if dtype_of(dtype) != np.uint8:
            raise ValueError(f"images decode to uint8, not {dtype!r}; Resize can cast them")
        self._decoding = _Decoding("", color_space_of(color_space))

    def __call__(self, input: Sequence[object]) -> ImageBatch:
        return self._decoding.of(Column(input))
