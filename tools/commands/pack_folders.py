"""`recordio pack files` and `pack yolo`, which pair the files in folders."""

from __future__ import annotations

import click

from recordio._format import LABEL

from .. import sources
from ..sources import Recoder
from .input_options import background_option, classes_from_option, encoding_option
from .options import LocalPath
from .pack_options import PackOptions, pack_options


@click.command()
@click.argument("src", nargs=-1, required=True)
@click.option(
    "--optional",
    metavar="FIELD",
    multiple=True,
    help="Store None where a sample has no file for this field. Repeatable.",
)
@click.option(
    "--class-folders/--no-class-folders",
    default=None,
    help="Whether each folder in SRC is a class. [default: if a sample is one file]",
)
@classes_from_option
@encoding_option
@background_option
@pack_options(shuffle=True)
def files(
    src: tuple[str, ...],
    optional: tuple[str, ...],
    class_folders: bool | None,
    classes_from: str | None,
    encoding: str | None,
    recode: Recoder,
    options: PackOptions,
) -> None:
    """Pack files that share a stem, such as a.jpg and a.txt.

    Each SRC is a folder, whose extensions become fields, or NAME=FOLDER, which is one field. In
    'mask=masks/*_mask.png', the * stands for the stem.
    """
    if classes_from is not None and class_folders is False:
        raise click.UsageError("give --classes-from or --no-class-folders, not both")
    labeller = options.labeller(classes_from, encoding)
    if class_folders is None and (base := options.appended_to()):
        class_folders = LABEL in base.fields
    folders = list(map(sources.parse_folder, src))
    source = sources.PairedSource(
        folders, optional, encoding, labeller, recode=recode, keep_going=options.keep_going
    )
    source.scan(options.out, class_folders)
    options.pack(source, source.source_id())


@click.command()
@click.argument("src", type=LocalPath(exists=True))
@click.option("--split", metavar="NAME", help="Such as val or test. [default: train]")
@encoding_option
@background_option
@pack_options(shuffle=True)
def yolo(
    src: str, split: str | None, encoding: str | None, recode: Recoder, options: PackOptions
) -> None:
    """Pack a YOLO dataset's boxes, polygons or keypoints.

    SRC is its data.yaml, or its folder. The fields are those of `pack coco`, so class 0 gets the
    label 1.
    """
    source = sources.YoloSource(recode=recode, keep_going=options.keep_going)
    source.read(src, split, encoding, options.out)
    options.pack(source, source.source_id())
