"""The options that shrink or convert images as they are packed."""

from __future__ import annotations

import functools
import re
from typing import Any

import click

from ..sources import DEFAULT_QUALITY, Color, Recoder
from .pack_options import Command, oneflow_option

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
    @background_option
    @oneflow_option
    @functools.wraps(function)
    def command(
        max_side: int | None,
        quality: int | None,
        raw: bool,
        oneflow: bool,
        background: Color | None,
        **others: Any,
    ) -> None:
        if raw and (quality or oneflow):
            raise click.UsageError(
                "--raw stores pixels, so it goes with neither --quality nor --oneflow"
            )
        recode = Recoder(max_side, quality, raw, oneflow, background)
        function(recode=recode, oneflow=oneflow, **others)

    return command
