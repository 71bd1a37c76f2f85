"""`recordio info`: what a dataset holds."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

from recordio._common import counted, derive_key, permute
from recordio._format import BOX_LABELS, FORMAT_VERSION, LABEL, hot_labels
from recordio._reading import Store
from recordio._storage import Options

from ..options import storage_option
from ..terminal import format_size, printable
from ..values import as_label, class_name, label_field

_READ_BYTES, _READ_RECORDS, _LEAST_RECORDS = 256 * 10**6, 200_000, 100
_MOST_CLASS_LINES = 20
_MOST_UNNAMED_CLASSES = 10_000  # More different numbers than this are no classes.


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
    first = store.whole_record(0, store.shards.message(0), store.decoder(None)) if records else {}
    summary = {
        "location": store.folder.locate(),
        "version": FORMAT_VERSION,
        "indexed": not store.plain_parts,
        "records": records,
        "bytes": index.bytes,
        "fields": index.fields,
        "classes": index.classes,
        "balance": _balance(store, _counted_field(first, index.classes), exact),
        "shards": [{"name": s.name, "records": s.records, "bytes": s.bytes} for s in index.shards],
    }
    if as_json:
        click.echo(json.dumps(summary, indent=2))
    else:
        for line in _lines(summary, first):
            click.echo(printable(line))


def _counted_field(record: dict[str, Any], classes: list[str]) -> str | None:
    if hot_labels(record.get(LABEL), classes) is not None:
        return LABEL
    return label_field(record) or _box_labels_field(record)


def _box_labels_field(record: dict[str, Any]) -> str | None:
    return BOX_LABELS if isinstance(record.get(BOX_LABELS), np.ndarray) else None


def _labels_in(record: dict[str, Any], field: str, classes: list[str]) -> set[int | None]:
    """An image counts once for each class that it shows."""
    if (labels := hot_labels(record.get(field), classes)) is not None:
        return set(labels)
    if field == _box_labels_field(record):
        return set(map(as_label, record[field].ravel()))
    return {as_label(record.get(field))}


def _balance(store: Store, field: str | None, exact: bool) -> dict[str, Any] | None:
    if field is None:
        return None
    index, decoder, step = store.index, store.decoder(None), store.records_per_read
    affordable = min(_READ_RECORDS, _READ_BYTES * index.records // index.bytes)
    size = index.records if exact else min(index.records, max(affordable, _LEAST_RECORDS))
    numbers = np.arange(size)
    if size < index.records:
        numbers = np.sort(permute(numbers, index.records, derive_key("info")))
    # Plain OneFlow records need not all have the field.
    is_plain = not index.shards[0].checksummed
    decoder = decoder if is_plain else store.decoder([field])
    counts: Counter[int | None] = Counter(dict.fromkeys(range(len(index.classes)), 0))
    for start in range(0, size, step):
        batch = numbers[start : start + step]
        for number, message in zip(batch.tolist(), store.shards.messages(batch), strict=True):
            record = store.whole_record(number, message, decoder)
            counts.update(_labels_in(record, field, index.classes))
        if len(counts) > len(index.classes) + _MOST_UNNAMED_CLASSES:
            return None
    rows = [
        {"label": label, "name": class_name(label, index.classes), "records": counts[label]}
        for label in sorted(label for label in counts if label is not None)
    ]
    return {"field": field, "counted": size, "classes": rows}


def _lines(summary: dict[str, Any], first: dict[str, Any]) -> Iterator[str]:
    records, size, shards = summary["records"], summary["bytes"], summary["shards"]
    yield summary["location"]
    mean = f", {format_size(size / records)} a record" if records else ""
    counts = f"{counted(records, 'record')} in {counted(len(shards), 'shard')}"
    yield f"{counts}, {format_size(size)}{mean}"
    if not summary["indexed"]:
        yield "It has no index, so it can only be streamed. `recordio index` adds one."
    if summary["fields"]:
        yield ""
        yield "Fields"
    width = max((len(printable(name)) for name in summary["fields"]), default=0)
    for name, kind in summary["fields"].items():
        value = first.get(name)
        shape = f", the first of shape {value.shape}" if isinstance(value, np.ndarray) else ""
        yield f"  {printable(name):{width}}  {kind}{shape}"
    if summary["balance"]:
        yield from _balance_lines(summary["balance"], records)
    elif classes := summary["classes"]:
        yield ""
        yield counted(len(classes), "class", "classes")
        yield from _abridged([f"  {label}  {name}" for label, name in enumerate(classes)])


def _balance_lines(balance: dict[str, Any], records: int) -> Iterator[str]:
    rows, total = balance["classes"], balance["counted"]
    if not rows:
        return
    sizes = [row["records"] for row in rows]
    yield ""
    yield (
        f"{counted(len(rows), 'class', 'classes')} in {balance['field']}, "
        f"of {min(sizes):,} to {max(sizes):,} records"
        + (f" in a sample of {total:,} (--exact counts all)" if total < records else "")
    )
    digits, width = max(len(str(row["label"])) for row in rows), len(f"{max(sizes):,}")
    yield from _abridged(
        [
            f"  {row['label']:{digits}}  {row['records']:{width},}  {row['records'] / total:6.1%}"
            + ("" if row["name"] is None else f"  {row['name']}")
            for row in rows
        ]
    )


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) <= _MOST_CLASS_LINES:
        return lines
    half = _MOST_CLASS_LINES // 2
    return [*lines[:half], f"  ... {len(lines) - 2 * half:,} more in --json", *lines[-half:]]
