"""DataLoader: a dataset as batches, the same whatever the workers."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from loader._common import Batch, Key, Source, Stage, get_worker_info
from loader._compat import OtherLoadersKeywords, Settings
from loader._engine import SKIPPERS_NAMES, BatchSamplerView, Engine, as_skip_first_batches_sees
from loader._trainers import is_skip_first_batches

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["DataLoader", "get_worker_info"]

# What a loader shows of its engine. A subclass may keep values of its own under these names.
_SETTINGS: dict[str, Callable[[Engine], object]] = {
    "dataset": lambda engine: engine.settings.dataset,
    "sampler": lambda engine: engine.arranged.sampler,
    "batch_sampler": BatchSamplerView,
    "batch_size": lambda engine: engine.arranged.batch_size,
    "drop_last": lambda engine: engine.arranged.drop_last,
    "transform": lambda engine: engine.settings.transform,
    "collator": lambda engine: engine.settings.collator,
    "collate_fn": lambda engine: engine.settings.collator,
    "num_workers": lambda engine: engine.settings.num_workers,
    "worker_type": lambda engine: engine.workers.batcher.worker_type,
    "world_size": lambda engine: engine.schedule.world.size,
    "rank": lambda engine: engine.schedule.world.rank,
}
_FIXED = frozenset({*_SETTINGS, "shuffle", "batch_transform"})


class DataLoader:
    """Gives an epoch of batches on each pass. A batch depends only on (seed, epoch, position).

    `dataset` is anything with `len` and `[]`, or any iterable. Choose the samples with `sampler`,
    or with `batch_size`, `shuffle` and `drop_last`. `transform` is any callable on a sample,
    `collator` any callable on a list of them, and `batch_transform` any callable on what the
    collator gives. All three run in the workers. Batches belong to the caller.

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
        dataset: Source,
        sampler: Iterable[Key] | type | int | None = None,
        transform: Stage | None = None,
        collator: Stage | None = None,
        num_workers: int = 0,
        timeout: float = 0,
        *,
        batch_size: int | None = None,
        shuffle: bool | None = None,
        drop_last: bool = False,
        batch_sampler: Iterable[Key] | None = None,
        collate_fn: Stage | None = None,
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
        device: object = None,
        batch_transform: Stage | None = None,
        **others: Unpack[OtherLoadersKeywords],
    ) -> None:
        self._engine = Engine(Settings(locals(), others))

    def __getattribute__(self, name: str) -> Any:
        if name in SKIPPERS_NAMES and is_skip_first_batches(inspect.currentframe()):
            return as_skip_first_batches_sees(self._engine, name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name not in _SETTINGS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return _SETTINGS[name](self._engine)

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and type(self) is DataLoader:
            raise AttributeError(f"{name} cannot be changed; make a new DataLoader")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        """The batches that this rank takes in a whole epoch."""
        return len(self._engine)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        """Continue from a loaded state; otherwise start an epoch, after any that was left early.

        The epoch is chosen at the first `next`, so an iterator that is never used takes none.
        """
        return self._engine.new_pass()

    def peek(self) -> Batch:
        """The batch that a new pass would give first. The loader stays where it is."""
        return self._engine.peek()

    @property
    def epoch(self) -> int:
        """The epoch in progress, or the next one once an epoch's last batch is delivered."""
        return self._engine.epoch()

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A state just loaded in that epoch keeps its place."""
        self._engine.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The point after the last delivered batch, as a small dict that JSON can hold.

        With built-in samplers and streams it is the same on every rank, and loads at once at any
        worker count, batch size and world size. A user's own are replayed up to that point.
        """
        return self._engine.save()

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next pass go on from a saved point, with the saved seed."""
        self._engine.load(state_dict)

    def stats(self) -> dict[str, Any]:
        """Totals since the loader was made, to show what is slow.

        "stage_seconds" is the time that the workers together spent on "read", "decode",
        "transform" and "collate". "wait_seconds" is how long the caller waited for batches.
        """
        return dataclasses.asdict(self._engine.stats)

    def close(self) -> None:
        """Stop the workers and free their memory. The loader can still be iterated again."""
        self._engine.close()

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
