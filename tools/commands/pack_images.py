"""`recordio pack images`."""

from __future__ import annotations

import io
import re

import click

from recordio import RecordError
from recordio._storage import shown

from ..sources import (
    DEFAULT_QUALITY,
    LABEL_FIELD,
    NO_LABEL,
    NO_SEPARATOR,
    Color,
    Flags,
    Labeller,
    Recoder,
    TableReader,
    from_folders,
    read_classes,
    table_in,
)
from .options import LocalPath, PathOrUrl
from .pack_options import PackOptions, oneflow_option, pack_options

_COLORS = {"white": "ffffff", "black": "000000", "grey": "808080", "gray": "808080"}


def _to_color(context: click.Context, parameter: click.Parameter, text: str | None) -> Color | None:
    if text is None:
        return None
    spelled = _COLORS.get(text.lower(), text).replace(" ", "")
    if re.fullmatch("#?[0-9a-fA-F]{6}", spelled):
        red, green, blue = bytes.fromhex(spelled.removeprefix("#"))
        return red, green, blue
    if re.fullmatch("[0-9]{1,3}(,[0-9]{1,3}){2}", spelled):
        red, green, blue = map(int, spelled.split(","))
        if max(red, green, blue) <= 255:
            return red, green, blue
    raise click.BadParameter(
        f"{text!r} is no colour. Give white, black, grey, #ff8000 or 255,128,0"
    )


background_option = click.option(
    "--background",
    metavar="COLOR",
    callback=_to_color,
    help="Blend transparent images with this colour: white, black, grey, #ff8000 or 255,128,0.",
)


def _text_encoding(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except (LookupError, ValueError):
        raise click.BadParameter(f"{name!r} is no text encoding, as cp1252 and gbk are") from None


@click.command()
@click.argument("src", type=LocalPath(exists=True, file_okay=False))
@click.option(
    "--labels",
    type=PathOrUrl(exists=True, dir_okay=False),
    help="A table of paths and labels: CSV, TSV, `path label` lines, JSON, xlsx or Parquet.",
)
@click.option(
    "--path-column", metavar="NAME", help="The table's column of paths, by name or number."
)
@click.option(
    "--label-column",
    metavar="NAME",
    help=f"The table's column of labels, by name or number, or `{NO_LABEL}`.",
)
@click.option(
    "--multi-label",
    is_flag=True,
    help="An image may have several labels. `class/label` is then a bool for each class.",
)
@click.option(
    "--label-separator",
    metavar="TEXT",
    help=f"What parts the labels in a cell, or `{NO_SEPARATOR}`, where the table leaves a doubt.",
)
@click.option(
    "--encoding",
    metavar="NAME",
    callback=_text_encoding,
    help="Of the table and the class list, such as cp1252 or gbk. [default: UTF-8, -16 or -32]",
)
@click.option(
    "--classes-from",
    metavar="DATASET_OR_FILE",
    help="Reuse the label map of a dataset, or of a file with a class name on each line.",
)
@click.option("--numeric-classes", is_flag=True, help="Take folder names as the labels.")
@click.option(
    "--max-side", type=click.IntRange(1), help="Shrink larger images to this many pixels."
)
@click.option(
    "--quality",
    type=click.IntRange(1, 100),
    help=f"The JPEG quality of shrunk images ({DEFAULT_QUALITY} by default). Without "
    "--max-side, recompress every image that gets smaller by it.",
)
@click.option("--raw", is_flag=True, help="Store pixels, which load with no decoding.")
@background_option
@oneflow_option
@pack_options(shuffle=True)
def images(
    src: str,
    labels: str | None,
    path_column: str | None,
    label_column: str | None,
    multi_label: bool,
    label_separator: str | None,
    encoding: str | None,
    classes_from: str | None,
    numeric_classes: bool,
    max_side: int | None,
    quality: int | None,
    raw: bool,
    background: Color | None,
    options: PackOptions,
) -> None:
    """Pack a folder of images.

    Each folder in SRC is a class, unless --labels gives a table. A flat folder has no labels.
    The fields are `encoded`, `class/label` and `filename`.
    """
    if raw and (quality or options.oneflow):
        raise click.UsageError(
            "--raw stores pixels, so it goes with neither --quality nor --oneflow"
        )
    if labels is None and (path_column or label_column is not None or multi_label):
        raise click.UsageError(
            "--path-column, --label-column and --multi-label need a table; give one with --labels"
        )
    if label_separator is not None and not multi_label:
        raise click.UsageError("--label-separator needs --multi-label")
    if encoding and labels is None and classes_from is None:
        raise click.UsageError("--encoding needs a file from --labels or --classes-from")
    base = options.appended_to()
    known = base.classes if base and LABEL_FIELD in base.fields else None
    labeller = Labeller(known)
    if classes_from is not None:
        names = read_classes(classes_from, options.storage_options, encoding)
        labeller = Labeller(names, shown(classes_from))
    if labels is None:
        source = from_folders(src, options.out, labeller, numeric_classes, options.keep_going)
    else:
        flags = Flags(path_column, label_column, multi_label)
        with options.scratch(is_for_workers=False) as scratch:
            table = table_in(scratch.input(labels), encoding, src, flags)
            reader = TableReader(
                table, label_separator, labeller, numeric_classes, options.keep_going
            )
            source = reader.read(options.out)
    if multi_label and known is not None and (new := source.classes[len(known) :]):
        raise RecordError(
            f"the records of {shown(options.out)} have no place for the new class {new[0]!r}. "
            "Pack into another folder, and join the two with `recordio merge`."
        )
    source.recode = Recoder(max_side, quality, raw, options.oneflow, background)
    options.pack(source, source.source_id(), class_map=source.label_map.shown, notes=source.notes)
