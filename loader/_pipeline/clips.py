"""Transforms a clip, of shape (frames, height, width, channels), with one draw for all frames."""

from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from loader._common import Draws, Sample
from loader._pixels import render
from recordio._image import Pixels

Edit = Callable[[list[Sample], list[str], Draws], list[Sample]]  # Of fields with these roles.


def is_clip(value: object) -> TypeGuard[Pixels]:
    return isinstance(value, np.ndarray) and value.ndim == 4


def for_frames(edit: Edit, values: list[Sample], roles: list[str], draws: Draws) -> list[Sample]:
    """A mask of three axes or more has one for each frame. Other fields move as the frames do."""
    clips = {
        at: value
        for at, (value, role) in enumerate(zip(values, roles, strict=True))
        if (role == "image" and is_clip(value)) or (role == "mask" and np.ndim(value) > 2)
    }
    count, *others = {len(clip) for clip in clips.values()}
    if others or not count:
        raise ValueError(
            "a clip and its masks need the same number of frames, at least one, but their shapes "
            f"are {[np.shape(clip) for clip in clips.values()]}"
        )
    frames = [
        edit([clips[at][n] if at in clips else it for at, it in enumerate(values)], roles, same)
        for n, same in enumerate(draws.again(count))
    ]
    results = frames[-1].copy()
    for at in clips:
        plans = [frame[at] for frame in frames]
        results[at] = np.empty((count, *plans[0].shape), plans[0].dtype)
        render(plans, results[at])
    return results
