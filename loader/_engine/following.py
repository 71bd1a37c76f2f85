"""Keeps a loader's place in step with Lightning, whose own count of epochs may slip."""

from __future__ import annotations

import math
import warnings

from loader._order import Bookmark, Cursor, Schedule
from loader._trainers import Fit


class Follower:
    def __init__(self, bookmark: Bookmark) -> None:
        self._bookmark = bookmark
        self.resumed: object = None  # The key of the fit that has resumed the loader.

    def follow(self, fit: Fit, schedule: Schedule, skips: bool) -> None:
        """Choose the next pass, as Lightning is about to begin an epoch."""
        fit.count_epoch_as_begun()
        if fit.is_restarting and self.resumed != fit.key:
            self._resume_by_count(fit, schedule, skips)
        takes_all = fit.steps_an_epoch in (math.inf, _length(schedule))
        is_taking_up = fit.is_within_epoch and self._bookmark.is_loaded
        if self.resumed == fit.key and (takes_all or is_taking_up):
            # Under max_steps, Lightning resumes a half-done epoch under the next number, and a
            # finished one as an epoch of one batch. So from here on our own count holds.
            self._bookmark.go_on()
            return
        was_cut = fit.steps_an_epoch < math.inf and fit.steps_done % fit.steps_an_epoch
        if takes_all and was_cut and fit.is_resumed and not fit.is_restarting:
            warnings.warn(
                "this checkpoint seems to have been saved within an epoch that Lightning counts "
                "as done, so the rest of that epoch is left out. Give the Trainer max_steps, or "
                "resume from a checkpoint of ModelCheckpoint(every_n_train_steps=...).",
                stacklevel=2,
            )
        if not self._bookmark.is_being_read_ahead:  # That pass has its epoch already.
            self._bookmark.set_epoch(fit.epoch)

    def _resume_by_count(self, fit: Fit, schedule: Schedule, skips: bool) -> None:
        """Lightning gives no state where `estimated_stepping_batches` made it set up early."""
        cursor = None
        if fit.steps_an_epoch <= (_length(schedule) or 0):
            epoch, steps = divmod(fit.steps_done, int(fit.steps_an_epoch))
            cursor = Cursor(epoch) if not steps else None if skips else schedule.after(epoch, steps)
        if cursor is None:
            warnings.warn(
                "Lightning resumes within an epoch, but has not given the loader its state, so "
                "samples are lost and repeated in this epoch. If configure_optimizers reads "
                "trainer.estimated_stepping_batches, work that number out without the trainer.",
                stacklevel=2,
            )
        else:
            self._bookmark.load(cursor, False)
            self.resumed = fit.key


def _length(schedule: Schedule) -> int | None:
    try:
        return schedule.length()
    except TypeError:
        return None
