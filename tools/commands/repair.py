"""`recordio repair`: saves the intact records of a damaged dataset."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import click

from recordio import RecordError
from recordio._format import (
    MALFORMED,
    SKIPPED_NAME,
    Decoder,
    Fields,
    classes_in,
    features_in,
    refuse_later_release,
    type_of,
)
from recordio._reading import FieldSurvey, later_classes
from recordio._storage import Folder, Options
from recordio._writing import Deferred

from .. import rewriting
from ..damage import Scanner
from ..options import storage_option
from ..part_damage import Damage, PartReport
from ..terminal import counted, printable

_Signature = frozenset[tuple[str, str]]


@click.command()
@click.argument("source", metavar="SRC")
@click.argument("out")
@rewriting.shard_size_option
@rewriting.overwrite_option
@storage_option
def repair(
    source: str, out: str, shard_size: int, overwrite: bool, storage_options: Options
) -> None:
    """Save every intact record of SRC as a new dataset in OUT.

    The lost ones are reported. SRC is left as it is, and needs no index.json or .idx files.
    """
    scanner = Scanner(source, storage_options)
    folder, index = scanner.folder, scanner.index
    rewriting.require_apart([folder], out, storage_options)
    reports = list(scanner.parts())
    problems = scanner.damage + [damage for report in reports for damage in report.damage]
    for problem in problems:
        click.echo(printable(problem))
    reports = [report for report in reports if len(report.places)]
    if not reports:
        raise RecordError(f"{folder.locate()} has no intact record, so nothing was written.")
    if index and all(report.checksummed for report in reports):
        fields, classes = index.fields, index.classes
    else:
        fields, classes = _commonest_fields(folder, reports)
    losses = [problem for problem in problems if problem.lost]
    step = max(1, len(reports[0].places) // rewriting.STYLE_SAMPLES)
    result = rewriting.rewrite(
        _samples(folder, reports, fields, losses),
        out,
        (message for _, _, message in reports[0].messages(folder, step)),
        classes=classes,
        shard_size=shard_size,
        on_error="skip",
        overwrite=overwrite,
        storage_options=storage_options,
    )
    click.echo(f"Saved {counted(result.records, 'record')} in {printable(out)}")
    if refused := result.skipped - len(losses):
        click.echo(f"Left out {counted(refused, 'record')} with other fields or unusable values")
    lost = index.records - result.records if index else refused + sum(x.lost for x in losses)
    if lost > 0:
        amount = counted(lost, "record") if index else f"at least {counted(lost, 'record')}"
        click.echo(f"Lost {amount}, listed in its {SKIPPED_NAME}")
    if losses and not index and reports[0].checksummed:
        click.echo(f"Found {counted(len(classes), 'class name')}; a lost record may have had more")


def _signature(message: bytes) -> _Signature:
    """A record's field names and, if it is one of ours, their types."""
    features = features_in(message).items()
    return frozenset((name, type_of(feature)) for name, feature in features)


def _commonest_fields(folder: Folder, reports: Sequence[PartReport]) -> tuple[Fields, list[str]]:
    """The fields and classes of most records. Any one record, even the first, may be a stray."""
    counts: Counter[_Signature] = Counter()
    surveys: dict[_Signature, FieldSurvey] = defaultdict(FieldSurvey)
    classes: dict[_Signature, list[str]] = defaultdict(list)
    for report in reports:
        location = folder.locate(report.name)
        for _, offset, message in report.messages(folder):
            try:
                signature = _signature(message)
            except MALFORMED:
                continue  # Packing names it.
            counts[signature] += 1
            surveys[signature].add(message, location, 0, offset)
            if not offset:
                carried = classes_in(message)
                classes[signature] = later_classes(classes[signature], carried, location)
    commonest = max(counts, key=counts.__getitem__, default=frozenset())
    return surveys[commonest].fields, classes[commonest]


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
        yield Deferred(folder.locate(loss.file), functools.partial(_fail, loss))


def _record(
    location: str, message: bytes, decoder: Decoder, fields: Fields, is_typed: bool
) -> dict[str, Any]:
    refuse_later_release(message, location)  # Any other failure leaves the record out.
    found = {name: kind if is_typed else fields.get(name, "") for name, kind in _signature(message)}
    if found != fields:
        raise RecordError(f"its fields are {sorted(found.items())}, unlike the dataset's")
    return dict(zip(decoder.names, decoder.values(message), strict=True))


def _fail(loss: Damage) -> None:
    raise RecordError(loss.problem)
