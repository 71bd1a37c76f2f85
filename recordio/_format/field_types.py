"""The types of fields, as index.json spells them, and how those of two records join."""

import re

from recordio._common import RecordError

Fields = dict[str, str]  # Each field's name and type, in order.

NONE, NESTED_LIST = "none", "list[any]"

_NUMPY = r"bool|str|bytes|(u?int|float|complex)[0-9]+|(datetime|timedelta)64(\[\w+\])?"
_OF_VERSION_1 = re.compile(rf"str|bytes|bool|int|float|list|image|(array|scalar)\[({_NUMPY})\]")


def version_for(fields: Fields) -> int:
    """The oldest format version that has all these types, so that most readers can open it."""
    return 1 if all(map(_OF_VERSION_1.fullmatch, fields.values())) else 2


def present_type(kind: str) -> str:
    """The type of a field's values that are not None."""
    return kind.removeprefix("optional[")[:-1] if kind.startswith("optional[") else kind


def is_bulky(kind: str) -> bool:
    """Whether it is more than a number or a text."""
    return present_type(kind).startswith(("bytes", "image", "array", "list", "dict"))


def joined_type(first: str, second: str) -> str | None:
    """The type of a field that holds values of both, if one may."""
    if first == second:
        return first
    present = {present_type(first), present_type(second)} - {NONE}
    if present == {"list", NESTED_LIST}:
        present = {NESTED_LIST}
    if len(present) > 1:
        return None
    (kind,) = present
    return kind if {first, second} == {"list", NESTED_LIST} else f"optional[{kind}]"


def joined_fields(known: Fields, found: Fields) -> Fields:
    """A dataset's fields once it has this record too. One that does not fit is refused."""
    if found == known or not known:
        return known or found
    joined = dict(known)
    problems = [f"field {name!r} is missing" for name in known if name not in found]
    for name, kind in found.items():
        if name not in known:
            problems.append(f"field {name!r} is not one of the dataset's")
        elif (both := joined_type(known[name], kind)) is None:
            problems.append(f"field {name!r} is {kind}, not {present_type(known[name])}")
        else:
            joined[name] = both
    if problems:
        raise RecordError(
            f"{'; '.join(problems)}. Give every record the fields of the first: {known}"
        )
    return joined


def can_join(first: Fields, second: Fields) -> bool:
    return first.keys() == second.keys() and all(
        joined_type(kind, second[name]) for name, kind in first.items()
    )
