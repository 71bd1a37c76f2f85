"""Counts in messages, and progress bars."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 shard" or "1,024 shards"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def with_bar(items: Iterable[T], unit: str, shown: bool, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar on stderr that goes when they end."""
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}", disable=not shown, leave=False)
