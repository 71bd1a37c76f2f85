"""The options that shrink or convert images as they are packed."""

from __future__ import annotations

import functools
from typing import Any

import click

from ..sources.recode import DEFAULT_QUALITY, Recoder
from .pack_options import Command, oneflow_option


def recode_options(function: Command) -> Command:
    """Adds these options to a pack command, which gets them as `recode`."""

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
    @oneflow_option
    @functools.wraps(function)
    def command(
        max_side: int | None, quality: int | None, raw: bool, oneflow: bool, **others: Any
    ) -> None:
        if raw and (quality or oneflow):
            raise click.UsageError(
                "--raw stores pixels, so it goes with neither --quality nor --oneflow"
            )
        function(recode=Recoder(max_side, quality, raw, oneflow), oneflow=oneflow, **others)

    return command
