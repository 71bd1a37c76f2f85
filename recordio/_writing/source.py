"""Takes records out of whatever is being packed, and encodes them in chunks."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from recordio._common import ImageError, RecordError, StorageError, derive_key, permute
from recordio._format import Encoder, Fields
from recordio._workers import InlinePool, Pool, ProcessPool
from recordio._writing.wrappers import holders, record_of

_CHUNK_BYTES, _CHUNK_RECORDS = 2 << 20, 1024


class Deferred(NamedTuple):
    """A sample that a worker loads, under a name for errors and the report of skipped ones."""

    name: str
    load: Callable[[], Any]


def refused(name: str, cause: str) -> Deferred:
    """A sample that is known to be bad, and fails in its turn."""
    return Deferred(name, functools.partial(_fail, cause))


def _fail(cause: str) -> NoReturn:
    raise RecordError(cause)


class Encoded(NamedTuple):
    position: int
    name: str
    frame: memoryview
    outcome: Fields | RecordError  # The record's fields, or why it has no frame.


class _Chunk(NamedTuple):
    start: int
    stop: int
    samples: list[Any] | None  # Only from an iterable, which the parent must read.


def length_of(dataset: Any) -> int | None:
    """The length of a dataset that can be indexed, else None."""
    is_stream = any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__)
    if is_stream or not hasattr(dataset, "__getitem__"):
        return None
    try:
        return len(dataset)
    except TypeError:
        return None


@dataclass
class Source:
    dataset: Any
    length: int | None
    fields: tuple[str, ...] | None
    encoder: Encoder
    shuffle_seed: int | None
    keep_going: bool  # After a sample that fails.
    before_sample: Callable[[], None] | None = None  # Raises to stop the work.

    def encoded(
        self, start: int, stop: int | None = None, workers: int = 0
    ) -> Generator[Encoded, None, None]:
        """The outcome for each position from `start`, in order."""
        stop = self.length if stop is None else stop
        samples = None if stop is not None else itertools.islice(self.dataset, start, None)
        # Workers get the samples of an iterable with each chunk, not the iterable.
        work = self if samples is None else replace(self, dataset=None)
        pool: Pool = ProcessPool(work, workers) if workers else InlinePool(work)
        size, in_flight = 1, 0
        try:
            while True:
                while in_flight <= 2 * workers:
                    items = None if samples is None else list(itertools.islice(samples, size))
                    end = start + len(items) if items is not None else min(start + size, stop or 0)
                    if end <= start:
                        break
                    pool.submit(_Chunk(start, end, items))
                    start, in_flight = end, in_flight + 1
                if not in_flight:
                    return
                data, entries = pool.result()
                in_flight -= 1
                frames, offset = memoryview(data), 0
                for position, name, length, outcome in entries:
                    yield Encoded(position, name, frames[offset : offset + length], outcome)
                    offset += length
                fitting = _CHUNK_BYTES * len(entries) // max(offset, 1)
                # An iterable may reuse its sample, so alone each is encoded as it comes.
                largest = 1 if samples is not None and not workers else _CHUNK_RECORDS
                size = max(1, min(fitting, 2 * size, largest))
        finally:
            pool.close()

    def __call__(self, chunk: _Chunk) -> tuple[Any, list[tuple[int, str, int, Any]]]:
        indices = np.arange(chunk.start, chunk.stop)
        if self.shuffle_seed is not None and self.length:
            indices = permute(indices, self.length, derive_key("pack", self.shuffle_seed))
        frames = []
        entries: list[tuple[int, str, int, Fields | RecordError]] = []
        shared_fields: Fields = {}  # One object, so that pickle sends it once.
        for position, index in enumerate(indices.tolist(), chunk.start):
            if self.before_sample is not None:
                self.before_sample()
            name = f"sample {index}"
            try:
                if chunk.samples is None:
                    sample = self._sample(index)
                else:
                    sample = chunk.samples[position - chunk.start]
                if isinstance(sample, Deferred):
                    name = sample.name
                    sample = sample.load()
                elif isinstance(sample, Mapping) and isinstance(sample.get("filename"), str):
                    name += f" ({sample['filename']})"
                frame, fields = self.encoder.encode(self._record(sample))
            except (StorageError, MemoryError):
                raise  # No fault of the sample's, so never skipped.
            except Exception as error:
                if not self.keep_going:
                    raise failure(name, error) from (None if _is_expected(error) else error)
                entries.append((position, name, 0, RecordError(_cause(error))))
            else:
                shared_fields = shared_fields if fields == shared_fields else fields
                frames.append(frame)
                entries.append((position, name, len(frame), shared_fields))
        return np.frombuffer(b"".join(frames), np.uint8), entries

    @functools.cached_property
    def _has_records(self) -> bool:
        # All or none, since one holder's image files would not match another's pixels.
        return all(hasattr(holder, "as_record") for holder in holders(self.dataset))

    def _sample(self, index: int) -> Any:
        if not self._has_records:
            return self.dataset[index]
        record = record_of(self.dataset, index)
        if self.fields and isinstance(record, Mapping) and not set(self.fields) <= set(record):
            return _renamed(record, self.fields)
        return record

    def _record(self, sample: Any) -> Mapping[str, Any]:
        if isinstance(sample, tuple) and hasattr(sample, "_asdict") and self.fields is None:
            sample = sample._asdict()
        if isinstance(sample, Mapping):
            if missing := [name for name in self.fields or () if name not in sample]:
                raise RecordError(f"it has no field {missing[0]!r}, only {list(sample)}")
            return sample if self.fields is None else {name: sample[name] for name in self.fields}
        values = sample if isinstance(sample, tuple) else (sample,)
        if isinstance(sample, list) and len(self.fields or ()) > 1:
            values = tuple(sample)
        if self.fields is None or len(values) != len(self.fields):
            raise RecordError(
                f"it has {len(values)} unnamed values; name each with fields=(...), or give dicts"
            )
        return dict(zip(self.fields, values, strict=True))


def _renamed(record: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """A name that the record lacks is a new name for the field at its position."""
    own, taken = list(record), set(names)
    for at, name in enumerate(names):
        if name not in record and (at >= len(own) or own[at] in taken):
            raise RecordError(f"it has no field {name!r}, only {own}")
    return {name: record[name if name in record else own[at]] for at, name in enumerate(names)}


def _is_expected(error: Exception) -> bool:
    return isinstance(error, RecordError | OSError)


def _cause(error: Exception) -> str:
    return str(error) if _is_expected(error) else f"{type(error).__name__}: {error}"


def failure(name: str, error: Exception) -> RecordError:
    kind = ImageError if isinstance(error, ImageError) else RecordError
    return kind(
        f"{name}: {_cause(error).rstrip('.')}. Mend it, or leave it out with --on-error skip "
        '(on_error="skip").'
    )
