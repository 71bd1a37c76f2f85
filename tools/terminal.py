"""Text for a person at a terminal."""

from __future__ import annotations

import unicodedata

import click

# Persian and Indic words, and emoji, are spelled with these two invisible characters.
_JOINERS = "\u200c\u200d"


def printable(text: object) -> str:
    """`text` on one line, with whatever a terminal would act on written as a Python escape."""
    plain = str(text)
    return plain if plain.isprintable() else "".join(map(_escaped, plain))


def say(*lines: object) -> None:
    for line in lines:
        click.echo(printable(line))


def _escaped(character: str) -> str:
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()


def format_size(size: float) -> str:
    """A number of bytes in the decimal units of --shard-size, such as "12.3 MB"."""
    if size < 1000:
        return f"{size:.0f} B"
    for unit in ("kB", "MB", "GB", "TB", "PB"):  # noqa: B007
        size /= 1000
        if size < 999.95:
            break
    return f"{size:,.1f} {unit}"
