"""How a batch is made: read, transform, render, collate, batch transform."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from loader._common import Draws, Key, is_called_as, runs_only_our_code, scope
from loader._compat import Settings
from loader._order import Task
from loader._pipeline import (
    BatchChain,
    Pipeline,
    acts_on_batches,
    as_callable,
    batch_edits,
    check_geometry,
    check_places,
    on_own_batch,
    with_masks_marked,
    with_order,
)
from loader._pixels import Clock, Place, render_columns, rendered
from loader._sources import (
    Drawing,
    Request,
    read_columns,
    read_drawn,
    read_samples,
    read_views,
    spatial_order,
)
from loader.collator import Collator
from recordio import RecordError
from recordio._reading import Target
from recordio._workers import Empty

STAGES = ("read", "decode", "transform", "collate")


class Job:
    """One try at a task: its random numbers, its memory, and the time that each stage took."""

    def __init__(self, task: Task, empty: Empty) -> None:
        self.task, self.empty = task, empty
        self.clock = Clock()
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self._last = perf_counter()

    @functools.cached_property
    def draws(self) -> Draws:
        return self.task.batch_draws()

    def lap(self, stage: str) -> None:
        """Plans keep their own time, since a stage that needs pixels has them drawn early."""
        now, (decoding, drawing) = perf_counter(), self.clock.take()
        self.seconds[stage] += now - self._last - decoding - drawing
        self.seconds["decode"] += decoding
        self.seconds["transform"] += drawing
        self._last = now


class Stages:
    """With `is_read_by_caller`, each task brings its samples."""

    def __init__(self, source: Any, settings: Settings, is_read_by_caller: bool) -> None:
        self.source: Any = None if is_read_by_caller else source
        check_places(settings.transform, settings.batch_transform)
        check_geometry(settings.dataset, settings.transform)
        self._given, self._order = settings.transform, spatial_order(source)
        self._collator = settings.collator
        self._batch_transform = settings.batch_transform
        parts = self.source, settings.transform, settings.collator, settings.batch_transform
        self.is_all_ours = all(map(runs_only_our_code, parts))

    @property
    def _transform(self) -> Any:
        """Found anew, since it may be a copy, and the user may change the original."""
        return with_order(self._given, self._order)

    def make(self, job: Job) -> Any:
        batch = self._gather(job)
        if batch is not None:
            job.lap("collate")
            return self._transform_batch(job, batch)
        return self.finish(job, self.load(job, job.task))

    def load(self, job: Job, task: Task) -> list[Any]:
        """The stages that work on each sample alone."""
        draws = task.sample_draws()
        try:
            samples = self._read(job, task, draws)
            return self._transform_samples(samples, draws)
        except Exception as error:
            if scope.draws in draws and not isinstance(error, RecordError):
                note = f"while loading {task.name(draws.index(scope.draws))}"
                vars(error).setdefault("__notes__", []).append(note)
            raise

    def finish(self, job: Job, samples: list[Any]) -> Any:
        """The stages that work on the samples together."""
        scope.draws = job.draws
        samples, columns = self._render(job, samples)
        batch = self._collate(job, samples, columns)
        return self._transform_batch(job, batch)

    def _gather(self, job: Job) -> Any:
        """Where no sample needs Python of its own, native code does the first four stages."""
        task, collator = job.task, self._collator
        if task.samples is not None or not is_called_as(collator, Collator):
            return None
        batch, transform = None, self._transform
        source, indices = self._located(task)
        if collator._only_stacks:
            if transform is None:
                target = Target.whole(job.empty, len(indices))
                batch = read_columns(source, indices, task.epoch, target)
            if batch is None and (stages := batch_edits(transform)) is not None:
                chain = BatchChain(stages, task.sample_keys())
                drawing = Drawing(chain, task.epoch, job.empty, job.clock)
                batch = read_drawn(source, indices, drawing)
        if batch is None and transform is None and (views := read_views(source, indices)):
            job.lap("read")
            return collator._batch_of_views(views, job.empty)
        job.lap("read")
        return batch

    def _located(self, task: Task) -> tuple[Any, Key]:
        """What to read, and at which indices."""
        if task.pooled is None:
            return self.source, task.indices
        return self.source._pool, task.pooled

    def _read(self, job: Job, task: Task, draws: Sequence[Draws]) -> list[Any]:
        source, indices = self._located(task)
        samples = task.samples or read_samples(source, Request(indices, draws, job.clock))
        job.lap("read")
        return samples

    def _transform_samples(self, samples: list[Any], draws: Sequence[Draws]) -> list[Any]:
        if (transform := self._transform) is None:
            return samples
        if acts_on_batches(transform):
            return with_masks_marked(transform, samples)
        # Made for each batch, so that changes to a Compose between epochs take effect.
        pipeline, results = Pipeline([transform]), []
        for sample, scope.draws in zip(samples, draws, strict=True):
            results.append(pipeline(sample))
        return results

    def _render(self, job: Job, samples: list[Any]) -> tuple[list[Any], dict[Place, Any]]:
        """Images that the collator would only stack are drawn straight into their batch."""
        columns: dict[Place, Any] = {}
        transform = self._transform
        if acts_on_batches(transform):  # MegEngine's apply_batch, which takes samples.
            samples = list(transform.apply_batch(list(map(rendered, samples))))
        elif is_called_as(self._collator, Collator):
            samples, columns = render_columns(samples, self._collator._stacks, job.empty)
        else:
            samples = list(map(rendered, samples))
        job.lap("transform")
        return samples, columns

    def _collate(self, job: Job, samples: list[Any], columns: dict[Place, Any]) -> Any:
        if is_called_as(self._collator, Collator):
            batch = self._collator._batch_of(samples, columns, job.empty)
        else:
            batch = as_callable(self._collator)(samples)
        job.lap("collate")
        return batch

    def _transform_batch(self, job: Job, batch: Any) -> Any:
        if self._batch_transform is not None:
            scope.draws = job.draws
            is_ours = is_called_as(self._collator, Collator)  # So the batch's arrays are new.
            stage = self._batch_transform
            batch = on_own_batch(stage, batch) if is_ours else as_callable(stage)(batch)
            job.lap("transform")
        return batch
