"""Where Lightning's `fit` stands, as it calls on a training loader."""

from __future__ import annotations

import math
from typing import Any

from loader._trainers.stack import frames_in


class Fit:
    def __init__(self, loop: Any) -> None:
        self._loop = loop
        batches = loop.epoch_loop.batch_progress
        self.key = id(loop), loop.trainer.ckpt_path  # Tells one call of `fit` from another.
        self.epoch: int = loop.epoch_progress.current.processed
        self.steps_an_epoch: float = loop.trainer.num_training_batches or math.inf
        self.steps_done: int = batches.total.processed
        self.is_resumed = bool(loop.trainer.ckpt_path)
        # Otherwise it takes the checkpoint for the end of an epoch, and loads no loader's state.
        self.is_restarting = self.is_resumed and bool(loop.restarting)
        self.is_within_epoch = 0 < batches.current.processed < self.steps_an_epoch

    def count_epoch_as_begun(self) -> None:
        """Resumed after an epoch's last batch, Lightning begins the next one without counting it.

        It would take each later checkpoint for an epoch's end.
        """
        epochs = self._loop.epoch_progress
        if self._loop.restarted_mid_epoch and epochs.current.started == epochs.current.processed:
            epochs.increment_ready()
            epochs.increment_started()


def calling_fit() -> Fit | None:
    """None outside `fit`, and for the loaders of its validation."""
    for frame in frames_in("lightning"):
        module = frame.f_globals["__name__"].rpartition(".")[2]
        if module in ("fit_loop", "evaluation_loop"):
            return Fit(frame.f_locals["self"]) if module == "fit_loop" else None
    return None


def is_read_ahead() -> bool:
    """Where a loader has no length, Lightning takes each batch a step before it trains on it."""
    return any(frame.f_code.co_name == "__iter__" for frame in frames_in(".loops.fetchers"))
