"""Gives a COCO file's categories the labels that another dataset or a class list has for them."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

from recordio import RecordError

_BACKGROUND = "background"


def with_background(names: list[str]) -> list[str]:
    """No object has label 0, so a list that starts with a real class moves up by one."""
    if names[0] == "0" and names[1:2] != ["1"]:  # A list that is numbered from 1.
        return [_BACKGROUND, *names[1:]]
    return names if names[0].strip("_").lower() == _BACKGROUND else [_BACKGROUND, *names]


def aligned(own: list[str], in_use: Collection[int], known: list[str], owner: str) -> list[int]:
    """The label in `known` of each class in `own`. Both lists start with the background."""
    labels = {key: label for label, key in enumerate(_keys(known[1:]), 1)}
    found = [0, *(labels.get(key, 0) for key in _keys(own[1:]))]
    repeats, known_repeats = Counter(own[1:]), Counter(known[1:])
    for label in sorted(in_use):
        name = own[label]
        if not found[label]:
            raise RecordError(
                f"the category {name!r} is not among the classes of {owner}. Rename it, or give "
                "--classes-from a list that has it after those classes. `recordio merge` joins "
                "datasets with any categories."
            )
        if known_repeats[name] not in (0, repeats[name]):
            raise RecordError(
                f"{owner} has several classes called {name!r}, so the label of that category is "
                "in doubt. Give each category a name of its own."
            )
    return found


def _keys(names: Sequence[str]) -> list[tuple[str, int]]:
    """Categories of one name, as Roboflow writes them, are told apart by their order."""
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        name = unicodedata.normalize("NFC", name)
        seen[name] += 1
        keys.append((name, seen[name]))
    return keys
