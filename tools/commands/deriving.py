"""`recordio select`, `annotate`, `split` and `duplicates`, which leave their dataset as it is."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from recordio import RecordError
from recordio._common import Value, counted
from recordio._reading import Store, open_store, require_index
from recordio._storage import Options, open_folder, shown
from recordio._writing import staged

from .. import deriving, sources
from ..contents import write_file
from ..sources import Scratch, TextFlags
from .input_options import Reshaping, encoding_option, reshaping_options, text_options
from .options import (
    OutputPath,
    gathered,
    parsed_by,
    refuse_to_replace,
    storage_option,
    usable_cores,
)
from .terminal import say

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a derived dataset.")
on_option = click.option(
    "--on",
    metavar="FIELD",
    default=deriving.RECORD,
    help="The field that the keys are values of. [default: record, a record's number]",
)


def _opened(dataset: str, storage_options: Options) -> Store:
    store = open_store(dataset, True, storage_options)
    require_index(store)
    return store


def _derive(
    store: Store,
    selections: Mapping[str, Value],
    columns: Mapping[str, Value],
    overwrite: bool,
    storage_options: Options,
) -> None:
    """No output opens until all are ready."""
    with contextlib.ExitStack() as stack:
        commits = [
            stack.enter_context(
                staged(store, open_folder(out, storage_options), keep, columns, None, overwrite)
            )
            for out, keep in selections.items()
        ]
        for commit in commits:
            commit()
    total = store.index.records
    for out, keep in selections.items():
        count = total if keep is None else int(keep.sum())
        say(f"{shown(out)} has {count:,} of {counted(total, 'record')} ({count / total:.1%}).")


@click.command()
@click.argument("dataset")
@click.argument("out")
@click.option("--where", metavar="CONDITION", help="Keep the records for which this SQL holds.")
@click.option("--keep", metavar="FILE", help="Keep the records that this file lists.")
@click.option("--drop", metavar="FILE", help="Leave out the records that this file lists.")
@on_option
@encoding_option
@overwrite_option
@storage_option
def select(
    dataset: str,
    out: str,
    where: str | None,
    keep: str | None,
    drop: str | None,
    on: str,
    encoding: str | None,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """Derive OUT from some of DATASET's records, without copying them.

    A condition sees the numbers and texts, `class`, `record`, and an image's `width` and `height`.
    A file has a key on each line, or is a table with a column named as --on.
    """
    if "" in (where, keep, drop):  # Such as an unset variable of the shell's.
        raise click.UsageError("--where, --keep and --drop cannot be empty")
    if not (where or keep or drop):
        raise click.UsageError("give --where, --keep or --drop")
    if not (keep or drop) and (on != deriving.RECORD or encoding):
        raise click.UsageError("--on and --encoding need --keep or --drop")
    store = _opened(dataset, storage_options)
    chosen = np.full(store.index.records, not where)
    if where:
        chosen[deriving.records_where(store, where)] = True
    for file, is_wanted in ((keep, True), (drop, False)):
        if file:
            with Scratch(storage_options) as scratch:
                listed, notes = deriving.listed_records(store, file, on, encoding, scratch)
            chosen &= listed == is_wanted
            say(*notes)
    if not chosen.any():
        raise RecordError(f"no record of {store.folder.locate()} is left. Check the selection.")
    _derive(store, {out: chosen}, {}, overwrite, storage_options)


def _renamings(texts: tuple[str, ...]) -> dict[str, str]:
    return {text.partition("=")[0]: text.split("=", 1)[-1] for text in texts}


@click.command()
@click.argument("dataset")
@click.argument("out")
@click.option("--table", metavar="FILE", required=True, help="Any table that `pack table` reads.")
@on_option
@click.option(
    "--column",
    "renamings",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=parsed_by(_renamings),
    help="Take this column for that field, which may be the key. Repeatable.",
)
@reshaping_options
@text_options
@overwrite_option
@storage_option
@gathered
def annotate(
    dataset: str,
    out: str,
    table: str,
    on: str,
    renamings: dict[str, str],
    reshaping: Reshaping,
    flags: TextFlags,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """Derive OUT from DATASET, with a table's columns as fields.

    A record for which the table has no row keeps its old value, or gets None in a new field.
    """
    store = _opened(dataset, storage_options)
    texts = [renamings.get(it, it) for it in deriving.text_fields(store)]
    with Scratch(storage_options) as scratch:
        rows, _ = sources.open_tables([table], replace(flags, likely_text=texts), scratch)
        source = reshaping.applied(rows, table, flags.encoding)
        columns = deriving.renamed(deriving.all_columns(source, shown(table)), renamings)
    annotation = deriving.Annotation(store, shown(table), columns, on)
    _derive(store, {out: None}, annotation.columns, overwrite, storage_options)
    say(*source.notes, *annotation.notes)


def _shares(texts: tuple[str, ...]) -> dict[str, float]:
    shares = {}
    for text in texts:
        out, _, share = text.rpartition("=")
        with contextlib.suppress(ValueError):
            shares[out] = float(share.removesuffix("%")) / (100 if share.endswith("%") else 1)
    are_valid = all(out and share >= 1e-9 for out, share in shares.items())
    if not (are_valid and 1 < len(texts) == len(shares)):
        raise ValueError("give two or more different folders, as in train=0.9 val=0.1")
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=0.011):
        raise ValueError(f"the shares add up to {total:g}, and not to 1")
    return {out: share / total for out, share in shares.items()}


@click.command()
@click.argument("dataset")
@click.argument("shares", metavar="OUT=SHARE...", nargs=-1, callback=parsed_by(_shares))
@click.option("--stratify", metavar="FIELD", help="Split each value of this field in these shares.")
@click.option("--group", metavar="FIELD", help="Keep records that share this field together.")
@click.option("--seed", default=0, show_default=True, help="Chooses the records.")
@overwrite_option
@storage_option
def split(
    dataset: str,
    shares: dict[str, float],
    stratify: str | None,
    group: str | None,
    seed: int,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """Derive datasets that share out DATASET's records, as in train=0.9 val=0.1.

    After an append, the same command leaves every earlier record where it was.
    """
    store = _opened(dataset, storage_options)
    splits = deriving.split_records(store, list(shares.values()), stratify, group, seed)
    selections = {out: splits == number for number, out in enumerate(shares)}
    if empty := [out for out, chosen in selections.items() if not chosen.any()]:
        raise RecordError(
            f"{shown(empty[0])} would be empty. Raise its share, or try another --seed."
        )
    _derive(store, selections, {}, overwrite, storage_options)


@click.command()
@click.argument("dataset")
@click.argument("other", required=False)
@click.option(
    "--out",
    metavar="FILE.csv",
    type=OutputPath(".csv"),
    default="duplicates.csv",
    show_default=True,
    help="The list. The contact sheet gets its name, with .png.",
)
@click.option("--field", metavar="NAME", help="What to compare. [default: the first image]")
@click.option("--overwrite", is_flag=True, help="Replace the list and the sheet.")
@storage_option
def duplicates(
    dataset: str,
    other: str | None,
    out: str,
    field: str | None,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """List DATASET's records that repeat another, or with OTHER one of that dataset.

    Resized and recompressed copies of an image count too, and the largest is the original.
    `recordio select --drop` takes the list.
    """
    listing, sheet = Path(out), Path(out).with_suffix(".png")
    refuse_to_replace(overwrite, listing, sheet)
    store = _opened(dataset, storage_options)
    second = None if other is None else _opened(other, storage_options)
    copies = deriving.find_copies(store, second, field, usable_cores(), sys.stderr.isatty())
    write_file(listing, copies.as_csv())
    equal, found = int(copies.are_equal.sum()), len(copies.records)
    what = f"one of {shown(other)}" if other else "another"
    say(f"{found:,} of {counted(store.index.records, 'record')} of {shown(dataset)} repeat {what}.")
    say(f"{equal:,} equal and {found - equal:,} similar, listed in {listing}")
    sheet.unlink(missing_ok=True)
    if png := copies.as_sheet():
        write_file(sheet, png)
        say(f"Look at the pairs in {sheet}")
