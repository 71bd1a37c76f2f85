"""What Ray's workers do in a pack: measure samples, and write shards."""

from __future__ import annotations

from array import array
from collections.abc import Generator
from dataclasses import dataclass, field, replace

from recordio._common import RecordError
from recordio._format import Fields, Shard, with_classes
from recordio._storage import Folder
from recordio._writing.encoding import Encoded, Encoding
from recordio._writing.output import Skipped
from recordio._writing.permit import Permit
from recordio._writing.shard import ShardWriter


@dataclass
class Plan:
    """One shard: the positions from `start` up to `stop`, less those `skipped`."""

    start: int
    stop: int
    size: int | None = None  # Where its samples were measured.
    skipped: dict[int, Skipped] = field(default_factory=dict)


def _frames(
    permit: Permit, encoding: Encoding, fields: Fields, start: int, stop: int | None = None
) -> Generator[Encoded, None, None]:
    permit.check()
    return replace(encoding, before_sample=permit.check_if_due).frames(fields, start, stop)


def first_fields(permit: Permit, encoding: Encoding, fields: Fields) -> Fields:
    """The fields of the first sample that does not fail, if any."""
    return next((each.fields for each in _frames(permit, encoding, fields, 0) if each.fields), {})


def measure(
    permit: Permit, encoding: Encoding, fields: Fields, start: int, stop: int
) -> tuple[array[int], dict[int, Skipped]]:
    """The size of each position's frame, and the positions that are skipped."""
    sizes, skipped = array("q"), {}
    for position, name, frame, _, problem in _frames(permit, encoding, fields, start, stop):
        sizes.append(len(frame))
        if problem is not None:
            skipped[position] = name, problem
    return sizes, skipped


def write_shard(
    permit: Permit,
    encoding: Encoding,
    fields: Fields,
    classes: list[str],
    plan: Plan,
    folder: Folder,
    name: str,
    commit: bool,
) -> Shard:
    """The shard's first record carries `classes`. Safe to repeat: the bytes are the same."""
    outcomes = _frames(permit, encoding, fields, plan.start, plan.stop)
    writer = ShardWriter(folder, name)
    try:
        for position, sample, frame, _, problem in outcomes:
            if position in plan.skipped:
                continue
            if problem is not None:
                raise _changed(f"{sample} failed ({problem})")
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
