"""DataLoader: a dataset as batches, the same whatever the workers."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import numbers
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from loader._common import (
    as_batch,
    fingerprint_of,
    flag,
    get_worker_info,
    globals_restored,
    one_of,
    optional_seed,
    whole_number,
)
from loader._compat import Sampling, make_plan
from loader._engine import STAGES, Batcher, Pass, Staffing, Start, Stats, TorchOutput, Workers
from loader._order import (
    Bookmark,
    Cursor,
    OrderSchedule,
    ParallelStreamSchedule,
    SamplerSchedule,
    State,
    Steps,
    StreamSchedule,
    given_world,
    group_world,
    parse_state,
    within_timeout,
)
from loader._pipeline import as_callable
from loader._trainers import SKIPPERS_NAMES, BatchSamplerView, as_skip_first_batches_sees, callers
from loader.collator import Collator

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader", "get_worker_info"]

# Built into the schedule and the workers, which would not see a new value.
_SETTINGS = frozenset({
    "dataset", "sampler", "batch_sampler", "transform", "collator", "collate_fn", "batch_size",
    "shuffle", "drop_last", "num_workers", "worker_type", "world_size", "rank", "device",
})  # fmt: skip


class _OtherLoadersKeywords(TypedDict, total=False):
    generator: Any
    multiprocessing_context: Any
    worker_init_fn: Callable[[int], None] | None
    persistent_workers: bool
    prefetch_factor: int | None
    parallel_stream: bool
    preload: bool


class DataLoader:
    """Gives an epoch of batches on each pass. A batch depends only on (seed, epoch, position).

    `dataset` is anything with `len` and `[]`, or any iterable. Choose the samples with `sampler`,
    or with `batch_size`, `shuffle` and `drop_last`. `transform` is any callable on a sample, and
    `collator` any callable on a list of them. Batches belong to the caller.

    `worker_type` is "thread", "process", or "auto": threads when every stage is built in. Each
    worker runs at most `prefetch` batches ahead, and `timeout` bounds the seconds to wait for one.

    `world_size` and `rank` default to the job's. All ranks take the same number of steps, so the
    last may repeat a sample. With `validity_mask`, each step is `(batch, valid)`, where `valid` is
    false for such a repeat.

    `on_error="skip"` drops samples that fail, up to `max_skipped` an epoch, and logs each.
    `output="torch"` gives tensors without a copy; `pin_memory` implies it, and so does `device`,
    to which the workers copy each batch ahead of the training step.

    PyTorch's `generator`, `worker_init_fn`, `multiprocessing_context`, `persistent_workers` and
    `prefetch_factor`, and MegEngine's `parallel_stream` and `preload`, are accepted too.
    """

    def __init__(
        self,
        dataset: Any,
        sampler: Any = None,
        transform: Any = None,
        collator: Any = None,
        num_workers: int = 0,
        timeout: float = 0,
        *,
        batch_size: int | None = None,
        shuffle: bool | None = None,
        drop_last: bool = False,
        batch_sampler: Any = None,
        collate_fn: Any = None,
        seed: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        worker_type: str = "auto",
        prefetch: int = 2,
        on_error: str = "raise",
        max_skipped: int = 100,
        validity_mask: bool = False,
        output: str = "numpy",
        pin_memory: bool = False,
        device: Any = None,
        **others: Unpack[_OtherLoadersKeywords],
    ) -> None:
        for name in others.keys() - _OtherLoadersKeywords.__optional_keys__:
            raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}")
        if isinstance(sampler, numbers.Integral) and batch_size is None:
            # PyTorch's order of arguments: DataLoader(dataset, batch_size, shuffle).
            batch_size, sampler = int(sampler), None
            if isinstance(transform, bool):
                shuffle, transform = transform, None
        if batch_sampler is not None and batch_size == 1:
            batch_size = None  # PyTorch's default, which callers pass along.
        if batch_sampler is not None and (sampler is not None or batch_size or drop_last):
            raise ValueError("batch_sampler goes without sampler, batch_size and drop_last")
        if collator is not None and collate_fn is not None:
            raise ValueError("give collator or collate_fn, not both")
        if timeout < 0:
            raise ValueError(f"timeout must not be negative, not {timeout!r}")
        if transform is not None:
            as_callable(transform)
        self.dataset = dataset
        self.transform = transform
        self.collator = self.collate_fn = collator or collate_fn or Collator()
        self.num_workers = whole_number("num_workers", num_workers)
        self.drop_last = drop_last or any(
            getattr(chooser, "drop_last", False) for chooser in (sampler, batch_sampler)
        )
        seed = optional_seed(seed, others.get("generator"))
        self._sampling = Sampling(
            sampler if batch_sampler is None else batch_sampler,
            batch_size,
            shuffle,
            drop_last,
            given_world(world_size, rank),
            self.num_workers if others.get("parallel_stream") else 0,
            seed is not None,
            flag("validity_mask", validity_mask),
        )
        user_setup = others.get("worker_init_fn")
        self._staffing = Staffing(
            self.num_workers,
            one_of("worker_type", worker_type, "auto", "thread", "process"),
            whole_number("prefetch", others.get("prefetch_factor") or prefetch, 1),
            timeout or None,
            others.get("multiprocessing_context"),
            user_setup,
            # A setup is written to run on a fresh copy of the dataset, each epoch.
            others.get("persistent_workers", user_setup is None),
        )
        self._skips = one_of("on_error", on_error, "raise", "skip") == "skip"
        self._max_skipped = whole_number("max_skipped", max_skipped)
        is_torch = one_of("output", output, "numpy", "torch") == "torch"
        is_torch = is_torch or pin_memory or device is not None
        self._output = TorchOutput(pin_memory, device) if is_torch else None
        self._bookmark = Bookmark()
        self._stats = Stats()
        self._assemble()
        self._seed = (self._plan.seed or 0) if seed is None else seed
        self._order_seed = self._seed if self._plan.seed is None else self._plan.seed

    def _assemble(self) -> None:
        """Make the parts that belong to one process and one world."""
        plan = make_plan(self.dataset, self._sampling)
        world, reads_source = plan.schedule.world, not isinstance(plan.schedule, StreamSchedule)
        batcher = Batcher(
            plan.source, self.transform, self.collator, world, self._skips, reads_source
        )
        worker_type = self._staffing.worker_type_for(
            batcher, isinstance(plan.schedule, ParallelStreamSchedule)
        )
        batcher.runs_in = worker_type if self.num_workers else "caller"
        self._workers = Workers(batcher, self._staffing, self._output, self._sampling.marks_padding)
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()
        self._plan, self._bookmark.watch = plan, plan.schedule.watch
        self.sampler: Any
        self.batch_size: int | None
        self.world_size: int
        self.rank: int
        self.worker_type: str
        vars(self).update(
            sampler=plan.sampler,
            batch_size=plan.batch_size,
            worker_type=worker_type,
            world_size=world.size,
            rank=world.rank,
        )

    def _catch_up(self) -> None:
        """Follow a `set_epoch` on the sampler, and a process group that began since."""
        self._bookmark.catch_up()
        if self._plan.predates_job and group_world():
            self._assemble()
            self._bookmark.watch.requested()

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return {k: v for k, v in vars(self).items() if k not in ("_plan", "_workers", "_passes")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._assemble()
        self._bookmark.watch.requested()

    def __setattr__(self, name: str, value: Any) -> None:
        is_fixed = name in _SETTINGS and "_plan" in vars(self)
        # A subclass may keep settings of its own under these names.
        if is_fixed and type(self) is DataLoader:
            raise AttributeError(f"{name} cannot be changed; make a new DataLoader")
        super().__setattr__(name, value)

    if not TYPE_CHECKING:  # A type checker would take any attribute for valid.

        def __getattribute__(self, name: str) -> Any:
            if name in SKIPPERS_NAMES and callers.is_skip_first_batches(
                inspect.currentframe().f_back
            ):
                return as_skip_first_batches_sees(self, name)
            return super().__getattribute__(name)

        def __getattr__(self, name: str) -> Any:
            if name == "batch_sampler":  # No property, since a subclass may set its own.
                return BatchSamplerView(self)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __len__(self) -> int:
        """The batches that this rank takes in a whole epoch."""
        self._catch_up()
        return self._plan.schedule.length()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Continue from a loaded state; otherwise start an epoch, after any that was left early.

        The epoch is chosen at the first `next`, so an iterator that is never used takes none.
        """
        return self._new_pass(self._begin, self._bookmark, self._stats)

    def _new_pass(self, begin: Callable[[], Start], bookmark: Bookmark, stats: Stats) -> Pass:
        self._catch_up()
        self._plan.check_unchanged()
        if bookmark.is_resuming:  # Only one pass can go on from there.
            for other in list(self._passes):
                other.close()
        new_pass = Pass(begin, self._workers, bookmark, stats, self._max_skipped)
        self._passes.add(new_pass)
        return new_pass

    def _begin(self, cursor: Cursor | None = None) -> Start:
        self._catch_up()
        is_read_ahead = callers.lightning_reads_ahead()
        if is_read_ahead and (epoch := callers.lightning_epoch()) is not None:
            self._follow_trainer(epoch)  # It would tell us a batch too late.
        vars(self).pop("_fingerprint", None)  # A dataset may change between epochs.
        if self._bookmark.was_left_early and self.world_size > 1:
            warnings.warn(
                "the last pass was left early, so this one is the next epoch. Unless every rank "
                "did the same, they now lose and repeat samples. To look at a batch, call "
                "loader.peek(); to choose the epoch, call loader.set_epoch() before each pass.",
                stacklevel=4,
            )
        cursor = cursor or self._bookmark.start()
        return Start(self._steps(cursor), self._bookmark.claim(cursor, is_read_ahead))

    def _steps(self, cursor: Cursor) -> Steps:
        schedule, timeout = self._plan.schedule, self._staffing.timeout
        steps = schedule.steps(cursor, self._seed, self._order_seed)
        may_stall = isinstance(schedule, StreamSchedule) and self.num_workers
        return within_timeout(steps, timeout) if timeout and may_stall else steps

    def peek(self) -> Any:
        """The batch that a new pass would give first. The loader stays where it is."""
        if self._plan.schedule.is_used_up_by_a_pass:
            raise TypeError(
                "an iterator cannot be read twice; give an object whose __iter__ starts again"
            )
        self._catch_up()
        scratch, cursor = Bookmark(), self._bookmark.start()
        batches = self._new_pass(
            lambda: Start(self._steps(cursor), scratch.claim(cursor)), scratch, Stats()
        )
        with globals_restored(), contextlib.closing(batches):
            for batch in batches:
                return batch
        raise ValueError("the loader has no batch to give")

    def _coming_indices(self) -> Iterator[list[Any]]:
        self._catch_up()
        if not isinstance(self._plan.schedule, OrderSchedule | SamplerSchedule):
            raise TypeError("a stream of your own has no indices")
        return (as_batch(task.indices) for task, _ in self._steps(self._bookmark.start()))

    def _pass_without_first(self, count: int) -> Iterator[Any]:
        """The coming epoch from its batch `count` on, whatever state was loaded."""
        self._catch_up()
        epoch = self._bookmark.start().epoch
        # A step whose samples were all skipped gave no batch, so such steps must be taken again.
        cursor = None if self._skips else self._plan.schedule.after(epoch, count)
        begin = functools.partial(self._begin, cursor or Cursor(epoch))
        batches = self._new_pass(begin, self._bookmark, self._stats)
        return batches if cursor else itertools.islice(batches, count, None)

    @property
    def epoch(self) -> int:
        """The epoch in progress, or the next one once an epoch's last batch is delivered."""
        self._catch_up()
        progress = self._bookmark.upcoming
        return int(progress.cursor.epoch + progress.at_end)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A state just loaded in that epoch keeps its place."""
        self._bookmark.set_epoch(whole_number("epoch", epoch))

    def _follow_trainer(self, epoch: int) -> None:
        if not self._bookmark.keeps_count and callers.lightning_drops_an_epochs_rest():
            warnings.warn(
                "this checkpoint seems to have been saved within an epoch that Lightning counts "
                "as done, so the rest of that epoch is left out. Give the Trainer max_steps, or "
                "resume from a checkpoint of ModelCheckpoint(every_n_train_steps=...).",
                stacklevel=2,
            )
        callers.mark_lightnings_epoch_begun()
        self._bookmark.follow_trainer(whole_number("epoch", epoch))

    @functools.cached_property
    def _fingerprint(self) -> str:
        """Kept, since it may hash whole arrays and a state may be saved at every step."""
        return fingerprint_of(self.dataset)

    def state_dict(self) -> dict[str, Any]:
        """The point after the last delivered batch, as a small dict that JSON can hold.

        With built-in samplers and streams it is the same on every rank, and loads at once at any
        worker count, batch size and world size. A user's own are replayed up to that point.
        """
        self._catch_up()
        names = self._fingerprint, self._plan.schedule.describe()
        return State(*names, self._seed, self._order_seed, *self._bookmark.place()).to_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved point, with the saved seed."""
        self._catch_up()
        state, order = parse_state(state_dict), self._plan.schedule.describe()
        vars(self).pop("_fingerprint", None)
        if state.dataset != self._fingerprint:
            raise ValueError(
                "this state was saved from another dataset, or the dataset has changed since. "
                "Open the same data, or start afresh, with set_epoch to keep the epoch."
            )
        if state.order != order:
            raise ValueError(
                f"this state was saved with {state.order}, but the loader has {order}. "
                "Sample in the same way, or start afresh."
            )
        if state.seed != self._seed:
            self._workers.close()  # Kept processes were set up with the old one.
        self._seed, self._order_seed = state.seed, state.order_seed
        self._bookmark.load(state.cursor, state.at_end, callers.lightning_takes_whole_epochs())

    def stats(self) -> dict[str, Any]:
        """Totals since the loader was made, to show what is slow.

        "stage_seconds" is the time that the workers together spent on "read", "decode",
        "transform" and "collate". "wait_seconds" is how long the caller waited for batches.
        """
        return {
            "batches": self._stats.batches,
            "samples": self._stats.samples,
            "skipped": self._stats.skipped,
            "stage_seconds": dict(zip(STAGES, self._stats.seconds, strict=True)),
            "wait_seconds": self._stats.waited,
        }

    def close(self) -> None:
        """Stop the workers and free their memory. The loader can still be iterated again."""
        for open_pass in list(self._passes):
            open_pass.close()
        self._workers.close()

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
