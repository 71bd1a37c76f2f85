"""derive: a dataset that selects from another and adds columns, without copying it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recordio._common import Indices, RecordError, Value
from recordio._format import (
    INDEX_NAME,
    LABEL_FIELDS,
    OWN_FILE,
    WORK_FOLDER,
    Base,
    Derivation,
    DerivedDatasetError,
    load_index,
)
from recordio._reading import MOST_BASES, Store, open_store, require_index, work_files
from recordio._storage import Folder, LocalFolder, Location, Options, open_folder
from recordio._writing.builder import checked_classes
from recordio._writing.existing import contents
from recordio._writing.labels import check_kept_labels
from recordio._writing.own_columns import write_column, write_numbers


def derive(
    base: Location,
    path: Location,
    *,
    keep: Sequence[int] | Any | None = None,
    columns: Mapping[str, Value] | None = None,
    classes: Sequence[str] | None = None,
    overwrite: bool = False,
    storage_options: Options = None,
) -> None:
    """Write a small dataset at `path` that stands for some of `base`, with further columns.

    `keep` lists record numbers of the base in the order wanted, or has a bool for each record.
    Each of `columns` is a list or an array with a value for each kept record, and adds or replaces
    a field. `classes` replaces the class names. `overwrite` replaces a derived dataset, and no
    other. The base is never written to, and must stay where it is, relative to `path`.
    """
    store, folder = open_store(base, True, storage_options), open_folder(path, storage_options)
    with staged(store, folder, keep, columns or {}, classes, overwrite) as commit:
        commit()


@contextlib.contextmanager
def staged(
    base: Store,
    folder: Folder,
    keep: Any,
    columns: Mapping[str, Value],
    classes: Sequence[str] | None,
    overwrite: bool,
) -> Iterator[Callable[[], None]]:
    """Writes all but the index, and gives the call that commits it."""
    require_index(base)
    named = Base(_way_to(base, folder), len(base.index.shards), base.index.fingerprint)
    kept = None if keep is None else _record_numbers(keep, base.index.records)
    count = base.index.records if kept is None else len(kept)
    names = base.index.classes if classes is None else checked_classes(classes)
    if names and not 0 < len(base.index.classes) <= len(names):
        for name in (base.index.fields.keys() & LABEL_FIELDS) - columns.keys():
            check_kept_labels(base, name, kept, len(names))
    _files_in_use(folder, overwrite)  # Before the lock, which writes to it.
    with folder.lock(WORK_FOLDER):
        in_use = _files_in_use(folder, overwrite)
        try:
            fields, own = dict(base.index.fields), {}
            for name, values in columns.items():
                own[name] = write_column(folder, name, values, count, fields, names)
            numbers = None if kept is None else write_numbers(folder, kept)
            derivation = Derivation(count, fields, names, named, numbers, own)

            def commit() -> None:
                in_use.update(derivation.files)  # A write that seems to fail may have happened.
                folder.write(INDEX_NAME, derivation.to_json().encode(), WORK_FOLDER)
                in_use.intersection_update(derivation.files)

            yield commit
        finally:
            for name in {*filter(OWN_FILE.fullmatch, folder.names())} - in_use:
                folder.remove(name)
            for name in work_files(folder):  # A killed command may have left some.
                folder.remove(name)


def _way_to(base: Store, folder: Folder) -> str:
    for each in base.folders:
        if (way := each.way_to(folder)) is not None and way.split("/")[0] != "..":
            raise RecordError(
                f"{folder.locate()} would be written into {each.locate()}, which it is derived "
                "from. Choose a folder beside it."
            )
    if len(base.folders) > MOST_BASES:
        raise RecordError(
            f"{base.folder.locate()} lies on {MOST_BASES} bases, which is the limit. Copy it with "
            "`recordio merge`, and derive from the copy."
        )
    if (way := folder.way_to(base.folder)) is None and isinstance(base.folder, LocalFolder):
        raise RecordError(
            f"{folder.locate()} cannot name the local folder {base.folder.locate()} as its base. "
            "Upload the base first."
        )
    return way or base.folder.locate()


def _record_numbers(keep: Any, records: int) -> Indices:
    numbers = np.asarray(keep if hasattr(keep, "__array__") else list(keep))
    if isinstance(keep, set | frozenset):
        numbers.sort()
    if numbers.dtype == bool and numbers.shape == (records,):
        return np.flatnonzero(numbers)
    if numbers.ndim != 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise ValueError(
            f"keep lists record numbers, or has a bool for each of the {records:,} records, but "
            f"this is {numbers.dtype} of shape {numbers.shape}"
        )
    ordered = np.sort(numbers, kind="stable")
    for number in [*ordered[:1], *ordered[-1:]]:
        if not 0 <= number < records:
            raise ValueError(f"keep has {number}, but the base has {records:,} records")
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise ValueError(f"keep has {repeated[0]} twice, which would repeat that record")
    return numbers.astype(np.int64)


def _files_in_use(folder: Folder, overwrite: bool) -> set[str]:
    """Refuses a folder that holds anything but a derived dataset, whole or unfinished."""
    names = contents(folder)
    others = {name for name in names if not OWN_FILE.fullmatch(name)}
    others |= {name for name in work_files(folder) if name.endswith(".json")}  # Of a pack.
    if not others:
        return set()
    if overwrite and INDEX_NAME in others:
        try:
            load_index(folder)
        except DerivedDatasetError:
            return names
    raise RecordError(
        f"{folder.locate()} is not empty: it holds {min(others)!r}. Choose another folder. Only a "
        "derived dataset can be overwritten (--overwrite)."
    )
