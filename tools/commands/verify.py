"""`recordio verify`: lists all the damage in a dataset."""

from __future__ import annotations

from collections.abc import Iterator

import click

from recordio import Image, ImageError
from recordio._format import MALFORMED, decode_value, features_in, refuse_later_release
from recordio._image import formats
from recordio._storage import Options

from ..damage import Scanner
from ..options import storage_option
from ..part_damage import Damage, PartReport
from ..terminal import counted, printable


@click.command()
@click.argument("dataset")
@click.option("--decode", is_flag=True, help="Also decode every value and image.")
@storage_option
def verify(dataset: str, decode: bool, storage_options: Options) -> None:
    """Check every byte of DATASET, and list all damage.

    The exit status is 1 if there is any.
    """
    scanner = Scanner(dataset, storage_options)
    problems = list(scanner.damage)
    records = shards = 0
    has_checksums = True
    for report in scanner.parts():
        problems += report.damage
        if decode:
            problems += _undecodable(scanner, report)
        records += len(report.places)
        shards += 1
        has_checksums &= report.checksummed
    for problem in problems:
        click.echo(printable(problem))
    location = printable(scanner.folder.locate())
    if problems:
        in_sidecars = all(problem.file.endswith((".idx", ".json")) for problem in problems)
        remedy = "Restore it from a copy, or save its intact records with `recordio repair`."
        raise click.ClickException(
            f"{location} has {counted(len(problems), 'problem')}. "
            + ("Its parts are sound: run `recordio index` on it." if in_sidecars else remedy)
        )
    click.echo(f"{location}: no damage in {counted(records, 'record')}, {counted(shards, 'shard')}")
    if scanner.index is None and not has_checksums:
        click.echo("Plain OneFlow parts have no checksums, so only their structure was checked.")
        click.echo("`recordio index` adds checksums.")


def _undecodable(scanner: Scanner, report: PartReport) -> Iterator[Damage]:
    for record, _, message in report.messages(scanner.folder):
        for name, feature in features_in(message).items():
            try:
                value = decode_value(feature, "bytes")
                if isinstance(value, Image):
                    value.decode()
                elif type(value) is bytes and not report.checksummed and formats.is_image(value):
                    formats.check(value, formats.read_header(value))
            except (ImageError, *MALFORMED) as error:
                location = f"{record} of {scanner.folder.locate(report.name)}"
                refuse_later_release(message, location)
                yield Damage(report.name, f"field {name!r} of {record} does not decode: {error}")
