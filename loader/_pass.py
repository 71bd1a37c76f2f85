"""One pass over an epoch: keeps the workers busy, and hands over their batches in order."""

from __future__ import annotations

import logging
import weakref
from collections import deque
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from loader._batcher import STAGES, Made
from loader._schedule import Cursor, Steps
from loader._workers import Workers
from recordio import RecordError
from recordio._workers import Pool

_log = logging.getLogger("loader")


@dataclass
class Progress:
    """How far a loader has come. Only delivered batches count."""

    cursor: Cursor = field(default_factory=Cursor)
    at_end: bool = False  # The cursor is after its epoch's last batch.
    is_claimed: bool = False  # A pass has started from here, so another starts a new epoch.


@dataclass
class Stats:
    batches: int = 0
    samples: int = 0
    skipped: int = 0
    waited: float = 0.0
    seconds: list[float] = field(default_factory=lambda: [0.0] * len(STAGES))


@dataclass(frozen=True)
class Rules:
    timeout: float | None
    max_skipped: int
    validity_mask: bool


class Pass:
    """Dropping it, as a `break` does, stops its workers."""

    def __init__(
        self,
        steps: Steps,
        workers: Workers,
        seed: int,
        progress: Progress,
        stats: Stats,
        rules: Rules,
    ) -> None:
        self._steps: Steps | None = steps
        self._workers = workers
        self._progress = progress
        self._stats = stats
        self._rules = rules
        self._pending: deque[Cursor] = deque()  # The point after each batch in the making.
        self._failure: Exception | None = None  # The schedule's, kept until its turn.
        self._skipped = self._ended_streams = 0
        self._is_finished = False
        self._pool = workers.borrow(seed)
        self._stop = weakref.finalize(self, _stop, self._pool, steps, workers)

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        if self._is_finished:
            raise StopIteration
        if not self._stop.alive:
            raise RuntimeError("this pass was closed or has failed; iterate the loader again")
        start = perf_counter()
        try:
            made = self._next_batch()
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):  # It would pass for the end of the epoch.
                raise RuntimeError(
                    "a dataset, transform or collator raised StopIteration"
                ) from error
            raise
        finally:
            self._stats.waited += perf_counter() - start
        if made is None:
            self._finish()
            raise StopIteration
        self._stats.batches += 1
        self._stats.samples += len(made.valid)
        if self._rules.validity_mask:
            return made.batch, self._workers.converted(made.valid.copy())
        return made.batch

    def _next_batch(self) -> Made | None:
        self._submit()
        while self._pending:
            made = self._workers.receive(self._pool, self._rules.timeout)
            after = self._pending.popleft()
            self._count(made)
            self._submit()
            self._progress.cursor = after
            self._progress.at_end = not self._pending and self._failure is None
            if len(made.valid):
                return made
        if self._failure is not None:
            raise self._failure
        return None

    def _submit(self) -> None:
        while self._steps is not None and len(self._pending) < self._workers.depth:
            start = perf_counter()
            try:
                task, after = next(self._steps)
                self._stats.seconds[STAGES.index("read")] += perf_counter() - start
            except Exception as error:
                self._steps = None
                self._failure = None if isinstance(error, StopIteration) else error
            else:
                self._pool.submit(task)
                self._pending.append(after)

    def _count(self, made: Made) -> None:
        self._stats.seconds = list(map(float.__add__, self._stats.seconds, made.seconds))
        self._ended_streams = self._ended_streams + 1 if made.stream_ended else 0
        if made.stream_ended and self._ended_streams >= self._workers.count:
            self._steps = None
        for reason in made.skipped:
            self._skipped += 1
            if self._skipped > self._rules.max_skipped:
                raise RecordError(
                    f"more than {self._rules.max_skipped} samples failed in this epoch, the last "
                    f"being {reason.rstrip('.')}. Mend the data, or raise max_skipped."
                )
            self._stats.skipped += 1
            _log.warning("skipped %s", reason)

    def _finish(self) -> None:
        self._is_finished = True
        self._progress.cursor, self._progress.at_end = (
            Cursor(self._progress.cursor.epoch + 1),
            False,
        )
        self._progress.is_claimed = False
        self._stop.detach()
        self._workers.give_back(self._pool)

    def holds(self, progress: Progress) -> bool:
        return self._progress is progress

    def close(self) -> None:
        self._stop()


def _stop(pool: Pool, steps: Steps, workers: Workers) -> None:
    pool.close()
    steps.close()
    workers.close()
