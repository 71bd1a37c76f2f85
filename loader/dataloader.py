"""DataLoader: a dataset as batches, the same whatever the workers."""

from __future__ import annotations

import functools
import numbers
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from loader._arguments import flag, one_of, optional_seed, whole_number
from loader._batcher import STAGES, Batcher
from loader._fingerprint import fingerprint_of
from loader._output import TorchOutput
from loader._pass import Pass, Progress, Rules, Stats
from loader._plan import Sampling, make_plan
from loader._ranks import given_world
from loader._schedule import Cursor, ParallelStreamSchedule, StreamSchedule
from loader._state import State, parse_state
from loader._worker_info import get_worker_info
from loader._workers import Workers
from loader.collator import Collator
from loader.transform._base import as_callable

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader", "get_worker_info"]

# Built into the schedule and the workers, which would not see a new value.
_SETTINGS = frozenset({
    "dataset", "sampler", "batch_sampler", "transform", "collator", "collate_fn", "batch_size",
    "shuffle", "drop_last", "num_workers", "worker_type", "world_size", "rank",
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
    `output="torch"` gives tensors without a copy; `pin_memory` implies it.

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
        **others: Unpack[_OtherLoadersKeywords],
    ) -> None:
        for name in others.keys() - _OtherLoadersKeywords.__optional_keys__:
            raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}")
        if isinstance(sampler, numbers.Integral) and batch_size is None:
            # PyTorch's order of arguments: DataLoader(dataset, batch_size, shuffle).
            batch_size, sampler = int(sampler), None
            if isinstance(transform, bool):
                shuffle, transform = transform, None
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
        self.collator = collator or collate_fn or Collator()
        self.num_workers = whole_number("num_workers", num_workers)

        sampling = Sampling(
            sampler if batch_sampler is None else batch_sampler,
            batch_size,
            shuffle,
            drop_last,
            given_world(world_size, rank),
            self.num_workers if others.get("parallel_stream") else 0,
            seed is not None,
            flag("validity_mask", validity_mask),
        )
        self._plan = plan = make_plan(dataset, sampling)
        self.sampler, self.batch_size, self._schedule = plan.sampler, plan.batch_size, plan.schedule
        self.world_size, self.rank = plan.schedule.world
        seed = optional_seed(seed, others.get("generator"))
        self._seed = (plan.seed or 0) if seed is None else seed
        self._order_seed = self._seed if plan.seed is None else plan.seed

        skips = one_of("on_error", on_error, "raise", "skip") == "skip"
        reads_source = not isinstance(plan.schedule, StreamSchedule)
        batcher = Batcher(
            plan.source, transform, self.collator, plan.schedule.world, skips, reads_source
        )
        self.worker_type = self._choose_worker_type(worker_type, batcher, others)
        batcher.runs_in = self.worker_type if self.num_workers else "caller"
        gives_tensors = one_of("output", output, "numpy", "torch") == "torch" or pin_memory
        self._workers = Workers(
            batcher,
            self.num_workers,
            whole_number("prefetch", others.get("prefetch_factor") or prefetch, 1),
            TorchOutput(pin_memory) if gives_tensors else None,
            context=others.get("multiprocessing_context"),
            user_setup=others.get("worker_init_fn"),
            persistent=others.get("persistent_workers", True),
        )
        cap = whole_number("max_skipped", max_skipped)
        self._rules = Rules(timeout or None, cap, validity_mask)
        self._progress = Progress()
        self._stats = Stats()
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()
        self._loaded: Cursor | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        is_fixed = name in _SETTINGS and "_loaded" in vars(self)
        # A subclass may keep settings of its own under these names.
        if is_fixed and type(self) is DataLoader:
            raise AttributeError(f"{name} cannot be changed; make a new DataLoader")
        super().__setattr__(name, value)

    def _choose_worker_type(self, wanted: str, batcher: Batcher, others: Mapping[str, Any]) -> str:
        one_of("worker_type", wanted, "auto", "thread", "process")
        if isinstance(self._schedule, ParallelStreamSchedule):
            one_of("with parallel_stream, worker_type", wanted, "auto", "process")
            return "process"
        if wanted != "auto":
            return wanted
        is_for_processes = others.get("multiprocessing_context") or others.get("worker_init_fn")
        return "thread" if batcher.is_all_ours and not is_for_processes else "process"

    def __len__(self) -> int:
        """The batches that this rank takes in a whole epoch."""
        return self._schedule.length()

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """Continue from a loaded state; otherwise start an epoch, after any that was left early."""
        self._follow_set_epoch()
        self._plan.check_unchanged()
        vars(self).pop("_fingerprint", None)  # A dataset may change between epochs.
        cursor = self._progress.cursor
        if cursor is self._loaded and cursor.taken and not self._progress.at_end:
            # No batch has come since the state was loaded, so this pass takes over from any other.
            for other in list(self._passes):
                if other.holds(self._progress):
                    other.close()
        elif self._progress.is_claimed or self._progress.at_end:
            cursor = Cursor(cursor.epoch + 1)
        progress = Progress(cursor, is_claimed=True)
        steps = self._schedule.steps(cursor, self._seed, self._order_seed)
        new_pass = Pass(steps, self._workers, self._seed, progress, self._stats, self._rules)
        self._progress = progress
        self._passes.add(new_pass)
        return new_pass

    @property
    def epoch(self) -> int:
        """The epoch in progress, or the next one once an epoch's last batch is delivered."""
        self._follow_set_epoch()
        return self._progress.cursor.epoch + self._progress.at_end

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A state just loaded in that epoch keeps its place."""
        self._schedule.watch.requested()  # This call outdates any made on the sampler.
        cursor = self._progress.cursor
        is_unused = cursor is self._loaded or not self._progress.is_claimed
        keeps_place = cursor.epoch == whole_number("epoch", epoch) and is_unused
        self._progress = Progress(cursor if keeps_place else Cursor(int(epoch)))

    def _follow_set_epoch(self) -> None:
        if (epoch := self._schedule.watch.requested()) is not None:
            self.set_epoch(epoch)

    @functools.cached_property
    def _fingerprint(self) -> str:
        """Kept, since it may hash whole arrays and a state may be saved at every step."""
        return fingerprint_of(self.dataset)

    def state_dict(self) -> dict[str, Any]:
        """The point after the last delivered batch, as a small dict that JSON can hold.

        With built-in samplers and streams it is the same on every rank, and loads at once at any
        worker count, batch size and world size. A user's own are replayed up to that point.
        """
        self._follow_set_epoch()
        names = self._fingerprint, self._schedule.describe()
        place = self._progress.cursor, self._progress.at_end
        return State(*names, self._seed, self._order_seed, *place).to_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved point, with the saved seed."""
        state = parse_state(state_dict)
        vars(self).pop("_fingerprint", None)
        if state.dataset != self._fingerprint:
            raise ValueError(
                "this state was saved from another dataset, or the dataset has changed since. "
                "Open the same data, or start afresh, with set_epoch to keep the epoch."
            )
        if state.order != self._schedule.describe():
            raise ValueError(
                f"this state was saved with {state.order}, but the loader has "
                f"{self._schedule.describe()}. Sample in the same way, or start afresh."
            )
        self._schedule.watch.requested()
        if state.seed != self._seed:
            self._workers.close()  # Kept processes were told the old one.
        self._seed, self._order_seed = state.seed, state.order_seed
        self._progress = Progress(state.cursor, state.at_end)
        self._loaded = state.cursor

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
