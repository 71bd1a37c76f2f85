"""Tells when a transform was changed, so that worker processes can start afresh with it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from loader._common import is_ours
from loader._pipeline.base import Transform


def settings_of(stage: object) -> list[object]:
    """Those of every Transform within a stage or dataset. They compare equal until one changes."""
    own = vars(stage).items() if isinstance(stage, Transform) else ()
    simple = [(name, repr(value)) for name, value in own if _is_simple(value)]
    inner: Iterable[object] = (
        getattr(stage, "_inner_stages", tuple)() if is_ours(stage) or own else ()
    )
    return [type(stage), simple, *map(settings_of, inner)]


def _is_simple(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_simple, value))
    return isinstance(value, int | float | str | np.generic | None)
