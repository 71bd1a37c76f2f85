"""Packs on a Ray cluster: plans the shards that a local pack would cut, then has each written."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TypeVar

from recordio._common import record_bar
from recordio._format import joined_fields, size_with_classes
from recordio._ray import Cluster
from recordio._writing.builder import Builder
from recordio._writing.encoding import Encoding
from recordio._writing.ray_tasks import Plan, Tasks, are_settled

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
        builder, first = self._builder, self._builder.finished
        if builder.position >= self._length:
            return
        if not are_settled(builder.fields, self._keep_going):
            (builder.fields,) = self._map(Tasks.first_fields, [(builder.position,)])
        if builder.cutter.shards is None or self._keep_going:
            plans = self._measured_plans()
        else:
            plans = [Plan(*run) for run in builder.cutter.runs() if run[0] >= builder.position]
        for number, plan in enumerate(plans, first):
            plan.name = builder.output.shard_name(number)
            plan.classes = [] if number else builder.classes
        with record_bar(builder.position, self._length, self._progress, "writing") as bar:
            # Shards of an earlier try are compared first, since a change must stop the pack
            # before anything replaces them.
            earlier = plans[: len(builder.output.receipts) - first]
            with closing(self._map(Tasks.write_shard, [(p, False) for p in earlier])) as shards:
                for plan, (shard, fields) in zip(earlier, shards, strict=True):
                    builder.fields = joined_fields(builder.fields, fields)
                    if not builder.reuse(shard):
                        break
                    bar.update(plan.stop - plan.start)
            rest = plans[builder.finished - first :]
            with closing(self._map(Tasks.write_shard, [(p, True) for p in rest])) as shards:
                for plan, (shard, fields) in zip(rest, shards, strict=True):
                    builder.fields = joined_fields(builder.fields, fields)
                    builder.add_shard(shard, plan.stop, [*plan.skipped.values()])
                    bar.update(plan.stop - plan.start)

    def _map(
        self, task: Callable[..., T], calls: Sequence[tuple[object, ...]]
    ) -> Generator[T, None, None]:
        if calls:
            tasks = Tasks(self._builder.output.folder, self._builder.fields)
            with_shared = ((tasks, self._encoding, *call) for call in calls)
            yield from self._cluster.map(task, with_shared, tasks.stop)

    def _measured_plans(self) -> list[Plan]:
        builder, length = self._builder, self._length
        step = min((length - builder.position) // (4 * self._cluster.cpus) + 1, _MEASURED_AT_ONCE)
        calls = [(at, min(at + step, length)) for at in range(builder.position, length, step)]
        classes = [] if builder.finished else builder.classes
        plans = [Plan(builder.position, length)]
        with (
            record_bar(builder.position, length, self._progress, "measuring") as bar,
            closing(self._map(Tasks.measure, calls)) as results,
        ):
            for (start, _), (sizes, skipped) in zip(calls, results, strict=True):
                for position, size in enumerate(sizes, start):
                    if position in skipped:
                        plans[-1].skipped[position] = skipped[position]
                    else:
                        size = size_with_classes(size, classes) if classes else size
                        self._place(plans, position, size)
                        classes = []
                bar.update(len(sizes))
        if plans[0].size:
            return plans
        builder.skip(*plans[0].skipped.values())
        return []

    def _place(self, plans: list[Plan], position: int, size: int) -> None:
        if self._builder.cutter.starts_shard(position, size) and plans[-1].size:
            plans[-1].stop = position
            plans.append(Plan(position, self._length))
        plans[-1].size = (plans[-1].size or 0) + size
