"""A dataset as one Parquet file."""

from __future__ import annotations

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import Value, record_bar
from recordio._format import present_type
from recordio._reading import Store, values_of
from recordio._tables import JSON, Form, Survey, arrow_array, pyarrow, schema_for

from .values import LABEL_NAMES

_GROUP_BYTES, _GROUP_ROWS = 16 << 20, 65_536
_EVIDENT = ("bool", "bytes", "float", "image")  # Their forms need no look at the values.


def export_parquet(store: Store, path: str, progress: bool) -> list[str]:
    """Returns the fields that hold JSON. The file appears whole or not at all."""
    parquet = pyarrow("parquet")
    store.count_records()
    forms = _forms(store, progress)
    try:
        schema = schema_for(forms, store.index.classes, _class_field(store))
    except UnicodeEncodeError as error:
        raise RecordError(f"Parquet cannot hold the name {error.object!r}. Rename it.") from None
    unfinished = f"{path}.{uuid.uuid4().hex[:8]}.unfinished"
    plain = [name for name, form in forms.items() if form in ("str", "int", "bool")]
    options = {"use_dictionary": plain, "write_statistics": plain, "write_page_checksum": True}
    try:
        with parquet.ParquetWriter(unfinished, schema, write_batch_size=16, **options) as writer:
            for columns in _groups(store, list(forms), progress):
                arrays = [arrow_array(columns[name], form) for name, form in forms.items()]
                writer.write_table(pyarrow().table(arrays, schema=schema))
        os.replace(unfinished, path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise RecordError(f"cannot write {path}: {cause}. Check the folder and its room.") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(unfinished)
    return [name for name, form in forms.items() if _has_json(form)]


def _groups(store: Store, names: list[str], progress: bool) -> Iterator[dict[str, list[Value]]]:
    index, decoder = store.index, store.decoder(names)
    step = min(_GROUP_ROWS, _GROUP_BYTES * index.records // max(index.bytes, 1) + 1)
    with record_bar(0, index.records, progress) as bar:
        for start in range(0, index.records, step):
            rows = store.rows(np.arange(start, min(start + step, index.records)), decoder)
            yield dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
            bar.update(len(rows))


def _forms(store: Store, progress: bool) -> dict[str, Form]:
    kinds = {name: present_type(kind) for name, kind in store.index.fields.items()}
    is_ours = all(shard.checksummed for shard in store.index.shards)
    surveys = {name: Survey() for name, kind in kinds.items() if not (is_ours and kind in _EVIDENT)}
    for columns in _groups(store, list(surveys), progress) if surveys else ():
        for name, survey in surveys.items():
            survey.see(columns[name])
    return {name: surveys[name].form if name in surveys else kind for name, kind in kinds.items()}


def _class_field(store: Store) -> str | None:
    """The field that Hugging Face can take for a ClassLabel, which needs distinct names."""
    fields, classes = store.index.fields, store.index.classes
    name = next((it for it in LABEL_NAMES if present_type(fields.get(it, "")) == "int"), None)
    if name is None or not classes or len(set(classes)) < len(classes):
        return None
    labels = values_of(store, name)
    return name if labels.dtype != object and labels.max() < len(classes) else None


def _has_json(form: Any) -> bool:
    if isinstance(form, list) and form[0] in ("list", "dict"):
        return any(map(_has_json, form[1].values() if form[0] == "dict" else form[1:]))
    return bool(form == JSON)
