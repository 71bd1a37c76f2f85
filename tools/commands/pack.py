"""`recordio pack` and its converters."""

from __future__ import annotations

import contextlib
import os

import click

from recordio._storage import shown

from ..sources import (
    ArchiveSource,
    ArraySource,
    CocoSource,
    Color,
    Recoder,
    TFRecordSource,
    WebDatasetSource,
    read_classes,
    with_background,
)
from .options import LocalPath, PathOrUrl
from .pack_images import background_option, images
from .pack_options import PackOptions, oneflow_option, pack_options

_keep_bytes_option = click.option(
    "--keep-bytes",
    metavar="FIELD",
    multiple=True,
    help="Store this field as plain bytes, empty where a sample lacks it. Repeatable.",
)


@click.group(commands=[images])
def pack() -> None:
    """Convert data into a dataset. After a failure, the same command resumes."""


@pack.command()
@click.argument("src", nargs=-1, required=True)
@oneflow_option
@pack_options(shuffle=False)
def arrays(src: tuple[str, ...], options: PackOptions) -> None:
    """Pack NumPy arrays.

    Each SRC is a .npy file, a .npz file or NAME=file.npy. An array becomes a field, and its first
    axis counts the records.
    """
    with options.scratch() as scratch, contextlib.closing(ArraySource(src, scratch)) as source:
        options.pack(source, source.source_id)


@pack.command()
@click.argument("annotations", type=PathOrUrl(exists=True))
@click.argument("folder", metavar="IMAGES", type=LocalPath(exists=True))
@click.option(
    "--drop-empty",
    is_flag=True,
    help="Leave out crowds and boxes of no size, then the images that have no object.",
)
@click.option(
    "--classes-from",
    metavar="DATASET_OR_FILE",
    help="Give each category the label that its name has in a dataset or a class list.",
)
@background_option
@pack_options(shuffle=True)
def coco(
    annotations: str,
    folder: str,
    drop_empty: bool,
    classes_from: str | None,
    background: Color | None,
    options: PackOptions,
) -> None:
    """Pack a COCO annotation file and the folder of its images.

    A record has an image with its boxes (x1, y1, x2, y2), their labels from 1 up, and the rest of
    its annotations.
    """
    if os.path.isdir(annotations) or not os.path.isdir(folder):
        raise click.UsageError("give the annotation file first, then the folder of images")
    with options.scratch(is_for_workers=False) as scratch, scratch.path_of(annotations) as path:
        source = CocoSource(path, folder, drop_empty, options.keep_going)
    source.recode = Recoder(background=background)
    if classes_from is not None:
        known = read_classes(classes_from, options.storage_options)
        source.align(with_background(known), shown(classes_from))
    elif (base := options.appended_to()) and source.classes[: len(base.classes)] != base.classes:
        source.align(base.classes, shown(options.out))
    options.pack(source, source.source_id(), notes=source.notes(options.out))


@pack.command()
@click.argument("src", nargs=-1, required=True)
@_keep_bytes_option
@background_option
@pack_options(shuffle=False)
def tfrecord(
    src: tuple[str, ...],
    keep_bytes: tuple[str, ...],
    background: Color | None,
    options: PackOptions,
) -> None:
    """Pack TFRecord files.

    Each SRC holds Example or SequenceExample messages, plain or compressed with GZIP or ZLIB. A
    feature becomes a field. TensorFlow is not needed.
    """
    _pack_archives(TFRecordSource, src, keep_bytes, background, options)


@pack.command()
@click.argument("src", nargs=-1, required=True)
@_keep_bytes_option
@background_option
@pack_options(shuffle=False)
def webdataset(
    src: tuple[str, ...],
    keep_bytes: tuple[str, ...],
    background: Color | None,
    options: PackOptions,
) -> None:
    """Pack WebDataset shards.

    Each SRC is a tar file, plain or compressed. The members that share a name become a record,
    with a field for each extension. Nothing is unpickled.
    """
    _pack_archives(WebDatasetSource, src, keep_bytes, background, options)


def _pack_archives(
    kind: type[ArchiveSource],
    src: tuple[str, ...],
    keep_bytes: tuple[str, ...],
    background: Color | None,
    options: PackOptions,
) -> None:
    with (
        options.scratch() as scratch,
        contextlib.closing(kind(scratch.inputs(src), keep_bytes, options.keep_going)) as source,
    ):
        source.recode = Recoder(background=background)
        source.scan(options.progress)
        if options.shuffle:
            source.make_seekable(scratch)
        options.pack(source, source.source_id(), notes=source.notes)
