"""`recordio info`: what a dataset holds."""

from __future__ import annotations

import dataclasses
import json
import sys
from collections.abc import Iterator

import click
import numpy as np

from recordio._common import counted, printable
from recordio._format import present_type
from recordio._reading import DerivedStore, Store, open_store
from recordio._storage import Options

from .. import contents
from ..contents import Balance, SizeRange, Statistics
from .options import OutputPath, storage_option
from .terminal import abridged, format_size, say

_BINS, _BAR = 8, 40


@click.command()
@click.argument("dataset")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--exact", is_flag=True, help="Read all records for the figures, not a sample.")
@click.option("--stats", is_flag=True, help="Add each channel's mean and deviation, and the sizes.")
@click.option(
    "--picture",
    metavar="FILE.png",
    type=OutputPath(".png"),
    help="With --stats, also plot the class counts and image sizes in this file.",
)
@storage_option
def info(
    dataset: str,
    as_json: bool,
    exact: bool,
    stats: bool,
    picture: str | None,
    storage_options: Options,
) -> None:
    """Print the fields, counts, sizes and class balance of DATASET."""
    if picture and not stats:
        raise click.UsageError("--picture needs --stats")
    store = open_store(dataset, True, storage_options)
    records = store.count_records()
    index = store.index
    first = store.records(np.arange(1), store.decoder(None))[0] if records else {}
    balance, sizes = contents.class_balance(store, first, exact), contents.size_ranges(store, exact)
    figures = contents.statistics_of(store, exact, sys.stderr.isatty()) if stats else None
    if figures and picture:
        contents.write_file(picture, contents.plot_of(balance, figures.sizes))
    if not as_json:
        say(*_lines(store, first, balance, sizes))
        say(*_statistics_lines(figures, balance, records) if figures else ())
        return
    summary = {
        "location": store.folder.locate(),
        "version": index.version,
        "indexed": not store.plain_parts,
        "records": records,
        "bytes": index.bytes,
        "fields": index.fields,
        "sizes": sizes,
        "classes": index.classes,
        "balance": balance and dataclasses.asdict(balance),
        "shards": [{"name": s.name, "records": s.records, "bytes": s.bytes} for s in index.shards],
        "bases": [folder.locate() for folder in store.folders[1:]],
    }
    if figures:
        keys = "field", "counted", "mean", "std"
        summary["stats"] = contents.to_json({key: getattr(figures, key) for key in keys})
    click.echo(json.dumps(summary, indent=2))


def _lines(
    store: Store, first: dict[str, object], balance: Balance | None, sizes: dict[str, SizeRange]
) -> Iterator[str]:
    records, size, shards = store.index.records, store.index.bytes, store.index.shards
    yield store.folder.locate()
    mean = f", {format_size(size / records)} a record" if records else ""
    counts = f"{counted(records, 'record')} in {counted(len(shards), 'shard')}"
    yield f"{counts}, {format_size(size)}{mean}"
    if isinstance(store, DerivedStore):
        total = counted(store.base.index.records, "record")
        base = f"{store.base.folder.locate()}, which has {total}"
        own = ", ".join(store.derivation.columns)
        yield f"It is derived from {base}." + (f" Its own fields: {own}" if own else "")
    if store.plain_parts:
        yield "It has no index, so it can only be streamed. `recordio index` adds one."
    if store.index.fields:
        yield from ("", "Fields")
    width = max((len(printable(name)) for name in store.index.fields), default=0)
    for name, kind in store.index.fields.items():
        value = first.get(name)
        shape = f", the first of shape {value.shape}" if isinstance(value, np.ndarray) else ""
        shape = _size_text(kind, sizes[name]) if name in sizes else shape
        yield f"  {printable(name):{width}}  {printable(kind)}{shape}"
    if balance and balance.classes:
        title, *lines = _balance_lines(balance, records)
    else:
        lines = [f"  {label}  {name}" for label, name in enumerate(store.index.classes)]
        title = counted(len(lines), "class", "classes")
    if lines:
        yield from ("", title, *abridged(lines, " in --json"))


def _size_text(kind: str, size: SizeRange) -> str:
    axes = [str(least) if least == most else f"{least} to {most}" for least, most in size]
    if present_type(kind) == "image":
        return f", {axes[1]} wide and {axes[0]} high"
    if present_type(kind).startswith("list"):
        return f", of length {axes[0]}"
    return f", of shape ({', '.join(axes)}{',' if len(axes) == 1 else ''})"


def _balance_lines(balance: Balance, records: int) -> Iterator[str]:
    rows, total = balance.classes, balance.counted
    sizes = [row.records for row in rows]
    yield (
        f"{counted(len(rows), 'class', 'classes')} in {balance.field}, "
        f"of {min(sizes):,} to {max(sizes):,} records"
        + (f" in a sample of {total:,} (--exact counts all)" if total < records else "")
    )
    digits, width = max(len(str(row.label)) for row in rows), len(f"{max(sizes):,}")
    for row in rows:
        name = "" if row.name is None else f"  {row.name}"
        yield f"  {row.label:{digits}}  {row.records:{width},}  {row.records / total:6.1%}{name}"


def _statistics_lines(figures: Statistics, balance: Balance | None, records: int) -> Iterator[str]:
    sample = f", in a sample of {figures.counted:,} (--exact reads all)"
    yield from ("", f"Channels of {figures.field}{sample if figures.counted < records else ''}")
    for name, values in (("mean", figures.mean), ("std", figures.std)):
        unit = ", ".join(f"{value / 255:.4f}" for value in values)
        own = ", ".join(f"{value:.5g}" for value in values)
        yield f"  {name:4}  {own}" + f"  (from 0 to 1: {unit})" * figures.is_bytes
    if balance and balance.classes:
        rows = sorted(balance.classes, key=lambda row: -row.records)
        bars = _bars([(printable(row.name or row.label)[:24], row.records) for row in rows])
        yield from ("", "Classes, from the largest", *abridged(bars))
    for name, sides in (("Widths", figures.sizes[:, 1]), ("Heights", figures.sizes[:, 0])):
        step = int(np.ptp(sides)) // _BINS + 1
        counts = enumerate(np.bincount((sides - sides.min()) // step).tolist())
        bars = _bars([(f"from {sides.min() + at * step}", it) for at, it in counts])
        yield from ("", name, *bars)


def _bars(rows: list[tuple[str, int]]) -> list[str]:
    width, most = max(len(name) for name, _ in rows), max(count for _, count in rows) or 1
    return [f"  {name:{width}}  {'#' * -(-_BAR * count // most)} {count:,}" for name, count in rows]
