"""Each channel's mean and deviation, and a picture of the class counts and the image sizes."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass

import cv2
import numpy as np

from recordio import ImageError, RecordError
from recordio._common import Array, derive_key, permute, printable, record_bar, require
from recordio._reading import Store

from .balance import Balance
from .contact_sheet import channels_last, image_field, is_picture
from .values import as_image

_MOST_RECORDS, _MOST_NAMED_BARS = 2000, 40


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
    total = store.count_records()
    numbers = np.arange(total if exact else min(total, _MOST_RECORDS))
    numbers, step = np.sort(permute(numbers, total, derive_key("stats"))), store.records_per_read
    field = image_field(store, list(enumerate(store.records(numbers[:24], store.decoder(None)))))
    moments, is_bytes = [], True  # Of each picture: its size, and each channel's mean and variance.
    with record_bar(0, len(numbers), progress) as bar:
        for some in np.split(numbers, range(step, len(numbers), step)):
            for number, (value,) in zip(
                some, store.rows(some, store.decoder([field])), strict=True
            ):
                if value is not None:
                    pixels = _pixels(value, f"field {field!r} of record {number}")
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


def _pixels(value: object, place: str) -> Array:
    try:
        if image := as_image(value):
            return image.decode()
        if is_picture(value):
            return channels_last(value)
        raise ImageError("it is neither an image nor a 2-D array")
    except ImageError as error:
        raise ImageError(f"{place}: {error}") from None


def _mean_and_variance(pixels: Array) -> tuple[Array, Array]:
    native = pixels if pixels.dtype == np.uint8 else pixels.astype(np.float64)
    mean, std = cv2.meanStdDev(np.ascontiguousarray(native))
    return mean.ravel(), std.ravel() ** 2


def picture_of(balance: Balance | None, sizes: Array) -> bytes:
    """A PNG file."""
    figure = require("matplotlib.figure", "plots").Figure((11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = sorted(balance.classes if balance else (), key=lambda row: -row.records)
    counts = [row.records for row in rows]
    if len(rows) <= _MOST_NAMED_BARS:
        names = [printable(row.name or row.label)[:20] for row in rows]
        left.bar(range(len(rows)), counts)
        left.set_xticks(range(len(rows)), names, rotation=90, parse_math=False)
    else:
        left.stairs(counts, fill=True)
        left.set_xlabel("Classes, from the largest")
    left.set(title="Records in each class" if rows else "No classes", ylabel="Records")
    right.scatter(sizes[:, 1], sizes[:, 0], 12, alpha=0.3)
    right.set(title="Image sizes", xlabel="Width", ylabel="Height", xlim=(0, None), ylim=(0, None))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The font lacks some scripts.
        figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
