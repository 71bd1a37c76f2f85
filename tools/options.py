"""Options that several commands take."""

from __future__ import annotations

import json
from typing import Any

import click

from recordio._storage import scheme_of
from recordio._writing import parse_size


def refuse_url(location: str) -> None:
    if scheme := scheme_of(location):
        raise click.UsageError(  # The URL is not repeated, as it may hold a password.
            f"only a dataset may be a URL. Mount the {scheme}:// location, or use a local copy"
        )


class LocalPath(click.Path):
    """Tells that a URL will not do, where click would say that it does not exist."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        refuse_url(str(value))
        return super().convert(value, param, ctx)


def to_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except (ValueError, OverflowError) as error:
        raise click.BadParameter(str(error)) from None


def _parse_storage_options(
    context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any] | None:
    options: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            # Not quoted, since it may be a secret.
            raise click.BadParameter("write it as KEY=VALUE, such as anon=true")
        try:
            options[key] = json.loads(text)
        except (ValueError, RecursionError):
            options[key] = text
    return options or None


storage_option = click.option(
    "--storage-option",
    "storage_options",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_storage_options,
    help="A setting for URLs, such as anon=true. A VALUE that is JSON is read as JSON. Repeatable.",
)
