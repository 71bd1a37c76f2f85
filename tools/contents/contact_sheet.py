"""Lays pictures out in a grid, with captions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np

from loader import transform
from recordio._common import Array, printable

_MARGIN, _CAPTION_HEIGHT, _BACKGROUND, _INK = 6, 18, 245, (30, 30, 30)
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.42


class Fit(transform.PlanTransform):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def edit(self, canvas: Any, draws: object) -> None:
        scale = self._size / max(canvas.width, canvas.height)
        width, height = (max(1, round(side * scale)) for side in (canvas.width, canvas.height))
        canvas.resize(width, height, cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST, False)


def sheet_of(pictures: Iterable[Array], captions: Sequence[str], size: int, columns: int) -> bytes:
    """A PNG file of RGB pictures, each fitted into a square."""
    tiles = list(map(Fit(size), pictures))
    columns = min(len(tiles), columns)
    rows = -(-len(tiles) // columns)
    across, down = size + _MARGIN, size + _CAPTION_HEIGHT + _MARGIN
    sheet = np.full((_MARGIN + rows * down, _MARGIN + columns * across, 3), _BACKGROUND, np.uint8)
    for at, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        top, left = _MARGIN + at // columns * down, _MARGIN + at % columns * across
        height, width = tile.shape[:2]
        y, x = top + (size - height) // 2, left + (size - width) // 2
        sheet[y : y + height, x : x + width] = tile
        origin = left, top + size + _CAPTION_HEIGHT - 5
        text = _shortened(printable(caption), size)
        cv2.putText(sheet, text, origin, _FONT, _FONT_SCALE, _INK, 1, cv2.LINE_AA)
    return cv2.imencode(".png", cv2.cvtColor(sheet, cv2.COLOR_RGB2BGR))[1].tobytes()


def _shortened(text: str, width: int) -> str:
    shown, length = text, min(len(text), width)
    while length and cv2.getTextSize(shown, _FONT, _FONT_SCALE, 1)[0][0] > width:
        length -= 1
        shown = text[:length] + ".."
    return shown
