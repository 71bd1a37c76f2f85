"""Joins a loader's order, stages and workers, and keeps its place from pass to pass."""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from loader._common import Batch, Key, as_batch, fingerprint_of, globals_restored, whole_number
from loader._compat import Arrangement, Settings
from loader._engine.batcher import Batcher
from loader._engine.passes import Begin, Pass, Stats
from loader._engine.workers import Workers, threads
from loader._order import (
    Bookmark,
    Cursor,
    ParallelStreamSchedule,
    Progress,
    Schedule,
    State,
    StreamSchedule,
    Tasks,
    group_world,
    parse_state,
)
from loader._trainers import calling_fit, is_read_ahead


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stats = Stats()
        self._bookmark = Bookmark()
        self._joined_group = False
        self._assemble()
        own_seed = self.arranged.seed
        self._seed = (own_seed or 0) if settings.seed is None else settings.seed
        self._order_seed = self._seed if own_seed is None else own_seed

    def _assemble(self) -> None:
        """Make the parts that belong to one process and one world."""
        self.arranged = Arrangement(self.settings)
        self.schedule = self.arranged.schedule
        batcher = Batcher(self.settings, self.arranged.source, self.schedule)
        self.workers = Workers(self.settings, batcher)
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()
        self._bookmark.watch = self.schedule.watch
        self._bookmark.runs_on |= not self.schedule.has_epochs

    def _catch_up(self) -> None:
        """Follow a `set_epoch` on the sampler, and a process group that began or ended since."""
        self._bookmark.catch_up()
        group = group_world()
        if (self.arranged.predates_job and group) or (self._joined_group and not group):
            self._joined_group = group is not None
            self._assemble()
            self._bookmark.watch.requested()

    def __getstate__(self) -> dict[str, object]:
        self._catch_up()
        assembled = "arranged", "schedule", "workers", "_passes"
        return {name: part for name, part in vars(self).items() if name not in assembled}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._assemble()
        self._bookmark.watch.requested()

    def __len__(self) -> int:
        self._catch_up()
        return self.schedule.length()

    def new_pass(self) -> Iterator[Batch]:
        return self._pass(self._begin, self._bookmark, self.stats)

    def pass_without_first(self, count: int) -> Iterator[Batch]:
        """The coming epoch from its batch `count` on, whatever state was loaded."""
        self._catch_up()
        epoch = self._bookmark.start().epoch
        # A step whose samples were all skipped gave no batch, so such steps must be taken again.
        cursor = None if self.settings.skips else self.schedule.after(epoch, count)
        begin = functools.partial(self._begin, cursor or Cursor(epoch))
        batches = self._pass(begin, self._bookmark, self.stats)
        return batches if cursor else itertools.islice(batches, count, None)

    def peek(self) -> Batch:
        self._catch_up()
        schedule = self.schedule.stand_in(self.settings.dataset)
        scratch, cursor = Bookmark(), self._bookmark.start()
        start = self._tasks(cursor, schedule), scratch.claim(cursor)
        batches = self._pass(lambda: start, scratch, Stats())
        with globals_restored(), contextlib.closing(batches):
            for batch in batches:
                return batch
        raise ValueError("the loader has no batch to give")

    def coming_indices(self) -> Iterator[list[Key]]:
        self._catch_up()
        if isinstance(self.schedule, StreamSchedule | ParallelStreamSchedule):
            raise TypeError("a stream of your own has no indices")
        return (
            as_batch(task.indices) for task in self._tasks(self._bookmark.start(), self.schedule)
        )

    def _pass(self, begin: Begin, bookmark: Bookmark, stats: Stats) -> Pass:
        self._catch_up()
        self.arranged.check_unchanged()
        if bookmark.is_resuming or bookmark.runs_on:  # Only one pass can go on from there.
            for other in list(self._passes):
                other.close()
        new_pass = Pass(begin, self.workers, bookmark, stats)
        self._passes.add(new_pass)
        return new_pass

    def _begin(self, cursor: Cursor | None = None) -> tuple[Tasks, Progress]:
        if reads_ahead := is_read_ahead():  # Lightning would tell the epoch a batch too late.
            self.follow_trainer(self._bookmark.start().epoch)
        vars(self).pop("_fingerprint", None)  # A dataset may change between epochs.
        if self._bookmark.was_left_early and self.schedule.world.size > 1:
            warnings.warn(
                "the last pass was left early, so this one is the next epoch. Unless every rank "
                "did the same, they now lose and repeat samples. To look at a batch, call "
                "loader.peek(); to choose the epoch, call loader.set_epoch() before each pass.",
                stacklevel=4,
            )
        cursor = cursor or self._bookmark.start()
        return self._tasks(cursor, self.schedule), self._bookmark.claim(cursor, reads_ahead)

    def _tasks(self, cursor: Cursor, schedule: Schedule) -> Tasks:
        tasks, timeout = schedule.tasks(cursor, self._seed, self._order_seed), self.settings.timeout
        may_stall = isinstance(schedule, StreamSchedule) and self.settings.num_workers
        return _within_timeout(tasks, timeout) if timeout and may_stall else tasks

    def epoch(self) -> int:
        self._catch_up()
        return int(self._bookmark.upcoming.cursor.epoch + self._bookmark.upcoming.at_end)

    def set_epoch(self, epoch: int) -> None:
        self._bookmark.set_epoch(whole_number("epoch", epoch))

    def run_on(self) -> None:
        """Keep the count of epochs from here on, for a trainer whose own count no longer fits."""
        self._bookmark.runs_on = True

    def place(self) -> tuple[Cursor, bool]:
        """The cursor after the last batch that was used, and whether it ends its epoch."""
        return self._bookmark.latest.used()

    def follow_trainer(self, epoch: int) -> None:
        self._bookmark.watch.requested()  # Lightning has told the sampler too.
        if (fit := calling_fit()) is None:
            self.set_epoch(epoch)
            return
        fit.correct_count()
        if self.schedule.has_epochs:
            fit.choose_pass(self._bookmark, self.schedule, self.settings.skips)
        elif self._bookmark.resumed_by != fit.key:
            # At an epoch's end Lightning gives no state, but an endless mix needs its own.
            self._bookmark.resumed_by = fit.key
            own = (it for it in fit.saved_states() if it.get("dataset") == self._fingerprint)
            if state := next(own, None):
                self.load(state)

    @functools.cached_property
    def _fingerprint(self) -> str:
        """Kept, since it may hash whole arrays and a state may be saved at every step."""
        return fingerprint_of(self.settings.dataset)

    def save(self) -> dict[str, Any]:
        self._catch_up()
        names = self._fingerprint, self.schedule.describe()
        return State(*names, self._seed, self._order_seed, *self.place()).to_dict()

    def load(self, saved: Mapping[str, object]) -> None:
        self._catch_up()
        state = parse_state(saved)
        vars(self).pop("_fingerprint", None)
        state.check(self._fingerprint, self.schedule.describe())
        if state.seed != self._seed:
            self.workers.close()  # Kept processes were set up with the old one.
        self._seed, self._order_seed = state.seed, state.order_seed
        self._bookmark.load(state.cursor, state.at_end, (fit := calling_fit()) and fit.key)

    def close(self) -> None:
        for open_pass in list(self._passes):
            open_pass.close()
        self.workers.close()


def _within_timeout(tasks: Tasks, timeout: float) -> Tasks:
    """Takes each task on a thread, since a stalled read can be left behind but not stopped."""
    with contextlib.closing(threads(lambda _: next(tasks, None), 1)) as reader:
        reader.submit(None)
        while task := reader.result(timeout):
            yield task
            reader.submit(None)
