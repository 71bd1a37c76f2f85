"""`recordio merge`: joins datasets, and gives them one class map."""

from __future__ import annotations

import functools
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np

from recordio import RecordError
from recordio._format import SKIPPED_NAME
from recordio._reading import Store, read_part
from recordio._storage import Options
from recordio._writing import Deferred

from .. import rewriting
from ..multi_hot import hot_labels, multi_hot
from ..options import storage_option
from ..terminal import counted, printable
from ..values import BOX_LABELS, LABEL


@click.command()
@click.argument("sources", metavar="SRC...", nargs=-1, required=True)
@click.argument("out")
@click.option(
    "--label-field",
    "label_fields",
    metavar="NAME",
    multiple=True,
    help=f"A field of class numbers, if not {LABEL} or {BOX_LABELS}. Repeatable.",
)
@click.option(
    "--on-error",
    type=click.Choice(["raise", "skip"]),
    default="raise",
    help=f"Stop at a record that does not fit, or list it in {SKIPPED_NAME}.",
)
@rewriting.shard_size_option
@rewriting.overwrite_option
@storage_option
def merge(
    sources: tuple[str, ...],
    out: str,
    label_fields: tuple[str, ...],
    on_error: str,
    shard_size: int,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """Join datasets under one class map.

    The records of each SRC go into OUT in turn. Classes of the same name become one, and every
    label keeps its meaning.
    """
    stores = [Store(source, True, storage_options) for source in sources]
    rewriting.require_apart([store.folder for store in stores], out, storage_options)
    ((folder, times),) = Counter(rewriting.identity(s.folder) for s in stores).most_common(1)
    if times > 1:
        raise RecordError(f"{folder} is given twice, which would repeat its records.")
    stores = [store for store in stores if store.index.fields] or stores[:1]
    _require_same_fields(stores)
    classes, label_maps = _join_classes(stores)
    labels = _label_fields(stores, label_fields, classes)
    fingerprints = [store.index.fingerprint for store in stores]
    is_indexed = not any(store.plain_parts for store in stores)
    result = rewriting.rewrite(
        _samples(stores, label_maps, labels, classes),
        out,
        itertools.chain.from_iterable(map(_examples, stores)),
        classes=classes,
        shard_size=shard_size,
        on_error=on_error,
        overwrite=overwrite,
        source_id=json.dumps([fingerprints, labels]) if is_indexed else None,
        storage_options=storage_options,
    )
    for store, label_map in zip(stores, label_maps, strict=True):
        if changed := sum(old != new for old, new in enumerate(label_map)):
            name = printable(store.folder.locate())
            click.echo(f"Renumbered {counted(changed, 'class', 'classes')} of {name}")
    click.echo(
        f"Merged {counted(result.records, 'record')} and "
        f"{counted(len(classes), 'class', 'classes')} into {printable(out)}"
    )
    if result.skipped:
        click.echo(f"Skipped {counted(result.skipped, 'record')}, listed in its {SKIPPED_NAME}")


def _require_same_fields(stores: Sequence[Store]) -> None:
    expected = stores[0].index.fields
    for store in stores[1:]:
        found = store.index.fields
        for name in {**expected, **found}:
            if found.get(name) != expected.get(name):
                raise RecordError(
                    f"field {name!r} is {expected.get(name, 'absent')} in "
                    f"{stores[0].folder.locate()} but {found.get(name, 'absent')} in "
                    f"{store.folder.locate()}. Pack both with the same fields."
                )


def _join_classes(stores: Sequence[Store]) -> tuple[list[str], list[list[int]]]:
    """All the class names as they first appear, and each store's new label for each old one."""
    labels: dict[tuple[str, int], int] = {}
    label_maps = []
    for store in stores:
        # Two classes of one dataset may share a name, as ImageNet's two cranes do.
        seen: Counter[str] = Counter()
        label_map = []
        for name in store.index.classes:
            seen[name] += 1
            label_map.append(labels.setdefault((name, seen[name]), len(labels)))
        label_maps.append(label_map)
    return [name for name, _ in labels], label_maps


def _label_fields(stores: Sequence[Store], named: Sequence[str], classes: list[str]) -> list[str]:
    stores[0].decoder(named)  # Refuses an unknown field.
    names = sorted(set(named) or stores[0].index.fields.keys() & {LABEL, BOX_LABELS})
    for store in stores:
        own, location = store.index.classes, store.folder.locate()
        if classes and not own:
            raise RecordError(
                f"{location} has no class names, so its labels cannot be matched to the others'. "
                "Pack it with its class names."
            )
        if not names and own != classes[: len(own)]:
            raise RecordError(
                f"the labels of {location} must be renumbered, but it has no field {LABEL!r}. "
                "Name the field that holds them with --label-field."
            )
    return names


def _examples(store: Store) -> list[bytes]:
    if store.plain_parts:
        return [next(read_part(store.folder, store.plain_parts[0], 0))[1]]
    step = max(1, store.index.records // rewriting.STYLE_SAMPLES)
    return store.shards.messages(np.arange(0, store.index.records, step))


def _samples(
    stores: Sequence[Store], label_maps: list[list[int]], labels: list[str], classes: list[str]
) -> Iterator[Deferred]:
    for store, label_map in zip(stores, label_maps, strict=True):
        changing = [] if label_map == list(range(len(classes))) else labels
        location = store.folder.locate()
        for number, record in enumerate(store):
            load = functools.partial(_relabelled, record, changing, label_map, len(classes))
            yield Deferred(f"{location}: record {number}", load)


def _relabelled(
    record: dict[str, Any], names: list[str], label_map: list[int], classes: int
) -> dict[str, Any]:
    changed = dict(record)
    for name in names:
        if (labels := hot_labels(record[name], label_map)) is None:
            changed[name] = _new_labels(record[name], name, label_map)
        else:
            changed[name] = multi_hot([label_map[label] for label in labels], classes)
    return changed


def _new_labels(value: Any, name: str, label_map: list[int]) -> Any:
    if isinstance(value, list):
        return [_new_labels(item, name, label_map) for item in value]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
        labels = _new_labels(value.ravel().tolist(), name, label_map)
        if max(labels, default=0) > np.iinfo(value.dtype.name).max:
            raise RecordError(f"its new label {max(labels)} does not fit {value.dtype}")
        array = np.array(labels, value.dtype).reshape(value.shape)
        return array if isinstance(value, np.ndarray) else array[()]
    if type(value) is not int:
        raise RecordError(f"field {name!r} does not hold class numbers")
    if value >= len(label_map):
        raise RecordError(f"its label {value} is not one of its {len(label_map)} classes")
    return label_map[value] if value >= 0 else value  # A negative one stands for no class.
