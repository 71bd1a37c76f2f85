"""Matches the keys in a user's file with a dataset's records."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from recordio import RecordError
from recordio._common import Indices, Value, counted
from recordio._format import is_bulky, present_type
from recordio._reading import Store, values_of

from ..sources import composed, whole_number

RECORD = "record"  # As a key, a record's number, unless a field is called so.


def keys_of(store: Store, field: str) -> list[Value]:
    if field == RECORD and field not in store.index.fields:
        return list(range(store.index.records))
    store.decoder([field])  # Refuses an unknown field.
    if is_bulky(kind := store.index.fields[field]):
        raise RecordError(
            f"field {field!r} is {kind}, so it makes no key. Choose a number or text."
        )
    return list(values_of(store, field).tolist())


def text_fields(store: Store) -> list[str]:
    return [name for name, kind in store.index.fields.items() if present_type(kind) == "str"]


def _comparable(keys: Sequence[Value], as_text: bool) -> list[Value]:
    """Files spell a number as text, a text as a number, and an accent in two ways."""
    kinds = set(map(type, keys))
    if not as_text and str not in kinds:
        return list(keys)
    if not as_text:
        numbers = [whole_number(key.strip()) if isinstance(key, str) else None for key in keys]
        return [key if it is None else it for key, it in zip(keys, numbers, strict=True)]
    if kinds == {str} and all(map(str.isascii, keys)):
        return list(keys)
    return [None if key is None else composed(str(key)) for key in keys]


def match(store: Store, field: str, keys: Sequence[Value]) -> tuple[Indices, list[Value]]:
    """For each record the place of its key, or -1; and the keys in the form that was compared."""
    as_text = field in text_fields(store)
    if {list, dict, np.ndarray} & set(map(type, keys)):
        raise RecordError(f"the keys for {field!r} hold lists. Give each row a number or a text.")
    keys = _comparable(keys, as_text)
    places = dict(zip(keys, range(len(keys)), strict=True))
    places.pop(None, None)
    own = _comparable(keys_of(store, field), as_text)
    return np.fromiter(map(places.get, own, itertools.repeat(-1)), np.int64, len(own)), keys


def unmatched_note(file: str, field: str, keys: Sequence[Value], places: Indices) -> list[str]:
    """Refuses a file of which no key matches."""
    is_used = np.zeros(len(keys) + 1, bool)
    is_used[places] = True
    unused = [keys[place] for place in np.flatnonzero(~is_used[:-1]).tolist()]
    examples = ", ".join(f"{key!r:.80}" for key in unused[:5]) + ", ..." * (len(unused) > 5)
    if keys and len(unused) == len(keys):
        raise RecordError(
            f"no key in {file} is the {field} of a record: {examples}. Name the right field with "
            "--on; `recordio show` prints a record's."
        )
    verb = "matches" if len(unused) == 1 else "match"
    note = f"Warning: {counted(len(unused), 'key')} in {file} {verb} no record: {examples}"
    return [note] if unused else []
