"""Sees through torch's Subset and ConcatDataset, to the datasets that hold the samples."""

import bisect
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any


def _is_torch(dataset: Any, name: str) -> bool:
    """A subclass that overrides `[]` makes samples of its own, and so does not count."""
    kind = getattr(sys.modules.get("torch.utils.data"), name, None)
    return (
        kind is not None
        and getattr(type(dataset), "__getitem__", None) is kind.__getitem__
        and not hasattr(dataset, "as_record")
    )


def holders(dataset: Any) -> Iterator[Any]:
    """The datasets within torch's wrappers, or else this one."""
    if _is_torch(dataset, "Subset"):
        yield from holders(dataset.dataset)
    elif _is_torch(dataset, "ConcatDataset"):
        for member in dataset.datasets:
            yield from holders(member)
    else:
        yield dataset


def record_of(dataset: Any, index: int) -> Any:
    """What the sample's holder gives to be packed."""
    if _is_torch(dataset, "Subset"):
        return record_of(dataset.dataset, int(dataset.indices[index]))
    if _is_torch(dataset, "ConcatDataset"):
        index, ends = range(len(dataset))[index], dataset.cumulative_sizes
        member = bisect.bisect_right(ends, index)
        return record_of(dataset.datasets[member], index - (ends[member - 1] if member else 0))
    return dataset.as_record(index) if hasattr(dataset, "as_record") else dataset[index]


def classes_of(dataset: Any) -> Any:
    """The dataset's `classes`, or those that its holders share."""
    inner = list(holders(dataset))
    if hasattr(dataset, "classes") or inner[0] is dataset:
        return getattr(dataset, "classes", None)
    return shared_classes(inner)


def shared_classes(datasets: Iterable[Any]) -> list[Any]:
    """The longest list of class names, provided that it starts with each of the others."""
    names = [[] if own is None else list(own) for own in map(classes_of, datasets)]
    longest = max(names, key=len)
    if all(own == longest[: len(own)] for own in names):
        return longest
    warnings.warn(
        "these datasets have different class names, so one label may mean two classes; "
        "`recordio merge` and `--classes-from` reconcile them",
        stacklevel=4,
    )
    return []
