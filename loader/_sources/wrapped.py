"""Datasets that change or pick among the samples of one other."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence

import numpy as np

from loader._common import (
    Indexed,
    Sample,
    SeededGenerator,
    digest,
    fingerprint_of,
    optional_seed,
    scope,
)
from loader._pixels import shallow
from loader._sources.combined import Combined
from loader._sources.reading import (
    Columns,
    Drawing,
    Request,
    Views,
    in_range,
    read_views,
)
from recordio._common import Indices, derive_key, permute
from recordio._reading import Target


class WrappedDataset(Combined):
    """Changes, adds to or picks among the samples of `dataset`, at that dataset's speed.

    A subclass writes `wrap_sample`, or `map_indices` and `__len__`, or all three. One that
    writes `__getitem__` instead has every image decoded whole.
    """

    def __init__(self, dataset: Indexed) -> None:
        super().__init__([dataset])
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def map_indices(self, indices: Indices) -> Indices:
        """For an array of this dataset's indices, those of the samples in `dataset`.

        It may be asked several times for one batch, and must answer the same each time.
        """
        return indices

    def wrap_sample(self, sample: Sample, index: int) -> Sample:
        """This dataset's sample `index`, given that of `dataset`.

        An image in it is not yet decoded. Keep it as a field of the tuple or dict that you return.
        It has a `shape`, and `np.asarray` decodes it.
        """
        return sample

    @property
    def fingerprint(self) -> str:
        return digest(self, len(self), fingerprint_of(self.dataset))

    @property
    def _changes_samples(self) -> bool:
        return type(self).wrap_sample is not WrappedDataset.wrap_sample

    def _route(self, indices: Indices, epoch: int | None) -> tuple[Indices, Indices]:
        return np.zeros_like(indices), np.asarray(self.map_indices(indices))

    def _samples(self, request: Request) -> list[Sample]:
        samples = super()._samples(request)
        if self._changes_samples:
            for row, (index, scope.draws) in enumerate(
                zip(request.indices.tolist(), request.draws, strict=True)
            ):
                samples[row] = shallow(self.wrap_sample(samples[row], index))
        return samples

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        return None if self._changes_samples else super()._columns(indices, epoch, target)

    def _views(self, indices: Indices) -> Views | None:
        if self._changes_samples:
            return None
        return read_views(self.dataset, self._route(indices, None)[1])

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        return None if self._changes_samples else super()._drawn(indices, drawing)

    def _record(self, index: int) -> Sample:
        return self[index] if self._changes_samples else super()._record(index)


class Subset(WrappedDataset):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Indexed, indices: Sequence[int]) -> None:
        super().__init__(dataset)
        self.indices = in_range(indices, len(dataset))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint_of(self.dataset), self.indices)

    def map_indices(self, indices: Indices) -> Indices:
        return self.indices[indices]

    def _several(self, indices: Indices) -> Sample:
        return self.dataset[self.indices[indices].tolist()]


def random_split(
    dataset: Indexed,
    lengths: Sequence[float],
    generator: SeededGenerator | None = None,
    *,
    seed: int | None = None,
) -> list[Subset]:
    """Disjoint random subsets, of these sizes or of these fractions. One seed gives one split."""
    total = len(dataset)
    sizes = [int(length) for length in lengths]
    is_fractions = math.isclose(sum(lengths), 1) and all(0 <= length <= 1 for length in lengths)
    if is_fractions:
        sizes = [math.floor(total * fraction) for fraction in lengths]
        takers = itertools.cycle(at for at, fraction in enumerate(lengths) if fraction)
        for at in itertools.islice(takers, total - sum(sizes)):
            sizes[at] += 1
    elif sizes != list(lengths) or sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(
            f"lengths must add up to the dataset's {total} samples, or be fractions that add up "
            f"to 1; got {list(lengths)}"
        )
    if generator is not None and seed is None:
        warnings.warn(
            "this is not the split that torch makes from that generator, so a model trained on "
            "torch's may have seen this validation set. For that one, call "
            "torch.utils.data.random_split; to keep this one, pass seed=generator.initial_seed().",
            stacklevel=2,
        )
    key = derive_key("split", optional_seed(seed, generator) or 0)
    parts = np.split(permute(np.arange(total), total, key), np.cumsum(sizes)[:-1])
    return [Subset(dataset, part) for part in parts]  # type: ignore[arg-type]
