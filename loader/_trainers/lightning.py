"""Keeps a loader's place in step with Lightning's `fit`, whose own count of epochs may slip."""

from __future__ import annotations

import math
import warnings
from typing import Any

from loader._order import Bookmark, Cursor, Schedule
from loader._trainers.stack import frames_in


class Fit:
    def __init__(self, loop: Any) -> None:
        self._loop = loop
        self._batches = loop.epoch_loop.batch_progress
        self._steps_an_epoch: float = loop.trainer.num_training_batches or math.inf
        self.key = id(loop), loop.trainer.ckpt_path  # Tells one call of `fit` from another.

    def correct_count(self) -> None:
        """Resumed after an epoch's last batch, Lightning begins the next one without counting it.

        It would take each later checkpoint for an epoch's end.
        """
        epochs = self._loop.epoch_progress
        if self._loop.restarted_mid_epoch and epochs.current.started == epochs.current.processed:
            epochs.increment_ready()
            epochs.increment_started()

    def choose_pass(self, bookmark: Bookmark, schedule: Schedule, skips: bool) -> None:
        """Choose the next pass, as Lightning is about to begin an epoch."""
        loop, steps_an_epoch, epochs = self._loop, self._steps_an_epoch, self._loop.epoch_progress
        # Unless restarting, it takes the checkpoint for an epoch's end, and gives us no state.
        if loop.trainer.ckpt_path and loop.restarting and bookmark.resumed_by != self.key:
            self._resume_by_count(bookmark, schedule, skips)
        takes_all = steps_an_epoch in (math.inf, _length(schedule))
        is_taking_up = 0 < self._batches.current.processed < steps_an_epoch and bookmark.is_loaded
        if bookmark.resumed_by == self.key and (takes_all or is_taking_up):
            # Under max_steps, Lightning resumes a half-done epoch under the next number, and a
            # finished one as an epoch of one batch. So from here on our own count holds, and the
            # next pass goes on where the last one stopped.
            bookmark.upcoming.is_claimed = False
            return
        was_cut = steps_an_epoch < math.inf and self._batches.total.processed % steps_an_epoch
        if takes_all and was_cut and loop.trainer.ckpt_path and not loop.restarting:
            warnings.warn(
                "this checkpoint seems to have been saved within an epoch that Lightning counts "
                "as done, so the rest of that epoch is left out. Give the Trainer max_steps, or "
                "resume from a checkpoint of ModelCheckpoint(every_n_train_steps=...).",
                stacklevel=2,
            )
        # A pass that is being read ahead has its epoch already.
        if not (bookmark.upcoming.is_read_ahead and bookmark.upcoming.is_claimed):
            bookmark.set_epoch(epochs.current.processed)

    def saved_states(self) -> list[Any]:
        """Those of the loaders, from the checkpoint that this `fit` resumes, if it does."""
        trainer = self._loop.trainer
        if not trainer.ckpt_path:
            return []
        saved = trainer.strategy.load_checkpoint(trainer.ckpt_path, weights_only=False)
        return list(saved["loops"]["fit_loop"]["state_dict"].get("combined_loader", ()))

    def _resume_by_count(self, bookmark: Bookmark, schedule: Schedule, skips: bool) -> None:
        """Lightning gives no state where `estimated_stepping_batches` made it set up early."""
        cursor = None
        if self._steps_an_epoch <= (_length(schedule) or 0):
            epoch, steps = divmod(self._batches.total.processed, int(self._steps_an_epoch))
            cursor = Cursor(epoch) if not steps else None if skips else schedule.after(epoch, steps)
        if cursor is None:
            warnings.warn(
                "Lightning resumes within an epoch, but has not given the loader its state, so "
                "samples are lost and repeated in this epoch. If configure_optimizers reads "
                "trainer.estimated_stepping_batches, work that number out without the trainer.",
                stacklevel=2,
            )
        else:
            bookmark.load(cursor, False, self.key)


def _length(schedule: Schedule) -> int | None:
    try:
        return schedule.length()
    except TypeError:
        return None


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
