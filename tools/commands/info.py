"""`recordio info`: what a dataset holds."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator

import click
import numpy as np

from recordio._common import counted, printable
from recordio._format import present_type
from recordio._reading import Store
from recordio._storage import Options

from ..contents import Balance, SizeRange, class_balance, size_ranges
from .options import storage_option
from .terminal import abridged, format_size, say


@click.command()
@click.argument("dataset")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--exact", is_flag=True, help="Count classes in all records, not in a sample.")
@storage_option
def info(dataset: str, as_json: bool, exact: bool, storage_options: Options) -> None:
    """Print the fields, counts, sizes and class balance of DATASET."""
    store = Store(dataset, True, storage_options)
    records = store.count_records()
    index = store.index
    first = store.records(np.arange(1), store.decoder(None))[0] if records else {}
    balance, sizes = class_balance(store, first, exact), size_ranges(store, exact)
    if not as_json:
        say(*_lines(store, first, balance, sizes))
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
    }
    click.echo(json.dumps(summary, indent=2))


def _lines(
    store: Store, first: dict[str, object], balance: Balance | None, sizes: dict[str, SizeRange]
) -> Iterator[str]:
    records, size, shards = store.index.records, store.index.bytes, store.index.shards
    yield store.folder.locate()
    mean = f", {format_size(size / records)} a record" if records else ""
    counts = f"{counted(records, 'record')} in {counted(len(shards), 'shard')}"
    yield f"{counts}, {format_size(size)}{mean}"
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
