"""Checks and conversions that the stages' constructors share."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable
from typing import Any, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from loader._common.protocols import Key, SeededGenerator

Kind = TypeVar("Kind")
Function = TypeVar("Function", bound=Callable[..., object])


def whole_number(name: str, value: Any, least: int | None = 0) -> int:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or (least is not None and value < least):
        bound = "" if least is None else f" of at least {least}"
        raise ValueError(f"{name} must be an integer{bound}, not {value!r}")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return value


def probability(name: str, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}")
    return value


def one_of(name: str, value: object, *choices: Kind) -> Kind:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def optional_seed(seed: object, generator: SeededGenerator | None = None) -> int | None:
    """The seed given as a number, or as a torch.Generator."""
    if seed is None and generator is not None:
        seed = generator.initial_seed()
    return None if seed is None else whole_number("seed", seed, None)


def checked_weights(weights: Any, count: int | None = None) -> NDArray[np.float64]:
    array = np.array(weights.tolist() if hasattr(weights, "detach") else weights, np.float64)
    if array.ndim != 1 or count not in (None, len(array)):
        raise ValueError(f"weights must be a sequence of {count} numbers, not shape {array.shape}")
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise ValueError("weights must be finite, not negative, and not all zero")
    return array


def as_batch(item: object) -> list[Key]:
    """What a sampler yielded, as a list of indices."""
    item = item.tolist() if hasattr(item, "tolist") else item
    return list(item) if isinstance(item, list | tuple | range) else [item]


def pytorch_keywords(
    **ours: str | tuple[str, Callable[[Any], object]],
) -> Callable[[Function], Function]:
    """Also accept PyTorch's names for some keywords, converting the value where one must."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renaming(*args: object, **keywords: object) -> object:
            for theirs in ours.keys() & keywords.keys():
                target, value = ours[theirs], keywords.pop(theirs)
                if not isinstance(target, str):
                    target, convert = target
                    value = convert(value)
                if target in keywords:
                    raise TypeError(f"give {target} or {theirs}, not both")
                keywords[target] = value
            return function(*args, **keywords)

        return cast(Function, renaming)

    return decorate


def is_called_as(stage: object, kind: Callable[..., Kind]) -> TypeGuard[Kind]:
    """Whether calling `stage` runs `kind`'s own code, which a subclass may have replaced."""
    names = "apply", "__call__"
    return all(getattr(type(stage), name, None) is getattr(kind, name) for name in names)


def is_ours(stage: object) -> bool:
    """Whether the object's own class is one of this package's, and not a user's subclass."""
    return type(stage).__module__.startswith("loader.")


def runs_only_our_code(stage: object) -> bool:
    """Whether a dataset, transform or collator is ours, and so is every stage within it."""
    inner: Callable[[], Iterable[object]] = getattr(stage, "_inner_stages", tuple)
    return stage is None or (is_ours(stage) and all(map(runs_only_our_code, inner())))
