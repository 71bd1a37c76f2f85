"""`recordio show`: prints records."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice

import click
import numpy as np

from recordio import Image, Reader, RecordError
from recordio._common import counted, printable
from recordio._format import hot_labels
from recordio._storage import Options

from ..contents import as_image, as_label, class_name, label_field, to_json
from .options import storage_option
from .terminal import format_size, say

_MOST_CHARACTERS, _MOST_BYTES, _MOST_ITEMS = 200, 48, 12


# Unknown options are let through, since a negative index looks like one.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("dataset")
@click.argument("indices", metavar="[INDEX]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print whole values, a JSON object a line.")
@storage_option
def show(dataset: str, indices: tuple[str, ...], as_json: bool, storage_options: Options) -> None:
    """Print the records of DATASET at INDEX..., or its first. -1 is the last."""
    for text in indices:
        if not re.fullmatch(r"-?[0-9]{1,20}", text):
            raise click.UsageError(f"{text!r} is neither a record's index nor an option")
    with Reader(dataset, storage_options=storage_options) as reader:
        for number, record in _records(reader, list(map(int, indices)) or [0]):
            if as_json:
                values = {name: to_json(as_image(value) or value) for name, value in record.items()}
                click.echo(json.dumps(values))
            else:
                _print_record(number, record, reader.classes)


def _records(reader: Reader, numbers: list[int]) -> list[tuple[int, dict[str, object]]]:
    try:
        length = len(reader)
    except TypeError:  # A plain OneFlow folder, which has to be read from its start.
        if min(numbers) < 0:
            raise
        found, length = {}, 0
        for length, record in enumerate(reader, 1):
            if length - 1 in numbers:
                found[length - 1] = record
            if length > max(numbers):
                return [(number, found[number]) for number in numbers]
    for number in numbers:
        if not -length <= number < length:
            raise RecordError(f"there is no record {number}: it has {counted(length, 'record')}.")
    return [(number % length, reader[number]) for number in numbers]


def _print_record(number: int, record: dict[str, object], classes: Sequence[str]) -> None:
    click.echo(f"record {number}")
    width = max(len(printable(name)) for name in record)
    field = label_field(record, classes)
    for name, value in record.items():
        text = _summary(as_image(value) or value)
        if name == field and (labels := hot_labels(value, classes)) is not None:
            true = ", ".join(f"{label} ({classes[label]})" for label in labels)
            text = f"bool array of shape {(len(classes),)}, true at {true or 'no class'}"
        elif name == field and (meaning := class_name(as_label(value), classes)) is not None:
            text += f" ({meaning})"
        say(f"  {printable(name):{width}}  {text}")


def _summary(value: object) -> str:
    if isinstance(value, Image):
        size = format_size(len(value.data))
        return f"{value.format} image, {value.width}x{value.height}, {size}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype} array of shape {value.shape}: {_listed(value.flat, value.size)}"
    if isinstance(value, list):
        return _listed(value, len(value))
    if isinstance(value, dict):
        pairs = (f"{_summary(key)}: {_summary(item)}" for key, item in value.items())
        return f"{{{_abridged(pairs, len(value))}}}"
    if isinstance(value, bytes):
        rest = f"... ({format_size(len(value))})" if len(value) > _MOST_BYTES else ""
        return repr(bytes(value[:_MOST_BYTES])) + rest
    if isinstance(value, str):
        rest = f"... ({len(value):,} characters)" if len(value) > _MOST_CHARACTERS else ""
        return repr(str(value[:_MOST_CHARACTERS])) + rest
    return str(value if isinstance(value, np.generic) else to_json(value))


def _listed(items: Iterable[object], total: int) -> str:
    return f"[{_abridged(map(_summary, items), total)}]"


def _abridged(texts: Iterable[str], total: int) -> str:
    rest = [f"... {total - _MOST_ITEMS:,} more"] if total > _MOST_ITEMS else []
    return ", ".join([*islice(texts, _MOST_ITEMS), *rest])
