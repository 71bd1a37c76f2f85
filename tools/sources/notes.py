"""The summary's lines about what a converter left out, and images that load unlike their look."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

from loader._files import Tally
from recordio import Image, RecordError
from recordio._common import counted
from recordio._image import formats
from recordio._writing import read_whole

from .listing import ListedSource, Row

_MOST_NAMES, _MOST_IMAGES = 20_000, 1_000
_MOST_WORK = 100_000_000  # Bytes read and pixels decoded, which is a second or two.


def passed_over(tally: Tally, noun: str, reason: str) -> list[str]:
    if not tally.count:
        return []
    example = tally.first if tally.count == 1 else f"such as {tally.first}"
    return [f"Passed over {counted(tally.count, noun)} ({reason}): {example}"]


def converted_note(name: str) -> str:
    return (
        f"HEIC and AVIF images, such as {name}, are stored as PNG, which is several times larger. "
        "`pack images --quality 95` stores JPEG instead."
    )


def image_notes(source: ListedSource[Row]) -> list[str]:
    """They come from a sample of the source."""
    notes: dict[str, str] = {}
    work = 0
    for name, data in _images(source):
        work += len(data)
        with contextlib.suppress(RecordError):  # The pack has reported it as skipped.
            image = Image(formats.storable(data))
            is_converted = formats.heif_kind(data) is not None
            if is_converted and source.recode.keeps_pixels:
                notes.setdefault("converted", converted_note(name))
            wanted = source.recode.background is None and "transparent" not in notes
            alpha = formats.opacity(image.data) if wanted else None
            if alpha is not None and alpha.min() < 255:
                notes["transparent"] = (
                    f"Warning: there are transparent pixels in {name}, and perhaps in other "
                    "images. They load as the colour hidden under them, which is often black, so "
                    "dark strokes may vanish. To blend them with a colour, pack with --background "
                    "white --overwrite."
                )
            if is_converted or alpha is not None or image.format in ("webp", "tiff"):
                work += image.width * image.height
        if work > _MOST_WORK:
            break
    return list(notes.values())


def _images(source: ListedSource[Row]) -> Iterator[tuple[str, bytes]]:
    if not source.names_are_paths:  # It may be compressed, so only its start is cheap.
        for index in range(min(len(source), _MOST_IMAGES)):
            with contextlib.suppress(RecordError, ValueError):
                name, load = source[index]
                images = [value for value in load().values() if isinstance(value, Image)]
                if not images:
                    return
                yield from ((name, bytes(image)) for image in images)
        return
    step = -(-len(source) // _MOST_NAMES)
    paths = [source[index].name for index in range(0, len(source), step)]
    random.Random(0).shuffle(paths)
    # JPEG has no alpha, but a PNG is often saved under its name, so those come last.
    paths.sort(key=lambda path: path.lower().endswith((".jpg", ".jpeg")))
    for path in paths[:_MOST_IMAGES]:
        with contextlib.suppress(RecordError, OSError):
            yield path, read_whole(path)
