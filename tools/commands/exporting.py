"""`recordio preview`, `unpack` and `export`, which turn records into ordinary files."""

from __future__ import annotations

import sys

import click

from recordio._common import counted
from recordio._reading import open_store
from recordio._storage import Options

from ..contents import export_parquet, preview_of, unpack_into, write_file
from .options import LocalPath, OutputPath, refuse_to_replace, storage_option
from .terminal import say


@click.command()
@click.argument("dataset")
@click.argument("out", metavar="OUT.png", type=OutputPath(".png"))
@click.option("--count", type=click.IntRange(1, 400), default=24, help="How many. [default: 24]")
@click.option("--size", type=click.IntRange(32, 512), default=160, help="Pixels. [default: 160]")
@click.option("--augment", is_flag=True, help="Crop and flip at random, as training would.")
@click.option("--seed", default=0, show_default=True, help="Chooses the records and the crops.")
@click.option("--field", metavar="NAME", help="The field to draw. [default: the first image]")
@click.option("--overwrite", is_flag=True, help="Replace OUT.png.")
@storage_option
def preview(
    dataset: str,
    out: str,
    count: int,
    size: int,
    augment: bool,
    seed: int,
    field: str | None,
    overwrite: bool,
    storage_options: Options,
) -> None:
    """Draw some of DATASET's images and their labels in OUT.png."""
    refuse_to_replace(overwrite, out)
    store = open_store(dataset, True, storage_options)
    png, drawn = preview_of(store, field, count, size, augment, seed)
    write_file(out, png)
    say(f"Drew {counted(drawn, 'image')} in {out}")


@click.command()
@click.argument("dataset")
@click.argument("out", type=LocalPath())
@storage_option
def unpack(dataset: str, out: str, storage_options: Options) -> None:
    """Turn DATASET back into files, in the new local folder OUT.

    Images get their original names, and each field of equal arrays becomes a .npy file.
    Whatever else the records hold is in records.jsonl.
    """
    store = open_store(dataset, True, storage_options)
    count = unpack_into(store, out, sys.stderr.isatty(), say)
    say(f"Unpacked {counted(count, 'record')} into {out}")


@click.command()
@click.argument("dataset")
@click.argument("out", metavar="OUT.parquet", type=OutputPath(".parquet"))
@click.option("--overwrite", is_flag=True, help="Replace OUT.parquet.")
@storage_option
def export(dataset: str, out: str, overwrite: bool, storage_options: Options) -> None:
    """Write DATASET as a Parquet file, with images in Hugging Face's form.

    `recordio pack table` turns the file back into equal records.
    """
    refuse_to_replace(overwrite, out)
    store = open_store(dataset, True, storage_options)
    as_json = export_parquet(store, out, sys.stderr.isatty())
    say(f"Exported {counted(store.index.records, 'record')} to {out}")
    if as_json:
        say(f"Values that no one Parquet type holds are JSON text, in: {', '.join(as_json)}")
