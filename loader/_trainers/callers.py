"""What a trainer is doing with a loader or a stream, where it does not say.

Each of these decides whether samples are lost, and no trainer has a hook for it. So they are read
from the call stack, once a pass. The trainers' tests hold them to the real frameworks.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

_ACCELERATE = "accelerate.data_loader"


class Dealer(NamedTuple):
    """Accelerate, as it deals the whole of a stream out among the ranks."""

    reads_on_every_rank: bool  # Otherwise rank 0 alone reads.
    portion: int  # How many samples it takes from one worker at a time.
    portions_skipped: int


def _frames(module_suffix: str) -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").endswith(module_suffix):
            yield frame


def accelerates_dealer() -> Dealer | None:
    for frame in _frames(_ACCELERATE):
        caller: Any = frame.f_locals.get("self")
        if type(caller).__name__ == "IterableDatasetShard":
            ranks = 1 if caller.split_batches else caller.num_processes
            return Dealer(True, caller.batch_size * ranks, 0)
        if type(caller).__name__ == "DataLoaderDispatcher":
            ranks = 1 if caller.split_batches else caller.state.num_processes
            return Dealer(False, caller.batch_size or 1, caller.skip_batches * ranks)
    return None


def is_skip_first_batches(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__") == _ACCELERATE and any(
        frame.f_code.co_name == "skip_first_batches" for frame in _frames(_ACCELERATE)
    )


def _fit_loop() -> Any:
    return next((frame.f_locals.get("self") for frame in _frames(".loops.fit_loop")), None)


def lightning_epoch() -> int | None:
    """The epoch that Lightning's `fit` is about to name, if it is the caller."""
    loop = _fit_loop()
    return None if loop is None else int(loop.epoch_progress.current.processed)


def lightning_takes_whole_epochs() -> bool:
    """Then our count of epochs is the right one after a resume.

    Lightning's own runs ahead under `max_steps`: it resumes a half-done epoch under the next
    number, and a finished one as an epoch of one batch.
    """
    limit = (loop := _fit_loop()) and loop.trainer.limit_train_batches
    return isinstance(limit, float) and limit == 1


def lightning_drops_an_epochs_rest() -> bool:
    """It does where `max_time` or the like cut one short, and it resumes without `max_steps`."""
    loop = _fit_loop()
    if not (lightning_takes_whole_epochs() and loop.trainer.ckpt_path and loop.trainer.training):
        return False
    steps = loop.trainer.num_training_batches
    return bool(0 < steps < math.inf and (loop.total_batch_idx + 1) % steps)


def mark_lightnings_epoch_begun() -> None:
    """Resumed after an epoch's last batch, Lightning begins the next one without counting it.

    It would take each later checkpoint for an epoch's end, and not load the loader's state.
    """
    loop = _fit_loop()
    if loop and loop.restarted_mid_epoch:
        epochs = loop.epoch_progress
        if epochs.current.started == epochs.current.processed:
            epochs.increment_ready()
            epochs.increment_started()


def lightning_reads_ahead() -> bool:
    """Where a loader has no length, Lightning takes each batch a step before it trains on it."""
    return any(frame.f_code.co_name == "__iter__" for frame in _frames(".loops.fetchers"))
