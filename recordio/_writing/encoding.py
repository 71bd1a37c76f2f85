"""Turns samples into frames, in chunks that workers can take."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from recordio._common import ImageError, Indices, RecordError, derive_key, permute
from recordio._format import Encoder, Fields, Frames, frames_of_arrays, joined_fields
from recordio._workers import InlinePool, ProcessPool
from recordio._writing.naming import named
from recordio._writing.source import FATAL, Deferred, Source, own_hook, samples_at
from recordio._writing.wrappers import holders, record_of

_CHUNK_BYTES, _CHUNK_RECORDS = 2 << 20, 1024

# A sample's name, its frame's length, and its fields or why it has no frame. An entry for a run of
# samples has the first one's name, and last the size of each frame.
_Entry = tuple[str, int, Fields | str, Indices | None]


class Encoded(NamedTuple):
    position: int
    name: str
    frame: memoryview
    fields: Fields  # The dataset's, as far as they are known.
    problem: str | None  # Why the sample is left out.
    sizes: Indices | None  # Where `frame` is a run of frames, which `in_runs` allows.


class _Chunk(NamedTuple):
    start: int
    stop: int
    samples: list[object] | None  # Only from an iterable, which the parent must read.


@dataclass
class Encoding:
    """All that decides the frame at each position of a pack. Workers get a copy."""

    dataset: Source | Iterable[object]
    length: int | None  # None for an iterable.
    names: tuple[str, ...] | None
    encoder: Encoder
    shuffle_seed: int | None
    keep_going: bool  # After a sample that fails.
    before_sample: Callable[[], None] | None = None  # Raises to stop the work.
    in_runs: bool = False  # Whether a source's `as_columns` is used.

    def frames(
        self, fields: Fields, start: int, stop: int | None = None, workers: int = 0
    ) -> Generator[Encoded, None, None]:
        """Each position from `start`, in order. Without `fields`, the first record sets them."""
        stop = self.length if stop is None else stop
        samples, work = None, self
        if stop is None:
            samples = itertools.islice(cast("Iterable[object]", self.dataset), start, None)
            work = replace(self, dataset=())  # The samples travel with each chunk.
        # An iterable may reuse one object, so without workers each is encoded as it comes.
        largest = 1 if samples is not None and not workers else _CHUNK_RECORDS
        position, size, in_flight = start, 1, 0
        pool = ProcessPool(work, workers) if workers else InlinePool(work)
        with contextlib.closing(pool):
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
                frames, offset, first = memoryview(data), 0, position
                for name, length, outcome, sizes in entries:
                    problem = outcome if isinstance(outcome, str) else None
                    if problem is None and outcome != fields:
                        try:
                            fields = joined_fields(fields, outcome)
                        except RecordError as error:
                            problem = self._excused(name, error)
                    frame = frames[offset : offset + length]
                    yield Encoded(position, name, frame, fields, problem, sizes)
                    position += 1 if sizes is None else len(sizes)
                    offset += length
                affordable = _CHUNK_BYTES * (position - first) // max(offset, 1)
                size = max(1, min(affordable, 2 * size, largest))

    def _excused(self, name: str, error: Exception) -> str:
        """The cause for the report of skipped samples, unless the pack must stop."""
        if not self.keep_going:
            raise failure(name, error) from (None if _is_expected(error) else error)
        return _cause(error)

    def __call__(self, chunk: _Chunk) -> tuple[NDArray[np.uint8], list[_Entry]]:
        indices = list(range(chunk.start, chunk.stop))
        if self.shuffle_seed is not None and self.length:
            key = derive_key("pack", self.shuffle_seed)
            indices = permute(np.array(indices, np.int64), self.length, key).tolist()
        if chunk.samples is None and (run := self._run(indices)):
            entry = f"sample {indices[0]}", len(run.data), run.fields, run.sizes
            return np.frombuffer(run.data, np.uint8), [entry]
        samples = chunk.samples or self._read(indices)
        frames = []
        entries: list[_Entry] = []
        shared_fields: Fields = {}  # One object, so that pickle sends it once.
        for index, sample in zip(indices, samples, strict=True):
            if self.before_sample is not None:
                self.before_sample()
            name = f"sample {index}"
            try:
                if isinstance(sample, Deferred):
                    name = sample.name
                    sample = sample.load()
                elif isinstance(sample, Exception):
                    raise sample
                elif isinstance(sample, Mapping) and isinstance(sample.get("filename"), str):
                    name += f" ({sample['filename']})"
                frame, fields = self.encoder.encode(named(sample, self.names, self._has_records))
            except FATAL:
                raise
            except Exception as error:
                entries.append((name, 0, self._excused(name, error), None))
            else:
                shared_fields = shared_fields if fields == shared_fields else fields
                frames.append(frame)
                entries.append((name, len(frame), shared_fields, None))
        return np.frombuffer(b"".join(frames), np.uint8), entries

    def _run(self, indices: list[int]) -> Frames | None:
        read = own_hook(self.dataset, "as_columns") if self.in_runs and self.names is None else None
        try:
            columns = read and read(indices)
            if columns and {len(column) for column in columns.values()} == {len(indices)}:
                return frames_of_arrays(self.encoder, columns)
        except FATAL:
            raise
        except RecordError:
            pass  # Going sample by sample finds the one at fault.
        return None

    def _read(self, indices: list[int]) -> Iterable[object]:
        source = cast(Source, self.dataset)
        read_one = functools.partial(record_of, source) if self._has_records else source.__getitem__
        return samples_at(source, indices, read_one)

    @functools.cached_property
    def _has_records(self) -> bool:
        # All or none, since one holder's image files would not match another's pixels.
        return all(hasattr(holder, "as_record") for holder in holders(self.dataset))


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
