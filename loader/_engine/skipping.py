"""Makes a batch of the samples that load, where some do not."""

from __future__ import annotations

import numpy as np

from loader._common import Sample
from loader._engine.stages import Job, Stages
from loader._order import Task
from loader._pixels import rendered
from recordio import RecordError, StorageError

_STAND_IN_TRIES = 100
# These say nothing about the sample, so skipping them would not repeat.
UNSKIPPABLE = StorageError, MemoryError


def survivors(stages: Stages, job: Job, task: Task) -> tuple[list[Sample], list[bool], list[str]]:
    """The samples that load alone, whether each is no padding, and why the others failed."""
    samples, valid, skipped = [], [], []
    for row, is_valid in enumerate(task.valid.tolist()):
        try:
            samples.append(rendered(stages.load(job, task.only(row))[0]))
            valid.append(is_valid)
        except UNSKIPPABLE:
            raise
        except Exception as error:
            if is_valid:
                skipped.append(f"{task.name(row)}: {type(error).__name__}: {error}")
    return samples, valid, skipped


def stand_in(stages: Stages, job: Job) -> Sample:
    """A sound sample for a batch that has none, since other ranks will take this step."""
    task = job.task.only(0)
    if task.samples is None and isinstance(task.indices[0], int | np.integer):
        for step in range(1, _STAND_IN_TRIES + 1):
            index = (task.indices[0] + step) % len(stages.source)
            other = task._replace(indices=[index], is_stand_in=True)
            for sample in survivors(stages, job, other)[0]:
                return sample
    raise RecordError(
        f"every sample failed in the batch of {task.name(0)}, and none can stand in for "
        'them to keep the ranks in step. Run with on_error="raise" to see why.'
    )
