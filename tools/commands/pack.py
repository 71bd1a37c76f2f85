"""`recordio pack` and its converters."""

from __future__ import annotations

import os
from typing import Any

import click

from recordio._storage import shown

from .. import sources
from ..sources import ArchiveSource, MXNetSource, Recoder, Scratch, TFRecordSource, WebDatasetSource
from .input_options import background_option, classes_from_option, encoding_option, oneflow_option
from .options import LocalPath, PathOrUrl
from .pack_folders import files, yolo
from .pack_images import images
from .pack_options import PackOptions, pack_options
from .pack_table import table

Texts = tuple[str, ...]


@click.group(commands=[files, images, table, yolo])
def pack() -> None:
    """Convert data into a dataset. After a failure, the same command resumes."""


@pack.command()
@click.argument("src", nargs=-1, required=True)
@oneflow_option
@pack_options(shuffle=False)
def arrays(src: Texts, options: PackOptions) -> None:
    """Pack NumPy or HDF5 arrays.

    Each SRC is a .npy, .npz or HDF5 file, a part of one such as data.h5/train, or NAME=file.npy.
    An array becomes a field, and its first axis counts the records.
    """
    with options.scratch() as scratch:
        source = sources.ArraySource(src, scratch, options.shuffle)
        options.pack(source, source.source_id)


@pack.command()
@click.argument("annotations", type=PathOrUrl(exists=True))
@click.argument("folder", metavar="IMAGES", type=LocalPath(exists=True))
@click.option(
    "--drop-empty",
    is_flag=True,
    help="Leave out crowds and boxes of no size, then the images that have no object.",
)
@classes_from_option
@encoding_option
@background_option
@pack_options(shuffle=True)
def coco(
    annotations: str,
    folder: str,
    drop_empty: bool,
    classes_from: str | None,
    encoding: str | None,
    recode: Recoder,
    options: PackOptions,
) -> None:
    """Pack a COCO annotation file and the folder of its images.

    A record has an image with its boxes (x1, y1, x2, y2), their labels from 1 up, and the rest of
    its annotations.
    """
    if os.path.isdir(annotations) or not os.path.isdir(folder):
        raise click.UsageError("give the annotation file first, then the folder of images")
    known = _class_list(classes_from, encoding, options)
    source = sources.CocoSource(recode=recode, keep_going=options.keep_going)
    with options.scratch(is_for_workers=False) as scratch:
        source.read(annotations, folder, drop_empty, scratch)
    if classes_from is not None:
        source.align(sources.with_background(known), shown(classes_from))
    elif (base := options.appended_to()) and source.classes[: len(base.classes)] != base.classes:
        source.align(base.classes, shown(options.out))
    source.add_notes(options.out)
    options.pack(source, source.source_id())


@pack.command()
@click.argument("src", nargs=-1, required=True)
@classes_from_option
@encoding_option
@pack_options(shuffle=True)
def mxnet(src: Texts, classes_from: str | None, encoding: str | None, options: PackOptions) -> None:
    """Pack MXNet's .rec files of images, such as those of InsightFace.

    MXNet is not needed. The fields are `encoded`, `id`, and `class/label` or `labels`.
    """
    classes = _class_list(classes_from, encoding, options)
    with options.scratch() as scratch:
        source = MXNetSource(scratch.inputs(src), (), classes, keep_going=options.keep_going)
        _pack_archives(source, scratch, options)


def _class_list(location: str | None, encoding: str | None, options: PackOptions) -> list[str]:
    if location is not None:
        return sources.read_classes(location, options.storage_options, encoding)
    if encoding:
        raise click.UsageError("--encoding needs a file from --classes-from")
    return []


def _pack_archives(source: ArchiveSource[Any], scratch: Scratch, options: PackOptions) -> None:
    source.scan(options.progress)
    for file in source.files if options.shuffle else ():
        file.make_seekable(scratch)
    options.pack(source, source.source_id())


def _add_archive_command(name: str, kind: type[TFRecordSource | WebDatasetSource]) -> None:
    @pack.command(name, help=kind.__doc__)
    @click.argument("src", nargs=-1, required=True)
    @click.option(
        "--keep-bytes",
        metavar="FIELD",
        multiple=True,
        help="Store this field as plain bytes, empty where a sample lacks it. Repeatable.",
    )
    @background_option
    @pack_options(shuffle=False)
    def command(src: Texts, keep_bytes: Texts, recode: Recoder, options: PackOptions) -> None:
        with options.scratch() as scratch:
            inputs = scratch.inputs(src)
            source = kind(inputs, keep_bytes, recode=recode, keep_going=options.keep_going)
            _pack_archives(source, scratch, options)


_add_archive_command("tfrecord", TFRecordSource)
_add_archive_command("webdataset", WebDatasetSource)
