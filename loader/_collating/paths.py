"""How a field of a sample is named."""

from collections.abc import Hashable

Path = tuple[Hashable, ...]  # The keys and positions that lead to a field.


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def name_of(path: Path) -> str:
    return f"field {key_of(path)!r}" if path else "the sample"


def key_of(path: Path) -> Hashable:
    return path[0] if len(path) == 1 else dotted(path)
