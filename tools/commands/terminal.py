"""Text for a person at a terminal."""

from __future__ import annotations

import click

from recordio._common import printable

_MOST_LINES = 20


def say(*lines: object) -> None:
    """Print each as one line, with nothing in it that a terminal would act on."""
    for line in lines:
        click.echo(printable(line))


def abridged(lines: list[str], where: str = "") -> list[str]:
    """A long list's first and last lines. `where` says where the others are."""
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[:10], f"  ... {len(lines) - 15:,} more{where}", *lines[-5:]]


def format_size(size: float) -> str:
    """A number of bytes in the decimal units of --shard-size, such as "12.3 MB"."""
    for power, unit in enumerate(("B", "kB", "MB", "GB", "TB")):
        if size < 999.95 * 1000**power:
            return f"{size / 1000**power:.{min(power, 1)}f} {unit}"
    return f"{size / 1000**5:,.1f} PB"
