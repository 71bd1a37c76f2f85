"""One pass over an epoch: keeps the workers busy, and hands over their batches in order."""

from __future__ import annotations

import logging
import os
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

from loader._engine.batcher import Made
from loader._engine.stages import STAGES
from loader._engine.workers import Workers
from loader._order import Bookmark, Cursor, Progress, Steps
from recordio import RecordError
from recordio._workers import Pool

_log = logging.getLogger("loader")


@dataclass
class Stats:
    batches: int = 0
    samples: int = 0
    skipped: int = 0
    stage_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    wait_seconds: float = 0.0


class Start(NamedTuple):
    steps: Steps
    progress: Progress


class Pass:
    """It takes its epoch from `begin` at the first `next`, so an unused one costs none.

    Dropping it, as a `break` does, stops its workers.
    """

    def __init__(
        self,
        begin: Callable[[], Start],
        workers: Workers,
        bookmark: Bookmark,
        stats: Stats,
        max_skipped: int,
    ) -> None:
        self._begin: Callable[[], Start] | None = begin
        self._steps: Steps | None = None
        self._workers = workers
        self._bookmark = bookmark
        self._stats = stats
        self._max_skipped = max_skipped
        self._pending: deque[Cursor] = deque()  # The point after each batch in the making.
        self._failure: Exception | None = None  # The schedule's, kept until its turn.
        self._skipped: set[str] = set()  # In this epoch. A sample that comes again counts once.
        self._ended_streams = 0
        self._is_finished = False
        self._owner = os.getpid()
        self._pool = workers.borrow()
        self._stop: Any = weakref.finalize(self, workers.give_back, self._pool)

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        if self._is_finished:
            raise StopIteration
        if not self._stop.alive:
            raise RuntimeError(
                "this pass has failed, or was closed by close() or by another pass that took "
                "over a resumed epoch; iterate the loader again. To look at a batch, use peek()."
            )
        if os.getpid() != self._owner:
            raise RuntimeError(
                "this pass began before a fork, and its workers stayed with the parent process; "
                "iterate the loader again"
            )
        start = perf_counter()
        try:
            made = self._next_batch()
            if made is not None:
                batch = self._workers.handed_over(made)
                self._stats.batches += 1
                self._stats.samples += len(made.valid)
            self._stats.wait_seconds += perf_counter() - start
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):  # It would pass for the end of the epoch.
                raise RuntimeError(
                    "a dataset, transform or collator raised StopIteration"
                ) from error
            raise
        if made is None:
            self._finish()
            raise StopIteration
        # Python runs signal handlers only at calls and loops. With none from here on, Ctrl-C
        # cannot come between counting the batch and returning it.
        progress = self._bookmark.latest = self._progress
        progress.before, progress.cursor = progress.cursor, self._reached
        progress.at_end = not self._pending and self._failure is None
        return batch

    def _next_batch(self) -> Made | None:
        self._bookmark.catch_up()
        if self._begin is not None:
            (self._steps, self._progress), self._begin = self._begin(), None
            self._reached = self._progress.cursor
            self._stop.detach()
            self._stop = weakref.finalize(self, _abandon, self._workers, self._pool, self._steps)
        self._submit()
        while self._pending:
            made: Made = self._pool.result(self._workers.timeout)
            if self._pending[0].epoch != self._reached.epoch:
                self._skipped.clear()
            self._reached = self._pending.popleft()
            self._count(made)
            self._submit()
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
                self._stats.stage_seconds["read"] += perf_counter() - start
            except Exception as error:
                self._steps = None
                self._failure = None if isinstance(error, StopIteration) else error
            else:
                self._pool.submit(task)
                self._pending.append(after)

    def _count(self, made: Made) -> None:
        for stage, seconds in made.seconds.items():
            self._stats.stage_seconds[stage] += seconds
        self._ended_streams = self._ended_streams + 1 if made.stream_ended else 0
        if made.stream_ended and self._ended_streams >= self._workers.count:
            self._steps = None
        for reason in made.skipped:
            self._skipped.add(reason)
            if len(self._skipped) > self._max_skipped:
                raise RecordError(
                    f"more than {self._max_skipped} samples failed in this epoch, the last "
                    f"being {reason.rstrip('.')}. Mend the data, or raise max_skipped."
                )
            self._stats.skipped += 1
            _log.warning("skipped %s", reason)

    def _finish(self) -> None:
        self._is_finished = True
        self._bookmark.finish(self._progress)
        self._stop.detach()
        self._workers.give_back(self._pool)

    def close(self) -> None:
        self._stop()


def _abandon(workers: Workers, pool: Pool, steps: Steps) -> None:
    pool.close()
    steps.close()
    workers.close()
