"""Gives each class, as a folder or a table spells it, its label."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from recordio import RecordError

from ..tables import MAX_NUMBERED_CLASSES, composed, folded, whole_number

Key = TypeVar("Key")

_CODE_THEN_NAME = re.compile(r"([A-Za-z]+[0-9]+)[\s,;:]+(.+)")


@dataclass(frozen=True)
class LabelMap:
    classes: list[str] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # By the source's own spelling.
    shown: list[tuple[int, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Labeller:
    """`known` are names that keep their labels. None, where nothing was labelled before."""

    known: list[str] | None = None
    closed_by: str | None = None  # The --classes-from that allows no others.

    def by_name(
        self, names: Collection[str], unused: Sequence[str] = (), *, any_case: bool = False
    ) -> LabelMap:
        """New names follow the known ones in text order. `unused` ones have no sample here."""
        if self.known == []:
            raise RecordError(
                "the dataset has labels but no class names, so names cannot join them. Give its "
                "names with --classes-from, or use numbers (--numeric-classes)."
            )
        classes = list(self.known or ())
        exact = {composed(name): label for label, name in enumerate(classes)}
        numbers = _unique((whole_number(name), label) for name, label in exact.items())
        loose = _unique((_loosely(name), label) for name, label in exact.items() if any_case)
        # ImageNet's list has "n01440764 tench", and its folders and tables have one of the two.
        coded = [match.groups() for match in map(_CODE_THEN_NAME.fullmatch, exact) if match]
        if len(coded) == len(classes) == len({code for code, _ in coded}):
            exact = _unique((part, n) for n, parts in enumerate(coded) for part in parts) | exact
        labels = {}
        for name in sorted({*names, *(() if self.closed_by else unused)}, key=composed):
            label = exact.get(composed(name), numbers.get(whole_number(name)))
            if label is None and self.closed_by:
                label = loose.get(_loosely(name))
                if label is None:
                    raise self._unknown(name)
            if label is None:
                if any_case and _loosely(name) in loose:
                    raise _case_doubt(name, classes[loose[_loosely(name)]])
                label = exact[composed(name)] = loose[_loosely(name)] = len(classes)
                classes.append(composed(name))
            labels[name] = label
        notes = []
        if self.known is None and _all_numbers(classes) and not _is_counting(classes):
            notes.append(
                "The class names are numbers, labelled in text order. To take the numbers "
                "themselves as labels, add --numeric-classes."
            )
        return LabelMap(classes, labels, list(enumerate(classes)), notes)

    def by_number(self, names: Collection[str]) -> LabelMap:
        """Each name is its own label."""
        labels = {}
        for name in names:
            number = whole_number(name)
            if number is None or not -(2**63) <= number < 2**63:
                raise RecordError(
                    f"the class {name!r} is not a whole number of up to 64 bits, so it cannot "
                    "be its own label. Rename it, or do without --numeric-classes."
                )
            labels[name] = number
        used = sorted(set(labels.values()))
        classes = list(self.known or ())
        if self.numbers_are_names:
            raise RecordError(
                f"the existing classes ({_first_few(classes)}) are numbers that differ from "
                "their labels. Do without --numeric-classes, so that they match by name."
            )
        if classes and (self.closed_by or not _is_counting(classes)):
            if outside := [label for label in used if not 0 <= label < len(classes)]:
                raise self._unknown(str(outside[0]))
            return LabelMap(classes, labels, list(enumerate(classes)))
        # Sparse numbers, such as database keys, get no list of names.
        if self.known != [] and used and used[-1] < MAX_NUMBERED_CLASSES:
            classes += map(str, range(len(classes), used[-1] + 1))
        return LabelMap(classes, labels, [(label, str(label)) for label in used])

    @property
    def numbers_are_names(self) -> bool:
        """Whether the known classes are called by numbers other than their labels."""
        known = self.known or []
        return bool(known) and _all_numbers(known) and not _is_counting(known)

    def _unknown(self, name: str) -> RecordError:
        known = self.known or []
        return RecordError(
            f"the class {name!r} is not among the {len(known)} of {self.closed_by or 'the dataset'}"
            f" ({_first_few(known)}). Rename it, or give a list that has it with --classes-from."
        )


def _loosely(name: str) -> str:
    return folded(name).rstrip(".,;。") or name


def _unique(pairs: Iterable[tuple[Key, int]]) -> dict[Key, int]:
    """The keys that have one label."""
    labels: dict[Key, list[int]] = {}
    for key, label in pairs:
        labels.setdefault(key, []).append(label)
    return {key: found[0] for key, found in labels.items() if key is not None and len(found) == 1}


def _all_numbers(names: list[str]) -> bool:
    return all(whole_number(name) is not None for name in names)


def _is_counting(names: list[str]) -> bool:
    return all(whole_number(name) == label for label, name in enumerate(names))


def _first_few(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")


def _case_doubt(name: str, other: str) -> RecordError:
    return RecordError(
        f"the classes {other!r} and {name!r} differ only in letter case, spacing or a final mark, "
        "so they may be one. Spell them alike, or list the real classes in a file for "
        "--classes-from."
    )
