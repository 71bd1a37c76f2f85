"""The summary's lines about what a converter left out."""

from __future__ import annotations

from loader._files import Tally, Walk
from recordio._common import counted


def passed_over(tally: Tally, noun: str, reason: str) -> list[str]:
    if not tally.count:
        return []
    example = tally.first if tally.count == 1 else f"such as {tally.first}"
    return [f"Passed over {counted(tally.count, noun)} ({reason}): {example}"]


def walk_notes(walk: Walk) -> list[str]:
    not_images = passed_over(walk.not_images, "file", "not an image")
    return not_images + passed_over(walk.system, "name", "hidden, or the system's own")
