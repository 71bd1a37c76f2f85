"""Packs on a Ray cluster: plans the shards that a local pack would cut, then has each written."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar

from recordio._format import Shard, framing, with_classes
from recordio._ray import Cluster
from recordio._writing import ray_tasks
from recordio._writing.builder import Builder
from recordio._writing.encoding import Encoding
from recordio._writing.permit import Permit
from recordio._writing.ray_tasks import Plan

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

_MEASURED_AT_ONCE = 1 << 16


class RayDriver:
    """Gives `builder` finished shards in place of frames."""

    def __init__(
        self, cluster: Cluster, encoding: Encoding, builder: Builder, progress: bool
    ) -> None:
        self._cluster, self._builder, self._progress = cluster, builder, progress
        self._encoding = cluster.share(encoding)
        self._keep_going = encoding.keep_going
        self._length = encoding.length or 0

    def write_shards(self) -> None:
        builder = self._builder
        if builder.position >= self._length:
            return
        if not builder.fields:
            (builder.fields,) = self._map(ray_tasks.first_fields, [()])
        if builder.cutter.shards is None or self._keep_going:
            plans = self._measured_plans()
        else:
            plans = [Plan(*run) for run in builder.cutter.runs() if run[0] >= builder.position]
        first = builder.finished
        with self._bar("writing") as bar:
            # Shards of an earlier try are compared first, since a change must stop the pack
            # before anything replaces them.
            earlier = plans[: len(builder.output.receipts) - first]
            with contextlib.closing(self._shards(earlier, commit=False)) as shards:
                for plan, shard in zip(earlier, shards, strict=True):
                    if not builder.reuse(shard):
                        break
                    bar.update(plan.stop - plan.start)
            rest = plans[builder.finished - first :]
            with contextlib.closing(self._shards(rest, commit=True)) as shards:
                for plan, shard in zip(rest, shards, strict=True):
                    builder.add_shard(shard, plan.stop, [*plan.skipped.values()])
                    bar.update(plan.stop - plan.start)

    def _map(
        self, task: Callable[..., T], calls: Sequence[tuple[object, ...]]
    ) -> Generator[T, None, None]:
        if calls:
            permit = Permit(self._builder.output.folder)
            with_shared = ((permit, self._encoding, self._builder.fields, *call) for call in calls)
            yield from self._cluster.map(task, with_shared, stop=permit.withdraw)

    def _shards(self, plans: Sequence[Plan], commit: bool) -> Generator[Shard, None, None]:
        builder, output = self._builder, self._builder.output
        calls = [
            (
                [] if number else builder.classes,
                plan,
                output.folder,
                output.shard_name(number),
                commit,
            )
            for number, plan in enumerate(plans, builder.finished)
        ]
        return self._map(ray_tasks.write_shard, calls)

    def _measured_plans(self) -> list[Plan]:
        builder, length = self._builder, self._length
        step = min((length - builder.position) // (4 * self._cluster.cpus) + 1, _MEASURED_AT_ONCE)
        starts = range(builder.position, length, step)
        calls = [(at, min(at + step, length)) for at in starts]
        classes_size = 0
        if builder.classes and not builder.finished:
            empty = framing.frame(b"")
            classes_size = len(with_classes(empty, builder.classes)) - len(empty)
        plans = [Plan(builder.position, length)]
        with (
            self._bar("measuring") as bar,
            contextlib.closing(self._map(ray_tasks.measure, calls)) as results,
        ):
            for start, (sizes, skipped) in zip(starts, results, strict=True):
                for position, size in enumerate(sizes, start):
                    if position in skipped:
                        plans[-1].skipped[position] = skipped[position]
                    else:
                        self._place(plans, position, size + classes_size)
                        classes_size = 0
                bar.update(len(sizes))
        if plans[0].size:
            return plans
        for entry in plans[0].skipped.values():
            builder.skip(entry)
        return []

    def _place(self, plans: list[Plan], position: int, size: int) -> None:
        if self._builder.cutter.starts_shard(position, size) and plans[-1].size:
            plans[-1].stop = position
            plans.append(Plan(position, self._length))
        plans[-1].size = (plans[-1].size or 0) + size

    def _bar(self, label: str) -> tqdm[NoReturn]:
        from tqdm import tqdm

        done, hidden = self._builder.position, not self._progress
        return tqdm(desc=label, total=self._length, initial=done, unit=" records", disable=hidden)
