"""Each channel's mean and deviation."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from recordio import RecordError
from recordio._common import Array, record_bar
from recordio._reading import Store

from .pictures import image_field, pixels_of
from .sampling import sample_of

_MOST_RECORDS = 2000


@dataclass
class Statistics:
    field: str
    counted: int  # The records that were read.
    mean: list[float]
    std: list[float]
    is_bytes: bool
    sizes: Array  # The height and width of each.


def statistics_of(store: Store, exact: bool, progress: bool) -> Statistics:
    """Over all the pixels of a fixed random sample, or with `exact` of every record."""
    total, step = store.count_records(), store.records_per_read
    numbers = sample_of(total, total if exact else _MOST_RECORDS, "stats")
    field = image_field(store, list(enumerate(store.records(numbers[:24], store.decoder(None)))))
    moments, is_bytes = [], True  # Of each picture: its size, and each channel's mean and variance.
    with record_bar(0, len(numbers), progress) as bar:
        for some in np.split(numbers, range(step, len(numbers), step)):
            rows = store.rows(some, store.decoder([field]))
            for number, (value,) in zip(some, rows, strict=True):
                if value is not None:
                    pixels = pixels_of(value, field, number)
                    is_bytes &= pixels.dtype == np.uint8
                    moments.append(np.concatenate([pixels.shape[:2], *_mean_and_variance(pixels)]))
            bar.update(len(some))
    if len(set(map(len, moments))) > 1:
        raise RecordError(
            f"the arrays of {field!r} differ in their channels, so they have no mean."
        )
    table = np.array(moments)
    sizes, (means, variances) = table[:, :2], np.split(table[:, 2:], 2, 1)
    mean = np.average(means, 0, sizes.prod(1))
    std = np.sqrt(np.average(variances + (means - mean) ** 2, 0, sizes.prod(1)))
    return Statistics(field, len(numbers), mean.tolist(), std.tolist(), is_bytes, sizes.astype(int))


def _mean_and_variance(pixels: Array) -> tuple[Array, Array]:
    native = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float64)
    mean, std = cv2.meanStdDev(np.ascontiguousarray(native))
    return mean.ravel(), std.ravel() ** 2
