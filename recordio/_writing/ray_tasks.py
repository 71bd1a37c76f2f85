"""What Ray's workers do in a pack: measure samples, and write shards."""

from __future__ import annotations

import contextlib
from array import array
from collections.abc import Generator
from dataclasses import dataclass, field, replace

from recordio._common import RecordError
from recordio._format import Fields, Shard, check_fields, with_classes
from recordio._storage import Folder
from recordio._writing.output import Skipped
from recordio._writing.permit import Permit
from recordio._writing.shard import ShardWriter
from recordio._writing.source import Encoded, Source, failure


@dataclass
class Measures:
    sizes: array[int]  # Of each position's frame; 0 for one that is skipped.
    skipped: list[Skipped]


@dataclass
class Plan:
    """One shard: the positions from `start` up to `stop`, less those `left_out`."""

    start: int
    stop: int
    size: int | None = None  # Where its samples were measured.
    left_out: set[int] = field(default_factory=set)
    skipped: list[Skipped] = field(default_factory=list)


def _encoded(
    permit: Permit, source: Source, start: int, stop: int | None = None
) -> Generator[Encoded, None, None]:
    permit.check()
    return replace(source, before_sample=permit.check_if_due).encoded(start, stop)


def first_fields(permit: Permit, source: Source) -> Fields:
    """The fields of the first sample that does not fail, if any."""
    with contextlib.closing(_encoded(permit, source, 0)) as outcomes:
        return next((each.outcome for each in outcomes if isinstance(each.outcome, dict)), {})


def _problem(outcome: Fields | RecordError, fields: Fields) -> RecordError | None:
    if isinstance(outcome, RecordError):
        return outcome
    try:
        check_fields(outcome, fields)
    except RecordError as error:
        return error
    return None


def measure(permit: Permit, source: Source, fields: Fields, start: int, stop: int) -> Measures:
    measures = Measures(array("q"), [])
    for _, name, frame, outcome in _encoded(permit, source, start, stop):
        if error := _problem(outcome, fields):
            if not source.keep_going:
                raise failure(name, error)
            measures.skipped.append((name, str(error)))
        measures.sizes.append(0 if error else len(frame))
    return measures


def write_shard(
    permit: Permit,
    source: Source,
    fields: Fields,
    classes: list[str],
    plan: Plan,
    folder: Folder,
    name: str,
    commit: bool,
) -> Shard:
    """The shard's first record carries `classes`. Safe to repeat: the bytes are the same."""
    outcomes = _encoded(permit, source, plan.start, plan.stop)
    writer = ShardWriter(folder, name)
    try:
        for position, sample, frame, outcome in outcomes:
            if position in plan.left_out:
                continue
            if error := _problem(outcome, fields):
                raise (
                    _changed(f"{sample} failed ({error})") if plan.size else failure(sample, error)
                )
            writer.add(with_classes(bytes(frame), classes) if classes else frame)
            classes = []
        if plan.size not in (None, writer.shard.bytes):
            raise _changed(f"the samples of {name} had another size")
        permit.check_if_due()
        return writer.commit() if commit else writer.shard
    finally:
        writer.discard()


def _changed(what: str) -> RecordError:
    return RecordError(
        f"{what} when read a second time. Packing on Ray needs a source that is the same each "
        "time and on every node; mend it, or pack without Ray."
    )
