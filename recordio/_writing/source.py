"""What `pack` asks of a source of samples, and how it reads one."""

import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol, cast

from recordio._common import RecordError, StorageError

FATAL = (StorageError, MemoryError)  # No fault of a sample's, so never skipped.


class Source(Protocol):
    """Samples by number, which `pack` can shuffle, resume, and spread over workers or Ray.

    A source must pickle, and give the same sample for an index each time. It may also have
    `classes`, the names of its labels; `as_record(index)`, which is packed in place of
    `source[index]`; and `as_records(indices)`, which gives those same samples for a list of
    indices, in that order, where reading them together is faster. `as_columns(indices)` gives
    them as a dict of NumPy arrays with a row each, which is the fastest way for small samples.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> object:
        """A dict of values, or a tuple of those that `fields` names."""


class Deferred(NamedTuple):
    """A sample that a worker loads, under a name for errors and the report of skipped ones."""

    name: str
    load: Callable[[], Mapping[str, object]]


def refused(name: str, cause: str) -> Deferred:
    """A sample that is known to be bad, and fails in its turn."""
    return Deferred(name, functools.partial(_fail, cause))


def _fail(cause: str) -> NoReturn:
    raise RecordError(cause)


def length_of(dataset: object) -> int | None:
    """The length of a dataset that is a Source, else None."""
    is_stream = any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__)
    if is_stream or not hasattr(dataset, "__getitem__"):
        return None
    try:
        return len(cast(Source, dataset))
    except TypeError:
        return None


def own_hook(source: object, name: str) -> Callable[[Sequence[int]], Any] | None:
    """The source's method of that name, unless a subclass has since made samples of its own."""
    for base in type(source).__mro__:
        if vars(base).keys() & {name, "as_records", "as_record", "__getitem__"}:
            return getattr(source, name, None) if name in vars(base) else None
    return None


def samples_at(
    source: Source, indices: Sequence[int], read_one: Callable[[int], object]
) -> Iterator[object]:
    """Each index's sample, or the exception that reading it raised."""
    given, unexplained = 0, None
    if read_many := own_hook(source, "as_records"):
        try:
            for given, sample in enumerate(read_many(indices), 1):
                if given > len(indices):
                    break
                yield sample
        except FATAL:
            raise
        except Exception as error:
            unexplained = error  # Reading the rest one by one finds the sample at fault.
        else:
            if given != len(indices):
                raise RecordError(
                    f"{type(source).__name__}.as_records must give one sample for each index, "
                    f"but gave {'more' if given > len(indices) else given} for {len(indices)}"
                )
    for index in indices[given:]:
        try:
            yield read_one(index)
        except Exception as error:
            unexplained = None
            yield error
    if unexplained is not None:
        warnings.warn(
            f"as_records raised {unexplained!r}, so samples were read one by one", stacklevel=1
        )
