"""Batches of samples of like length or shape."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence, Sized
from functools import partial

import numpy as np
from numpy.typing import NDArray

from loader._common import digest, flag, optional_seed, whole_number
from loader._order import (
    Buckets,
    BucketSchedule,
    Cursor,
    EpochCounter,
    World,
    given_world,
    job_world,
)
from loader._sources import is_stream, measured, stored_in
from loader.sampler._base import Sampler
from recordio._common import Array
from recordio._format import present_type
from recordio._reading import Store, shapes_of, values_of

_STEPS_A_UNIT = 1000  # Lengths that are not whole, such as seconds, are rounded up to these.


class BucketSampler(EpochCounter, Sampler):
    """Makes batches of samples of like length, so that little of a padded batch is padding.

    `field` names a list or array, a number that is a length, or an image, which is measured by its
    aspect ratio. It may also be the lengths themselves. A batch has at most `batch_size` samples,
    and at most `max_tokens` once padded, with each length rounded up to `pad_to_multiple_of`.

    Every epoch has the same number of batches. The ranks get batches of like length in each step,
    and a rank that has none in the last one repeats a sample. `drop_last` drops that step.
    """

    def __init__(
        self,
        dataset: Sized,
        field: str | Sequence[float] | Array,
        *,
        max_tokens: float | None = None,
        batch_size: int | None = None,
        pad_to_multiple_of: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        seed: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
    ) -> None:
        if is_stream(dataset):
            raise TypeError("BucketSampler reads by index, so open the records as a RecordDataset")
        if len(dataset) > 2**32:
            raise ValueError("BucketSampler takes at most 2^32 samples; split the dataset")
        if max_tokens is None and batch_size is None:
            raise ValueError("BucketSampler needs max_tokens, batch_size or both")
        if max_tokens is not None and not 0 < max_tokens < math.inf:
            raise ValueError(f"max_tokens must be a number above 0, not {max_tokens!r}")
        self.dataset = dataset
        self.max_tokens = max_tokens if max_tokens is None or max_tokens % 1 else int(max_tokens)
        self.batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
        self.shuffle, self.drop_last = flag("shuffle", shuffle), flag("drop_last", drop_last)
        self.seed = optional_seed(seed)
        self._given_world = given_world(world_size, rank)
        self.world_size, self.rank = self._given_world or job_world()
        given = self._stored_lengths(field) if isinstance(field, str) else np.asarray(field)
        multiple = whole_number("pad_to_multiple_of", pad_to_multiple_of, 1)
        lengths, budget = self._in_steps(given, multiple)
        del given  # It may take more memory than all that follows.
        self._lengths_digest = digest(lengths)[:8]
        self._buckets = Buckets(lengths, self.batch_size or sys.maxsize, budget)

    def _stored_lengths(self, field: str) -> Array:
        if not stored_in(self.dataset):
            raise TypeError(
                f"cannot look up {field!r} in a {type(self.dataset).__name__}, which is not made "
                "of packed records; give each sample's length in place of the field's name"
            )
        return measured(self.dataset, partial(_lengths, field, self.max_tokens is not None))

    def _in_steps(self, lengths: Array, multiple: int) -> tuple[NDArray[np.uint32], int]:
        """The lengths once padded, and the budget, as whole numbers."""
        is_numbers = lengths.shape == (len(self.dataset),) and lengths.dtype.kind in "iuf"
        if not is_numbers or not lengths.min(initial=0) >= 0:
            raise ValueError(
                f"each of the dataset's {len(self.dataset)} samples needs one length of 0 or more, "
                f"but the lengths are {lengths!r:.60}"
            )
        scale = _STEPS_A_UNIT if lengths.dtype.kind == "f" else 1
        if multiple > 1:
            lengths = -(-lengths.astype(np.result_type(lengths, np.int32)) // multiple) * multiple
        budget = self.max_tokens or sys.maxsize
        most = min(budget, (2**32 - 1) // scale)
        if lengths.max(initial=0) > most:
            raise ValueError(
                f"sample {lengths.argmax()} has a length of {lengths.max()}, and a batch holds "
                f"{most}. Raise max_tokens, or leave such samples out with `recordio select`."
            )
        steps = lengths if scale == 1 else np.ceil(lengths * np.float64(scale))
        return steps.astype(np.uint32), math.ceil(budget * scale) if scale > 1 else int(budget)

    def _schedule(self, world: World, drop_last: bool, is_endless: bool = False) -> BucketSchedule:
        name = (
            f"BucketSampler of {len(self.dataset)} lengths ({self._lengths_digest}), "
            f"max_tokens={self.max_tokens}, batch_size={self.batch_size}, shuffle={self.shuffle} "
            f"and drop_last={drop_last}"
        )
        return BucketSchedule(
            self, world, 1, drop_last, is_endless, self._buckets, self.shuffle, name
        )

    def __len__(self) -> int:
        return self._schedule(World(self.world_size, self.rank), self.drop_last).length()

    def __iter__(self) -> Iterator[list[int]]:
        schedule = self._schedule(World(self.world_size, self.rank), self.drop_last)
        tasks = schedule.tasks(Cursor(self._take_epoch()), 0, self.seed or 0)
        return (task.indices.tolist() for task in tasks)


def _lengths(field: str, has_budget: bool, store: Store) -> Array:
    """A None counts as a length of 0."""
    store.decoder([field])  # Refuses an unknown field.
    kind = present_type(store.index.fields[field])
    where = f"field {field!r} of {store.folder.locate()}"
    if kind in ("int", "float") or kind.startswith("scalar"):
        return np.ma.filled(values_of(store, field), 0)
    shapes = shapes_of(store, field)
    if kind == "image":
        if has_budget:
            raise ValueError(f"{where} holds images, which have no tokens; give batch_size alone")
        ratios: Array = shapes[:, 1] / shapes[:, 0]
        return ratios
    np.maximum(shapes, 0, out=shapes)
    if shapes.shape[1] > 1:
        varies = np.ptp(shapes[shapes.any(1)], axis=0) > 0
        shapes = shapes[:, varies] if varies.any() else shapes.max(1, keepdims=True)
    if shapes.shape[1] != 1:
        raise ValueError(
            f"{where} is {kind}, with no one axis that varies, so it has no length. Name a field "
            "that holds each record's length, such as a duration, or give the lengths themselves."
        )
    return shapes[:, 0]
