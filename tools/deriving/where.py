"""The records for which an SQL condition holds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import Indices, require
from recordio._format import is_bulky, present_type
from recordio._reading import Store, arrow_table, shapes_of
from recordio._tables import pyarrow

from ..contents import LABEL_NAMES

_NUMBER = "\1number"  # No field that a condition can name is called so.
# The condition can reach no file, and fetches no extension.
_CONFINED = dict.fromkeys(
    ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"), False
)


def records_where(store: Store, condition: str) -> Indices:
    duckdb, known = require("duckdb", "query"), _columns(store)
    # Reading a column costs time, and one whose name the condition lacks cannot be in it.
    named = [name for name in known if name.replace('"', '""').lower() in condition.lower()]
    columns = {name: known[name]() for name in named}
    table = pyarrow().table({_NUMBER: np.arange(store.index.records), **columns})
    try:
        with duckdb.connect(config=_CONFINED) as database:
            found = database.from_arrow(table).filter(condition).project(f'"{_NUMBER}"')
            return np.sort(found.fetchnumpy()[_NUMBER])
    except duckdb.Error as error:
        raise RecordError(
            f"--where: {str(error).splitlines()[0].rstrip('.')}. Write SQL, with 'text' in single "
            f'quotes and a name such as "class/label" in double ones. It can use: '
            f"{', '.join(known)}."
        ) from None


def _columns(store: Store) -> dict[str, Callable[[], Any]]:
    fields, classes = store.index.fields, store.index.classes
    known = {name: partial(_field, store, name) for name in fields if not is_bulky(fields[name])}
    further: dict[str, Callable[[], Any]] = {"record": partial(np.arange, store.index.records)}
    if label := next((name for name in LABEL_NAMES if name in known and classes), None):
        further["class"] = partial(_class_names, store, label)
    if image := next((name for name in fields if present_type(fields[name]) == "image"), None):
        further["height"], further["width"] = (partial(_side, store, image, it) for it in (0, 1))
    taken = {name.lower() for name in known}
    return known | {name: column for name, column in further.items() if name not in taken}


def _field(store: Store, name: str) -> Any:
    return arrow_table(store, [name])[name]


def _class_names(store: Store, field: str) -> Any:
    """A label that has no name gives NULL."""
    arrow, classes = pyarrow(), store.index.classes
    labels = _field(store, field).to_numpy()
    is_named = np.isin(labels, np.arange(len(classes)))
    places = arrow.array(np.where(is_named, labels, 0).astype(np.int32), mask=~is_named)
    names = [name.encode(errors="replace").decode() for name in classes]
    return arrow.array(names).take(places)


def _side(store: Store, field: str, axis: int) -> Any:
    shapes = shapes_of(store, field)
    sides = shapes[:, axis] if shapes.size else np.full(len(shapes), -1)
    return pyarrow().array(sides, mask=sides < 0)
