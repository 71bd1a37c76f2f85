"""Warnings of labels that are seldom meant."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator

_PLACEHOLDERS = ("na", "none", "nil", "undefined", "-", "?")
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}
_TARGETS = re.compile(r"mask|label|annot|seg|depth|target|truth|trimap|^gt", re.IGNORECASE)


def count_doubts(classes: int, images: int, remedy: str) -> Iterator[str]:
    if images > 1 and classes > 0.8 * images:
        yield f"Warning: {images:,} images have {classes:,} classes, about one each. {remedy}"
    elif images > 1 and classes == 1:
        yield f"Warning: all {images:,} images have one class. {remedy}"


def table_doubts(names: Collection[str], images: int, is_multi: bool) -> Iterator[str]:
    """`names` are the classes that no list vouches for."""
    if odd := [name for name in names if name.lower() in _PLACEHOLDERS]:
        yield f"Warning: {odd[0]!r} became a class. If it means no label, empty those cells."
    if is_multi:
        return
    words = {name: set(re.split(r"[\s,]+", name)) for name in names}
    uses = Counter(itertools.chain.from_iterable(words.values()))
    mixed = [name for name, own in words.items() if len(own) > 1 and all(uses[w] > 1 for w in own)]
    listed = [name for name in names if re.search(r"[;|]|^\[.*\]$", name)]
    if listed or 4 * len(mixed) > len(names):
        example = (listed or mixed)[0][:60]
        yield f"Warning: {example!r} became one class. If it is several, give --multi-label."
    yield from count_doubts(len(names), images, "If the labels are elsewhere, give --label-column.")


def folder_doubts(files: dict[str, list[str]]) -> Iterator[str]:
    """`files` has the first few paths in each class folder."""
    if len(files) > 1 and {name.lower() for name in files} <= _SPLITS:
        yield "Warning: the classes look like splits. Pack each of these folders by itself."
    suffixes = {
        folder: {_stem(path): path.rpartition(".")[2] for path in paths}
        for folder, paths in files.items()
    }
    for (a, first), (b, second) in itertools.combinations(suffixes.items(), 2):
        shared = first.keys() & second.keys()
        if 2 * len(shared) <= min(len(first), len(second)):
            continue
        # Many datasets number the files of each class alike, so that alone says little.
        is_named = bool(_TARGETS.search(a)) != bool(_TARGETS.search(b))
        is_pair = len(files) == 2 and not all(map(str.isdigit, shared))
        if is_named or is_pair or all(first[stem] != second[stem] for stem in shared):
            yield (
                f"Warning: {a} and {b} became two classes, but their files have the same names, "
                "as images and their masks do. To store such pairs, use `recordio pack files`."
            )
            return


def _stem(path: str) -> str:
    return re.sub(r"([_-](mask|seg|gt|label)\w*)?\.\w+$", "", path)
