"""`recordio verify`, `repair`, `merge` and `index`. Options have their keywords' names."""

from __future__ import annotations

import sys
from typing import Any

import click

import recordio
from recordio._common import counted
from recordio._format import BOX_LABELS, LABEL, SKIPPED_NAME
from recordio._mending import NothingIntactError, rebuild_index
from recordio._reading import dataset_folder
from recordio._storage import Options

from .options import on_error_option, overwrite_option, shard_size_option, storage_option
from .terminal import say


def _located(dataset: str, storage_options: Options) -> str:
    return dataset_folder(dataset, storage_options)[0].locate()


@click.command()
@click.argument("dataset")
@click.option("--decode", is_flag=True, help="Also decode every value and image.")
@storage_option
def verify(dataset: str, decode: bool, storage_options: Options) -> None:
    """Check every byte of DATASET, and list all damage.

    The exit status is 1 if there is any.
    """
    result = recordio.verify(
        dataset, decode=decode, progress=sys.stderr.isatty(), storage_options=storage_options
    )
    say(*result.damage)
    location = _located(dataset, storage_options)
    if result.damage:
        remedy = "Restore it from a copy, or save its intact records with `recordio repair`."
        if any(damage.file.startswith(location) for damage in result.damage):
            remedy = "Restore the files that are named, or derive it again from a sound base."
        elif all(damage.file.endswith((".idx", ".col", ".json")) for damage in result.damage):
            remedy = "Its parts are sound: run `recordio index` on it."
        problems = counted(len(result.damage), "problem")
        raise recordio.RecordError(f"{location} has {problems}. {remedy}")
    size = f"{counted(result.records, 'record')}, {counted(result.shards, 'shard')}"
    say(f"{location}: no damage in {size}")
    if not result.checksummed:
        say("Plain OneFlow parts have no checksums, so only their structure was checked.")
        say("`recordio index` adds checksums.")


@click.command()
@click.argument("source", metavar="SRC")
@click.argument("out")
@shard_size_option
@overwrite_option
@storage_option
def repair(source: str, out: str, **options: Any) -> None:
    """Save every intact record of SRC as a new dataset in OUT.

    The lost ones are reported. SRC is left as it is, and needs no index.json or .idx files.
    """
    try:
        result = recordio.repair(source, out, progress=sys.stderr.isatty(), **options)
    except NothingIntactError as error:
        say(*error.damage)
        raise
    say(*result.damage, f"Saved {counted(result.records, 'record')} in {out}")
    if result.skipped:
        say(f"Left out {counted(result.skipped, 'record')} with other fields or unusable values")
    if result.lost:
        bound = "" if result.lost_is_exact else "at least "
        say(f"Lost {bound}{counted(result.lost, 'record')}, listed in its {SKIPPED_NAME}")
    if not result.classes_are_complete:
        say(f"Found {counted(len(result.classes), 'class name')}; a lost record may have had more")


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
@on_error_option
@shard_size_option
@overwrite_option
@storage_option
def merge(sources: tuple[str, ...], out: str, **options: Any) -> None:
    """Join datasets under one class map.

    The records of each SRC go into OUT in turn. Classes of the same name become one, and every
    label keeps its meaning.
    """
    result = recordio.merge(sources, out, progress=sys.stderr.isatty(), **options)
    for source, label_map in zip(sources, result.label_maps, strict=True):
        if changed := sum(old != new for old, new in enumerate(label_map)):
            location = _located(source, options["storage_options"])
            say(f"Renumbered {counted(changed, 'class', 'classes')} of {location}")
    classes = counted(len(result.classes), "class", "classes")
    say(f"Merged {counted(result.records, 'record')} and {classes} into {out}")
    if result.skipped:
        say(f"Skipped {counted(result.skipped, 'record')}, listed in its {SKIPPED_NAME}")


@click.command()
@click.argument("dataset")
@storage_option
def index(dataset: str, storage_options: Options) -> None:
    """Rebuild the index.json, .idx and .col files of DATASET.

    The parts stay untouched. A plain OneFlow folder gains a length, random access and checksums.
    """
    folder, index_name = dataset_folder(dataset, storage_options)
    rebuilt, written = rebuild_index(folder, index_name, sys.stderr.isatty())
    say(
        f"{folder.locate()}: {counted(rebuilt.records, 'record')} in "
        f"{counted(len(rebuilt.shards), 'shard')}; wrote {counted(written, 'file')}"
    )
