"""Gives each class, as a folder or a table spells it, its label."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from recordio import RecordError

from ..label_tables import MAX_NUMBERED_CLASSES
from ..spelling import composed, folded, whole_number

NO_CLASS = "it lies beside the class folders, not in one, so it has no label"

Key = TypeVar("Key")

_CODE_THEN_NAME = re.compile(r"([A-Za-z]+[0-9]+)[\s,;:]+(.+)")


@dataclass
class Labeller:
    """`by_name` or `by_number` fills in the last three fields."""

    known: list[str] | None = None  # Names that keep their labels. None, if nothing had labels.
    closed_by: str | None = None  # The --classes-from that allows no others.
    numeric: bool = False  # Whether the user asks for `by_number`.
    classes: list[str] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # By the source's own spelling.
    shown: dict[int, str] | None = None  # For the summary, if that is not to list `classes`.

    def by_name(
        self, names: Collection[str], unused: Sequence[str] = (), *, any_case: bool = False
    ) -> None:
        """New names follow the known ones in text order. `unused` ones have no sample here."""
        if self.known == []:
            raise RecordError(
                "the dataset has labels but no class names, so names cannot join them. Give its "
                "names with --classes-from, or use numbers (--numeric-classes)."
            )
        classes = self.classes = list(self.known or ())
        exact = {composed(name): label for label, name in enumerate(classes)}
        numbers = _unique((whole_number(name), label) for name, label in exact.items())
        loose = _unique((_loosely(name), label) for name, label in exact.items() if any_case)
        # ImageNet's list has "n01440764 tench", and its folders and tables have one of the two.
        coded = [match.groups() for match in map(_CODE_THEN_NAME.fullmatch, exact) if match]
        if len(coded) == len(classes) == len({code for code, _ in coded}):
            exact = _unique((part, n) for n, parts in enumerate(coded) for part in parts) | exact
        for name in sorted({*names, *(() if self.closed_by else unused)}, key=composed):
            label = exact.get(composed(name), numbers.get(whole_number(name)))
            near = loose.get(_loosely(name)) if any_case else None
            if label is None and self.closed_by:
                if (label := near) is None:
                    raise self._unknown(name)
            elif label is None and near is not None:
                raise RecordError(
                    f"the classes {classes[near]!r} and {name!r} differ only in letter case, "
                    "spacing or a final mark, so they may be one. Spell them alike, or list the "
                    "real classes in a file for --classes-from."
                )
            elif label is None:
                label = exact[composed(name)] = loose[_loosely(name)] = len(classes)
                classes.append(composed(name))
            self.labels[name] = label

    def by_number(self, names: Collection[str]) -> None:
        """Each name is its own label."""
        for name in names:
            number = whole_number(name)
            if number is None or not -(2**63) <= number < 2**63:
                raise RecordError(
                    f"the class {name!r} is not a whole number of up to 64 bits, so it cannot "
                    "be its own label. Rename it, or do without --numeric-classes."
                )
            self.labels[name] = number
        used = sorted(set(self.labels.values()))
        classes = self.classes = list(self.known or ())
        if are_other_numbers(classes):
            raise RecordError(
                f"the existing classes ({_first_few(classes)}) are numbers that differ from "
                "their labels. Do without --numeric-classes, so that they match by name."
            )
        if self.closed_by or None in map(whole_number, classes):
            if outside := [label for label in used if not 0 <= label < len(classes)]:
                raise self._unknown(str(outside[0]))
            return
        self.shown = {label: str(label) for label in used}
        # Sparse numbers, such as database keys, get no list of names.
        if self.known != [] and used and used[-1] < MAX_NUMBERED_CLASSES:
            classes += map(str, range(len(classes), used[-1] + 1))

    def _unknown(self, name: str) -> RecordError:
        known = self.known or []
        return RecordError(
            f"the class {name!r} is not among the {len(known)} of {self.closed_by or 'the dataset'}"
            f" ({_first_few(known)}). Rename it, or give a list that has it with --classes-from."
        )


def are_other_numbers(classes: Sequence[str]) -> bool:
    """Whether the classes are called by numbers other than their labels."""
    numbers = list(map(whole_number, classes))
    return None not in numbers and numbers != list(range(len(numbers)))


def _loosely(name: str) -> str:
    return folded(name).rstrip(".,;。") or name


def _unique(pairs: Iterable[tuple[Key, int]]) -> dict[Key, int]:
    """The keys that have one label."""
    pairs = list(pairs)
    uses = Counter(key for key, _ in pairs)
    return {key: label for key, label in pairs if key is not None and uses[key] == 1}


def _first_few(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
