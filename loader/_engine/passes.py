"""One pass over an epoch: keeps the workers busy, and hands over their batches in order."""

from __future__ import annotations

import logging
import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Generic, TypeVar

from loader._common import Batch
from loader._engine.batcher import Made
from loader._engine.stages import STAGES
from loader._engine.workers import Given, Workers
from loader._order import Bookmark, Progress, Task, Tasks
from recordio import RecordError
from recordio._workers import Pool

Result = TypeVar("Result")
Begin = Callable[[], tuple[Tasks, Progress]]

_log = logging.getLogger("loader")


@dataclass
class Stats:
    batches: int = 0
    samples: int = 0
    skipped: int = 0
    stage_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    wait_seconds: float = 0.0


class Lookahead(Generic[Given, Result]):
    """Keeps a pool at work on up to `depth` coming tasks, and gives their results in order."""

    def __init__(self, tasks: Iterator[Given], pool: Pool, depth: int) -> None:
        self.tasks: Iterator[Given] | None = tasks  # None once they have ended.
        self.pending: deque[Given] = deque()
        self.failure: Exception | None = None  # That of `tasks`, kept until its turn.
        self._pool, self._depth = pool, depth

    def fill(self) -> None:
        while self.tasks is not None and len(self.pending) < self._depth:
            try:
                task = next(self.tasks)
            except Exception as error:
                self.tasks = None
                self.failure = None if isinstance(error, StopIteration) else error
            else:
                self._pool.submit(task)
                self.pending.append(task)

    def move_to(self, pool: Pool) -> None:
        """Start the tasks in hand again, on other workers."""
        self._pool = pool
        for task in self.pending:
            pool.submit(task)

    def take(self, timeout: float | None = None) -> tuple[Given, Result] | None:
        """The next task with its result, or None after the last. One that failed raises."""
        self.fill()
        if self.pending:
            return self.pending.popleft(), self._pool.result(timeout)
        if self.failure is not None:
            raise self.failure
        return None


class Pass:
    """It takes its epoch from `begin` at the first `next`, so an unused one costs none.

    Dropping it, as a `break` does, stops its workers.
    """

    def __init__(self, begin: Begin, workers: Workers, bookmark: Bookmark, stats: Stats) -> None:
        self._begin: Begin | None = begin
        self._workers, self._settings = workers, workers.settings
        self._bookmark = bookmark
        self._stats = stats
        self._skipped: set[str] = set()  # In this epoch. A sample that comes again counts once.
        self._ended_streams = 0
        self._is_finished = False
        self._owner = os.getpid()
        self._pool = workers.borrow()
        self._stop: weakref.finalize[..., Pass] = weakref.finalize(
            self, workers.give_back, self._pool
        )

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Batch:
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
                if self._workers.output:
                    self._workers.output.hand_over(made.batch)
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
            self._is_finished = True
            self._bookmark.finish(self._progress)
            self._stop.detach()
            self._workers.give_back(self._pool)
            raise StopIteration
        # Python runs signal handlers only at calls and loops. With none from here on, Ctrl-C
        # cannot come between counting the batch and returning it.
        progress = self._bookmark.latest = self._progress
        progress.before, progress.cursor = progress.cursor, self._reached
        progress.at_end = not self._ahead.pending and self._ahead.failure is None
        return made.batch

    def _next_batch(self) -> Made | None:
        self._bookmark.catch_up()
        if self._begin is not None:
            (tasks, self._progress), self._begin = self._begin(), None
            self._reached = self._progress.cursor
            self._ahead: Lookahead[Task, Made] = Lookahead(
                _timed(tasks, self._stats), self._pool, self._workers.depth
            )
            self._stop.detach()
            self._stop = weakref.finalize(self, _close, self._pool, tasks, self._workers)
        while step := self._ahead.take(self._settings.timeout):
            task, made = step
            if task.epoch != self._reached.epoch:
                self._skipped.clear()
            self._reached = task.after
            self._count(made)
            self._ahead.fill()
            if len(made.valid):
                return made
        return None

    def _count(self, made: Made) -> None:
        for stage, seconds in made.seconds.items():
            self._stats.stage_seconds[stage] += seconds
        self._ended_streams = self._ended_streams + 1 if made.stream_ended else 0
        if made.stream_ended and self._ended_streams >= self._settings.num_workers:
            self._ahead.tasks = None
        most = self._settings.max_skipped
        for reason in made.skipped:
            self._skipped.add(reason)
            if len(self._skipped) > most:
                raise RecordError(
                    f"more than {most} samples failed in this epoch, the last "
                    f"being {reason.rstrip('.')}. Mend the data, or raise max_skipped."
                )
            self._stats.skipped += 1
            _log.warning("skipped %s", reason)

    def close(self) -> None:
        self._stop()


def _timed(tasks: Tasks, stats: Stats) -> Tasks:
    """A user's stream is read as its tasks are made."""
    start = perf_counter()
    for task in tasks:
        stats.stage_seconds["read"] += perf_counter() - start
        yield task
        start = perf_counter()


def _close(*parts: Pool | Tasks | Workers) -> None:
    for part in parts:
        part.close()
