"""Text and progress bars for a person at a terminal."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

# Persian and Indic words, and emoji, are spelled with these two invisible characters.
_JOINERS = "\u200c\u200d"


def printable(text: object) -> str:
    """`text` on one line, with whatever a terminal would act on written as a Python escape."""
    plain = str(text)
    return plain if plain.isprintable() else "".join(map(_escaped, plain))


def _escaped(character: str) -> str:
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()


def counted(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 shard" or "1,024 shards"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def with_bar(items: Iterable[T], unit: str, shown: bool, total: int | None = None) -> Iterable[T]:
    """`items`, with a bar on stderr that goes when they end."""
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}", disable=not shown, leave=False)


def record_bar(done: int, total: int | None, shown: bool, label: str = "") -> tqdm[NoReturn]:
    """A bar that its caller updates, and that stays."""
    from tqdm import tqdm

    return tqdm(desc=label, total=total, initial=done, unit=" records", disable=not shown)
