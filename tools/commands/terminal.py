"""Text for a person at a terminal."""

from __future__ import annotations

import click

from recordio._common import printable


def say(*lines: object) -> None:
    """Print each as one line, with nothing in it that a terminal would act on."""
    for line in lines:
        click.echo(printable(line))


def format_size(size: float) -> str:
    """A number of bytes in the decimal units of --shard-size, such as "12.3 MB"."""
    if size < 1000:
        return f"{size:.0f} B"
    for unit in ("kB", "MB", "GB", "TB", "PB"):  # noqa: B007
        size /= 1000
        if size < 999.95:
            break
    return f"{size:,.1f} {unit}"
