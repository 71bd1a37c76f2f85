"""Tells the collator which lists are one value each, wherever a transform puts them."""

from typing import Any


class WholeList(list[Any]):
    """A stored list, such as a chat. Any other list in a sample is taken to hold fields."""


def with_whole_lists(value: Any) -> Any:
    if type(value) is dict:
        return {key: with_whole_lists(item) for key, item in value.items()}
    return WholeList(value) if type(value) is list else value
