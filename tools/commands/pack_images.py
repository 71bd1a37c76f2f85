"""`recordio pack images`."""

from __future__ import annotations

import click

from recordio._storage.urls import shown

from ..options import LocalPath
from ..sources.class_list import read_classes
from ..sources.images import LABEL_FIELD, from_folders
from ..sources.label_table import NO_LABEL, TableReader
from ..sources.labels import Labeller
from ..sources.recode import Recoder
from .pack_options import PackOptions, pack_options
from .recode_options import recode_options


@click.command()
@click.argument("src", type=LocalPath(exists=True, file_okay=False))
@click.option(
    "--labels",
    type=LocalPath(exists=True, dir_okay=False),
    help="A table of paths and labels: CSV, TSV, `path label` lines or JSON Lines.",
)
@click.option(
    "--label-column",
    metavar="NAME",
    help=f"The table's column of labels, by name or number, or `{NO_LABEL}`.",
)
@click.option(
    "--classes-from",
    metavar="DATASET_OR_FILE",
    help="Reuse the label map of a dataset, or of a file with a class name on each line.",
)
@click.option("--numeric-classes", is_flag=True, help="Take folder names as the labels.")
@recode_options
@pack_options(shuffle=True)
def images(
    src: str,
    labels: str | None,
    label_column: str | None,
    classes_from: str | None,
    numeric_classes: bool,
    recode: Recoder,
    options: PackOptions,
) -> None:
    """Pack a folder of images.

    Each folder in SRC is a class, unless --labels gives a table. A flat folder has no labels.
    The fields are `encoded`, `class/label` and `filename`.
    """
    if label_column is not None and labels is None:
        raise click.UsageError("--label-column needs a table; give one with --labels")
    labeller = _labeller(classes_from, options)
    if labels is None:
        source = from_folders(src, options.out, labeller, numeric_classes, options.keep_going)
    else:
        table = TableReader(labels, src, label_column, options.keep_going)
        source = table.read(options.out, labeller, numeric_classes)
    source.recode = recode
    options.pack(
        source,
        source.source_id(),
        classes=source.label_map.classes,
        class_map=source.label_map.shown,
        notes=source.notes,
    )


def _labeller(classes_from: str | None, options: PackOptions) -> Labeller:
    if classes_from is not None:
        return Labeller(read_classes(classes_from, options.storage_options), shown(classes_from))
    base = options.appended_to()
    return Labeller(base.classes if base and LABEL_FIELD in base.fields else None)
