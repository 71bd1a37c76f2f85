"""Makes a batch of the samples that load, where some do not."""

from __future__ import annotations

from typing import Any

import numpy as np

from loader._engine.stages import Job, Stages
from loader._order import Task
from loader._pixels import rendered
from recordio import RecordError, StorageError

_STAND_IN_TRIES = 100


def is_skippable(error: Exception) -> bool:
    # These say nothing about the sample, so skipping them would not repeat.
    return not isinstance(error, StorageError | MemoryError)


def survivors(stages: Stages, job: Job) -> tuple[list[Any], list[bool], list[str]]:
    """The samples that load alone, whether each is no padding, and why the others failed."""
    task, samples, valid, skipped = job.task, [], [], []
    for row in range(len(task.positions)):
        sample = _alone(stages, job, task.only(row))
        if not isinstance(sample, _Failure):
            samples.append(sample)
            valid.append(bool(task.valid[row]))
        elif task.valid[row]:
            skipped.append(f"{task.name(row)}: {sample}")
    return samples, valid, skipped


def stand_in(stages: Stages, job: Job) -> Any:
    """A sound sample for a batch that has none, since other ranks will take this step."""
    task = job.task.only(0)
    if task.samples is None and isinstance(task.indices[0], int | np.integer):
        for step in range(1, _STAND_IN_TRIES + 1):
            index = (task.indices[0] + step) % len(stages.source)
            sample = _alone(stages, job, task._replace(indices=[index], is_stand_in=True))
            if not isinstance(sample, _Failure):
                return sample
    raise RecordError(
        f"every sample failed in the batch of {task.name(0)}, and none can stand in for "
        'them to keep the ranks in step. Run with on_error="raise" to see why.'
    )


class _Failure(str):
    """Why a sample did not load."""


def _alone(stages: Stages, job: Job, task: Task) -> Any:
    try:
        return rendered(stages.load(job, task)[0])
    except Exception as error:
        if not is_skippable(error):
            raise
        return _Failure(f"{type(error).__name__}: {error}")
