"""Options that several commands take."""

from __future__ import annotations

import json
from typing import Any

import click

from recordio._storage import scheme_of
from recordio._writing import parse_size


class PathOrUrl(click.Path):
    """A file to read. Only a path is checked here."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if scheme_of(str(value)) else super().convert(value, param, ctx)


class LocalPath(click.Path):
    """Tells that a URL will not do, where click would say that it does not exist."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if scheme := scheme_of(str(value)):
            raise click.UsageError(  # The URL is not repeated, as it may hold a password.
                "among folders and outputs, only a dataset may be a URL. Mount the "
                f"{scheme}:// location, or use a local folder"
            )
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
