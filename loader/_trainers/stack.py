"""What a trainer is doing with a loader or a stream, where it does not say.

That decides whether samples are lost, and no trainer has a hook for it. So it is read from the
call stack, once a pass. The trainers' tests hold this to the real frameworks.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import FrameType


def frames_in(module_part: str) -> Iterator[FrameType]:
    """The calls under way in modules with that in their name, the latest first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if module_part in frame.f_globals.get("__name__", ""):
            yield frame
