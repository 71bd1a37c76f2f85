"""`recordio pack images`."""

from __future__ import annotations

import os
import re

import click

from loader._files import Walk
from recordio import RecordError
from recordio._format import LABEL
from recordio._storage import scheme_of, shown

from .. import sources
from ..sources import DEFAULT_QUALITY, NONE, ImageSource, LabelFlags, Recoder
from .input_options import background_option, classes_from_option, encoding_option, oneflow_option
from .options import LocalPath, PathOrUrl
from .pack_options import PackOptions, pack_options

_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.\w+)(\?|$)", re.IGNORECASE)


@click.command()
@click.argument("src")
@click.option(
    "--labels",
    type=PathOrUrl(exists=True, dir_okay=False),
    help="A table of paths and labels: CSV, TSV, `path label` lines, JSON, xlsx or Parquet.",
)
@click.option("--path-column", metavar="NAME", help="The column of paths, by name or number.")
@click.option("--label-column", metavar="NAME", help=f"Likewise that of labels, or `{NONE}`.")
@click.option("--multi-label", is_flag=True, help="Several labels an image, as a bool a class.")
@click.option("--label-separator", metavar="TEXT", help=f"What parts a cell's labels, or `{NONE}`.")
@encoding_option
@classes_from_option
@click.option("--numeric-classes", is_flag=True, help="Take folder names as the labels.")
@click.option("--max-side", type=click.IntRange(1), help="Shrink images to this many pixels.")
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
    flags: LabelFlags,
    classes_from: str | None,
    numeric_classes: bool,
    recode: Recoder,
    options: PackOptions,
) -> None:
    """Pack a folder of images, or a zip or tar of one.

    Each folder in SRC is a class, unless --labels gives a table. A flat folder has no labels.
    The fields are `encoded`, `class/label` and `filename`.
    """
    if recode.raw and (recode.quality or recode.oneflow):
        raise click.UsageError("--raw stores pixels, so it cannot go with --quality or --oneflow")
    if not labels and (flags.path_column or flags.label_column is not None or flags.multi_label):
        raise click.UsageError("--path-column, --label-column and --multi-label need --labels")
    if flags.label_separator is not None and not flags.multi_label:
        raise click.UsageError("--label-separator needs --multi-label")
    archive, inner = sources.split_inner(src)
    is_archive = os.path.isfile(archive) or bool(scheme_of(src) and _ARCHIVE.search(src))
    if not is_archive:
        LocalPath(exists=True).convert(src, None, None)
    elif labels:
        raise click.UsageError("--labels needs a folder, so unpack the archive")
    if flags.encoding and labels is None and classes_from is None and not is_archive:
        raise click.UsageError("--encoding needs a file from --labels or --classes-from")
    labeller = options.labeller(classes_from, flags.encoding)
    labeller.numeric = numeric_classes
    source = sources.ImageSource(shown(src), labeller, recode=recode, keep_going=options.keep_going)
    if is_archive:
        _pack_archive(source, archive, inner, flags.encoding, options)
        return
    if labels is None:
        sources.list_folders(source, Walk(src, options.out))
    else:
        with options.scratch(is_for_workers=False) as scratch:
            table = sources.LabelTable(scratch.input(labels), src, flags)
            sources.list_table(source, table, options.out)
    base = options.appended_to() if flags.multi_label else None
    if base and LABEL in base.fields and (new := source.classes[len(base.classes) :]):
        raise RecordError(
            f"the records of {shown(options.out)} have no place for the new class {new[0]!r}. "
            "Pack into another folder, and join the two with `recordio merge`."
        )
    options.pack(source, source.source_id(), labeller.shown)


def _pack_archive(
    settings: ImageSource, archive: str, inner: str, encoding: str | None, options: PackOptions
) -> None:
    with options.scratch() as scratch:
        source = sources.ArchivedImages(**vars(settings), file=scratch.input(archive))
        walk = sources.ArchiveWalk(source.file, inner, encoding)
        sources.list_folders(source, walk)
        if walk.inner != inner:
            source.notes.insert(0, f"The images are those in its folder {walk.inner}.")
        source.file.make_seekable(scratch)
        options.pack(source, source.source_id(), source.labeller.shown)
