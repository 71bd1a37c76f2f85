"""merge: joins datasets, and gives them one class map."""

import functools
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recordio._common import RecordError
from recordio._format import (
    LABEL,
    LABEL_FIELDS,
    NONE,
    hot_labels,
    joined_type,
    multi_hot,
)
from recordio._mending.rewriting import STYLE_SAMPLES, identity, require_apart, style_of
from recordio._reading import Store, open_store, read_part
from recordio._storage import Location, Options
from recordio._writing import Deferred, pack


@dataclass(frozen=True)
class MergeResult:
    """What `merge` wrote. Label `n` of source `i` is now `label_maps[i][n]`."""

    records: int
    skipped: int
    classes: tuple[str, ...]
    label_maps: tuple[tuple[int, ...], ...]


def merge(
    sources: Iterable[Location],
    path: Location,
    *,
    label_fields: Sequence[str] | None = None,
    shard_size: int | str | None = None,
    on_error: str = "raise",
    overwrite: bool = False,
    progress: bool = False,
    storage_options: Options = None,
) -> MergeResult:
    """Write the records of each dataset in `sources`, in turn, as one dataset at `path`.

    Classes of the same name become one, and labels are renumbered to keep their meaning.
    `label_fields` names the fields that hold labels, if not "class/label" or "boxes_category".
    `on_error="skip"` leaves out records that do not fit and lists them in skipped.jsonl.
    """
    if isinstance(sources, str | os.PathLike):
        raise TypeError("sources is a list of datasets: write merge([first, second], path)")
    given = [open_store(source, True, storage_options) for source in sources]
    if not given:
        raise ValueError("sources is empty; give at least one dataset")
    require_apart([folder for store in given for folder in store.folders], path, storage_options)
    ((folder, times),) = Counter(identity(store.folder) for store in given).most_common(1)
    if times > 1:
        raise RecordError(f"{folder} is given twice, which would repeat its records.")
    stores = [store for store in given if store.index.fields] or given[:1]
    _require_same_fields(stores)
    classes, label_maps = _join_classes(stores)
    named = [label_fields] if isinstance(label_fields, str) else list(label_fields or ())
    labels = _label_fields(stores, named, classes)
    fingerprints = [store.index.fingerprint for store in stores]
    is_indexed = not any(store.plain_parts for store in stores)
    style = style_of(message for store in stores for message in _examples(store))
    packed = pack(
        _samples(label_maps, labels, classes),
        path,
        classes=classes,
        shard_size=shard_size,
        compression=style.compression,
        oneflow=style.oneflow,
        on_error=on_error,
        overwrite=overwrite,
        source_id=json.dumps([fingerprints, labels]) if is_indexed else None,
        progress=progress,
        storage_options=storage_options,
    )
    maps = tuple(tuple(label_maps.get(store, ())) for store in given)
    return MergeResult(packed.records, packed.skipped, tuple(classes), maps)


def _require_same_fields(stores: Sequence[Store]) -> None:
    # The first store with values in each field, since one that has only None fits any type.
    witnesses = dict.fromkeys(stores[0].index.fields, stores[0])
    for store in stores[1:]:
        for name in {**witnesses, **store.index.fields}:
            witness = witnesses.get(name, stores[0])
            expected, found = witness.index.fields.get(name), store.index.fields.get(name)
            if not (expected and found and joined_type(expected, found)):
                raise RecordError(
                    f"field {name!r} is {expected or 'absent'} in {witness.folder.locate()} but "
                    f"{found or 'absent'} in {store.folder.locate()}. "
                    "Pack both with the same fields."
                )
            if expected == NONE:
                witnesses[name] = store


def _join_classes(stores: Sequence[Store]) -> tuple[list[str], dict[Store, list[int]]]:
    """All the class names as they first appear, and each store's new label for each old one."""
    labels: dict[tuple[str, int], int] = {}
    label_maps: dict[Store, list[int]] = {store: [] for store in stores}
    for store, label_map in label_maps.items():
        # Two classes of one dataset may share a name, as ImageNet's two cranes do.
        seen: Counter[str] = Counter()
        for name in store.index.classes:
            seen[name] += 1
            label_map.append(labels.setdefault((name, seen[name]), len(labels)))
    return [name for name, _ in labels], label_maps


def _label_fields(stores: Sequence[Store], named: Sequence[str], classes: list[str]) -> list[str]:
    stores[0].decoder(named)  # Refuses an unknown field.
    names = sorted(set(named) or stores[0].index.fields.keys() & LABEL_FIELDS)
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
                "Name the field that holds them with --label-field (label_fields=)."
            )
    return names


def _examples(store: Store) -> list[bytes]:
    if store.plain_parts:
        return [next(read_part(store.folder, store.plain_parts[0], 0))[1]]
    step = max(1, store.index.records // STYLE_SAMPLES)
    return store.shards.messages(np.arange(0, store.index.records, step))


def _samples(
    label_maps: dict[Store, list[int]], labels: list[str], classes: list[str]
) -> Iterator[Deferred]:
    for store, label_map in label_maps.items():
        changing = [] if label_map == list(range(len(classes))) else labels
        location = store.folder.locate()
        for number, record in enumerate(store):
            load = functools.partial(_relabelled, record, changing, label_map, len(classes))
            yield Deferred(f"{location}: record {number}", load)


def _relabelled(
    record: dict[str, object], names: list[str], label_map: list[int], classes: int
) -> dict[str, object]:
    changed = dict(record)
    for name in names:
        if (labels := hot_labels(record[name], label_map)) is None:
            changed[name] = _new_labels(record[name], name, label_map)
        else:
            changed[name] = multi_hot([label_map[label] for label in labels], classes)
    return changed


def _new_labels(value: object, name: str, label_map: list[int]) -> object:
    if value is None:
        return None
    if isinstance(value, list):
        return [_new_labels(item, name, label_map) for item in value]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
        labels = [_new_label(label, label_map) for label in value.ravel().tolist()]
        if max(labels, default=0) > np.iinfo(value.dtype.name).max:
            raise RecordError(f"its new label {max(labels)} does not fit {value.dtype}")
        array = np.array(labels, value.dtype).reshape(value.shape)
        return array if isinstance(value, np.ndarray) else array[()]
    if type(value) is not int:
        raise RecordError(f"field {name!r} does not hold class numbers")
    return _new_label(value, label_map)


def _new_label(label: int, label_map: list[int]) -> int:
    if label >= len(label_map):
        raise RecordError(f"its label {label} is not one of its {len(label_map)} classes")
    return label_map[label] if label >= 0 else label  # A negative one stands for no class.
