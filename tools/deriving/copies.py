"""Finds the records that repeat another, and writes their list and their contact sheet."""

from __future__ import annotations

import csv
import hashlib
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from recordio import ImageError, RecordError
from recordio._common import Array, Indices, Value, printable, record_bar
from recordio._format import is_bulky, present_type
from recordio._reading import Store, values_of
from recordio._tables import exact_json

from ..contents import as_image, sheet_of
from .keys import text_fields
from .likeness import PRINT, alike_pairs, print_of
from .lists import DATASET, dataset_mark, guarded

_FACTS = np.dtype(
    [("digest", "V16"), ("is_there", "?"), ("pixels", "i8"), ("bytes", "i8"), ("print", PRINT)]
)
_NAME_FIELDS = "filename", "__key__"
_PAIRS_SHOWN, _TILE, _TILES_ACROSS = 48, 160, 8


@dataclass
class Copies:
    """Each of `records`, in `store`, repeats that of `originals`, in `other`."""

    store: Store
    other: Store
    fields: tuple[str, str]
    records: Indices
    originals: Indices
    are_equal: Array

    def as_csv(self) -> bytes:
        (heading, names), (_, other_names) = _names(self.store), _names(self.other)
        writer = csv.writer(text := io.StringIO())
        writer.writerow(["record", heading, "match", "copy_of", f"copy_of_{heading}", DATASET])
        rows = zip(self.records.tolist(), self.are_equal, self.originals.tolist(), strict=True)
        for record, is_equal, original in rows:
            name, other = (
                guarded(printable(it or "")) for it in (names[record], other_names[original])
            )
            match = "equal" if is_equal else "similar"
            writer.writerow([record, name, match, original, other, dataset_mark(self.store)])
        return text.getvalue().encode("utf-8-sig")  # Without the mark, Excel misreads accents.

    def as_sheet(self) -> bytes | None:
        """Pairs side by side. Those that are only similar come first, as they want a look."""
        tiles = []
        for at in np.argsort(self.are_equal, kind="stable")[:_PAIRS_SHOWN]:
            record, original = int(self.records[at]), int(self.originals[at])
            relation = "equals" if self.are_equal[at] else "is like"
            tiles += [
                (as_image(_value(self.store, self.fields[0], record)), f"{record} {relation}"),
                (as_image(_value(self.other, self.fields[1], original)), str(original)),
            ]
        if not tiles or not all(image for image, _ in tiles):
            return None
        pixels = (image.decode() for image, _ in tiles if image)
        return sheet_of(pixels, [caption for _, caption in tiles], _TILE, _TILES_ACROSS)


def _value(store: Store, field: str, record: int) -> Value:
    return store.rows(np.array([record]), store.decoder([field]))[0][0]


def _names(store: Store) -> tuple[str, Array]:
    for name in _NAME_FIELDS:
        if name in text_fields(store):
            return name, values_of(store, name)
    return "filename", np.full(store.index.records, "")


def find_copies(
    store: Store, other: Store | None, field: str | None, threads: int, progress: bool
) -> Copies:
    """The records that repeat a larger or earlier one or, with `other`, any of that dataset's."""
    stores = [store] if other is None else [other, store]
    fields = [field or _likeliest_field(each) for each in stores]
    pairs = zip(stores, fields, strict=True)
    facts = np.concatenate([_facts_of(each, name, threads, progress) for each, name in pairs])
    places, start = np.arange(len(facts)), 0 if other is None else other.index.records
    order = np.lexsort((-facts["bytes"], -facts["pixels"], places >= start))
    parents = np.empty_like(places)
    parents[order] = order[_first_alike(facts[order])]
    is_copy = parents != places if other is None else (places >= start) & (parents < start)
    copies, originals = places[is_copy], parents[is_copy]
    are_equal = facts["digest"][copies] == facts["digest"][originals]
    return Copies(store, stores[0], (fields[-1], fields[0]), copies - start, originals, are_equal)


def _first_alike(facts: Array) -> Indices:
    """For each value, the place of the first that it repeats, or else its own."""
    _, firsts, own = np.unique(facts["digest"], return_index=True, return_inverse=True)
    places = np.arange(len(facts))
    parents = np.where(facts["is_there"], firsts[own], places)
    distinct = np.flatnonzero(parents == places)
    for earlier, later in alike_pairs(facts["print"][distinct]):
        np.minimum.at(parents, distinct[later], distinct[earlier])
    while (parents != parents[parents]).any():  # A copy of a copy repeats the first.
        parents = parents[parents]
    return parents


def _likeliest_field(store: Store) -> str:
    fields = store.index.fields
    images = [name for name in fields if present_type(fields[name]) == "image"]
    if found := images or [name for name in fields if is_bulky(fields[name])]:
        return found[0]
    raise RecordError(
        f"{store.folder.locate()} has no images, bytes or arrays. Give --field one of "
        f"{list(fields)}."
    )


def _facts_of(store: Store, field: str, threads: int, progress: bool) -> Array:
    total, step = store.count_records(), store.records_per_scan
    facts, work = np.zeros(total, _FACTS), partial(_fill, store, field)
    with ThreadPoolExecutor(threads) as pool, record_bar(0, total, progress) as bar:
        for starts in _batched(range(0, total, step), 16 * threads):
            for count in pool.map(work, starts, [facts[at : at + step] for at in starts]):
                bar.update(count)
    return facts


def _batched(starts: range, size: int) -> Iterator[range]:
    """A pool takes all its tasks at once, and so would outlast a failure or Ctrl-C."""
    return (starts[at : at + size] for at in range(0, len(starts), size))


def _fill(store: Store, field: str, start: int, facts: Array) -> int:
    rows = store.rows(np.arange(start, start + len(facts)), store.decoder([field]))
    for at, (value,) in enumerate(rows):
        if value is None:
            continue
        image = as_image(value)
        data = image.data if image else value
        data = data if image or type(data) is bytes else exact_json(data).encode()
        facts["digest"][at], facts["is_there"][at] = hashlib.sha256(data).digest()[:16], True
        if not image:
            continue
        facts["pixels"][at], facts["bytes"][at] = image.width * image.height, len(data)
        try:
            facts["print"][at] = print_of(image)
        except ImageError as error:
            raise ImageError(f"record {start + at} of {store.folder.locate()}: {error}") from None
    return len(facts)
