"""Keeps a loader's state in the Trainer's checkpoints, and resumes from it.

The Trainer finds its place by dividing its steps by an epoch's, which goes wrong at another batch
size or world size. So after a resume it is told that an epoch has as many steps as the whole run,
as it assumes of a stream, and this callback ends each epoch where the loader does.
"""

from __future__ import annotations

import math
import os
from typing import Any, NamedTuple

from transformers import TrainerCallback, TrainerState
from transformers.trainer import TRAINER_STATE_NAME
from transformers.trainer_utils import get_last_checkpoint

from loader._engine import Engine
from loader._order import AddressedSchedule, MixSchedule
from loader.dataloader import DataLoader

_KEY = "loader.DataLoader"


class _Values(NamedTuple):
    """What the Trainer's `set_initial_training_values` gives."""

    epochs: int
    updates_an_epoch: int
    examples: int
    samples: int
    batch_size: int
    batches_an_epoch: int
    max_steps: int


class Place(TrainerCallback):
    is_resumed = False
    _engine: Engine | None = None
    _saved: TrainerState | None = None

    def read(self, checkpoint: Any, args: Any) -> None:
        folder = get_last_checkpoint(args.output_dir) if checkpoint is True else checkpoint  # type: ignore[no-untyped-call]
        path = os.path.join(folder or "", TRAINER_STATE_NAME)
        self._saved = TrainerState.load_from_json(path) if folder and os.path.isfile(path) else None

    def write(self, state: Any) -> None:
        if self._engine is not None:
            state.stateful_callbacks[_KEY] = self._engine.save()

    def begin(self, given: Any, loader: object, args: Any) -> Any:
        """Take up the Trainer's loader, and give the values that fit the rest of the run."""
        self._engine, self.is_resumed = None, False
        engine = loader._engine if isinstance(loader, DataLoader) else None
        if engine is None or not isinstance(engine.schedule, AddressedSchedule | MixSchedule):
            return given  # A user's own sampler or stream resumes in the Trainer's way.
        self._engine = engine
        saved: Any = self._saved
        if saved is None or _KEY not in saved.stateful_callbacks:
            return given
        try:
            engine.load(saved.stateful_callbacks[_KEY])
        except ValueError as error:
            raise ValueError(f"{error} The Trainer starts afresh with ignore_data_skip.") from None
        engine.run_on()
        self.is_resumed = True
        values, accumulated = _Values(*given), args.gradient_accumulation_steps
        max_steps = values.max_steps
        if args.max_steps < 0 and (progress := self._progress()):
            epoch, left, _ = progress
            later = math.ceil((args.num_train_epochs - epoch - 1) * values.updates_an_epoch)
            max_steps = max(saved.global_step + math.ceil(left / accumulated) + later, 1)
        return values._replace(
            epochs=values.epochs + (args.max_steps > 0) if saved.global_step < max_steps else 0,
            updates_an_epoch=max_steps,
            batches_an_epoch=max_steps * accumulated,
            max_steps=max_steps,
        )

    def _progress(self) -> tuple[int, int, int] | None:
        """The epoch, the batches left in it, and those in a whole one. None if it has no end."""
        if self._engine is None:
            return None
        schedule = self._engine.schedule
        if not isinstance(schedule, AddressedSchedule) or schedule.is_endless:
            return None
        cursor, at_end = self._engine.place()
        return cursor.epoch, 0 if at_end else schedule.steps_left(cursor), schedule.length()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: object) -> None:
        if self.is_resumed and (progress := self._progress()):
            epoch, left, whole = progress
            state.epoch = epoch + 1 - left / whole
            control.should_epoch_stop |= not left
