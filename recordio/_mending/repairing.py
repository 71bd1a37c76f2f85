"""repair: saves the intact records of a damaged dataset."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from recordio._common import RecordError
from recordio._format import (
    MALFORMED,
    Decoder,
    Fields,
    FieldSurvey,
    can_join,
    joined_fields,
    later_classes,
    refuse_later_release,
    types_in,
)
from recordio._mending.part_damage import Damage, PartReport
from recordio._mending.rewriting import STYLE_SAMPLES, require_apart, style_of
from recordio._mending.scanner import Scanner
from recordio._storage import Folder, Location, Options
from recordio._writing import Deferred, pack, refused

_Signature = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class RepairResult:
    """What `repair` saved, and what it could not."""

    records: int
    lost: int  # All the records that were not saved, including the skipped.
    skipped: int  # Those with intact bytes, but other fields or unusable values.
    damage: tuple[Damage, ...]
    classes: tuple[str, ...]
    lost_is_exact: bool  # Without an index.json, `lost` is a lower bound.
    classes_are_complete: bool  # Without one, a lost record may have had more class names.


class NothingIntactError(RecordError):
    damage: Sequence[Damage] = ()


def repair(
    source: Location,
    path: Location,
    *,
    shard_size: int | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    storage_options: Options = None,
) -> RepairResult:
    """Save every intact record of the dataset `source` as a new dataset at `path`.

    `source` is left as it is, and needs no index.json or .idx files. What was lost is listed in
    the new dataset's skipped.jsonl. Where no record is intact, this raises RecordError.
    """
    scanner = Scanner(source, storage_options)
    folder, index = scanner.folder, scanner.index
    require_apart([folder], path, storage_options)
    reports = list(scanner.parts(progress))
    damage = (*scanner.damage, *(each for report in reports for each in report.damage))
    reports = [report for report in reports if len(report.places)]
    if not reports:
        error = NothingIntactError(
            f"{folder.locate()} has no intact record, so nothing was written."
        )
        error.damage = damage
        raise error
    if index and all(report.checksummed for report in reports):
        fields, classes = index.fields, index.classes
    else:
        fields, classes = _commonest_fields(folder, reports)
    losses = [each for each in damage if each.lost]
    step = max(1, len(reports[0].places) // STYLE_SAMPLES)
    style = style_of(message for _, _, message in reports[0].messages(folder, step))
    packed = pack(
        _samples(folder, reports, fields, losses),
        path,
        classes=classes,
        shard_size=shard_size,
        compression=style.compression,
        oneflow=style.oneflow,
        on_error="skip",
        overwrite=overwrite,
        progress=progress,
        storage_options=storage_options,
    )
    skipped = packed.skipped - len(losses)
    lost = index.records - packed.records if index else skipped + sum(x.lost for x in losses)
    return RepairResult(
        packed.records,
        max(lost, 0),
        skipped,
        damage,
        tuple(classes),
        lost_is_exact=index is not None,
        classes_are_complete=not (losses and index is None and reports[0].checksummed),
    )


def _commonest_fields(folder: Folder, reports: Sequence[PartReport]) -> tuple[Fields, list[str]]:
    """The fields and classes of most records. Any one record, even the first, may be a stray."""
    counts: Counter[_Signature] = Counter()
    surveys: dict[_Signature, FieldSurvey] = defaultdict(FieldSurvey)
    classes: dict[_Signature, list[str]] = defaultdict(list)
    for report in reports:
        location = folder.locate(report.name)
        for _, offset, message in report.messages(folder):
            try:
                signature = frozenset(types_in(message).items())
            except MALFORMED:
                continue  # Packing names it.
            counts[signature] += 1
            surveys[signature].add(message, location, 0, offset)
            if not offset:
                classes[signature] = later_classes(classes[signature], message, location)
    fields: Fields = {}
    names: list[str] = []
    for signature, _ in counts.most_common():  # Records with None are of one kind with others.
        if not fields or (reports[0].checksummed and can_join(fields, dict(signature))):
            fields = joined_fields(fields, surveys[signature].fields)
            names = max(names, classes[signature], key=len)
    return fields, names


def _samples(
    folder: Folder, reports: Sequence[PartReport], fields: Fields, losses: Sequence[Damage]
) -> Iterator[Deferred]:
    decoder = Decoder(tuple(fields), fields)
    for report in reports:
        for record, _, message in report.messages(folder):
            name = f"{folder.locate(report.name)}: {record}"
            load = functools.partial(_record, name, message, decoder, fields, report.checksummed)
            yield Deferred(name, load)
    # As samples that fail, the losses are committed with the dataset, in its report.
    for loss in losses:
        yield refused(folder.locate(loss.file), loss.problem)


def _record(
    location: str, message: bytes, decoder: Decoder, fields: Fields, is_typed: bool
) -> dict[str, object]:
    refuse_later_release(message, location)  # Any other failure leaves the record out.
    found = types_in(message)
    found = found if is_typed else {name: fields.get(name, "") for name in found}
    if not can_join(found, fields):
        raise RecordError(f"its fields are {sorted(found.items())}, unlike the dataset's")
    return dict(zip(decoder.names, decoder.values(message), strict=True))
