"""The records that a user's list names."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

import numpy as np

from recordio import RecordError
from recordio._common import Array, Value
from recordio._reading import Store

from ..sources import Scratch, TableFile, TextFlags, is_text_table, open_tables
from .keys import RECORD, match, text_fields, unmatched_note
from .whole_table import all_columns, as_list

DATASET = "dataset"  # The column in which `duplicates` says which dataset its numbers count.

_FORMULA = re.compile(r"\s*[=+\-@']")


def guarded(text: str) -> str:
    """For a CSV cell, which a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def dataset_mark(store: Store) -> str:
    return f"recordio-{store.index.fingerprint[:12]}"


def listed_records(
    store: Store, location: str, field: str, encoding: str | None, scratch: Scratch
) -> tuple[Array, list[str]]:
    """A bool for each record, and notes. The file has a key a line, or a column for `field`."""
    file = TableFile(scratch.input(location), encoding)
    keys: Sequence[Value]
    if is_text_table(file) and not _is_headed(file, field):
        lines = (line.strip() for line in file.lines())
        keys = [re.sub(r'^"(.*)"$', r"\1", it) for it in lines if it]
    else:
        keys = _column(store, location, file, field, scratch)
    places, compared = match(store, field, list(dict.fromkeys(keys)))
    notes, used = unmatched_note(file.name, field, compared, places), places[places >= 0]
    if not keys:
        notes.append(f"Warning: {file.name} lists no records.")
    if (counts := np.bincount(used)).max(initial=0) > 1:
        notes.append(
            f"Keys in {file.name} match several records each, and stand for them all: "
            f"{compared[counts.argmax()]!r:.80} matches {counts.max():,}."
        )
    return places >= 0, notes


def _is_headed(file: TableFile, field: str) -> bool:
    heading = re.compile(rf'(^|.*[,;\t|])\s*"?{re.escape(field)}"?\s*($|[,;\t|])')
    return any(map(heading.match, itertools.islice(file.lines(), 5)))


def _column(
    store: Store, location: str, file: TableFile, field: str, scratch: Scratch
) -> list[Value]:
    flags = TextFlags(file.encoding, likely_text=text_fields(store))
    source, _ = open_tables([location], flags, scratch, may_be_empty=True)
    if not len(source):
        return []
    columns = all_columns(source, file.name)
    if field not in columns:
        raise RecordError(f"{file.name} has no column {field!r}. Give --on one of {list(columns)}.")
    marks = {it for it in as_list(columns.get(DATASET, [])) if str(it).startswith("recordio-")}
    if field == RECORD and marks - {dataset_mark(store)}:
        raise RecordError(
            f"{file.name} numbers the records of another dataset than {store.folder.locate()}. "
            "Use it on that one, or match by name with --on filename."
        )
    keys = as_list(columns[field])
    return [it.removeprefix("'") if isinstance(it, str) else it for it in keys] if marks else keys
