"""Options that several commands take, and the objects that commands get them in."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import click

from recordio import RecordError
from recordio._format import SKIPPED_NAME
from recordio._storage import Options, scheme_of
from recordio._writing import DEFAULT_SHARD_SIZE, parse_size

Command = Callable[..., None]
Given = TypeVar("Given")


def gathered(function: Command) -> Command:
    """A parameter whose type is a dataclass is made of the options that its fields name."""
    kinds = get_type_hints(function)
    del kinds["return"]

    @functools.wraps(function)
    def command(**values: object) -> None:
        for name, kind in kinds.items():
            if isinstance(kind, type) and dataclasses.is_dataclass(kind):
                names = values.keys() & {field.name for field in dataclasses.fields(kind)}
                values[name] = kind(**{name: values[name] for name in names})
        function(**{name: values[name] for name in kinds})

    return command


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda it, add: add(it), decorators[::-1], command)


def refuse_to_replace(overwrite: bool, *paths: str | Path) -> None:
    for path in () if overwrite else filter(os.path.lexists, paths):
        raise RecordError(f"{path} exists. Choose another name, or pass --overwrite.")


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


class OutputPath(LocalPath):
    """A file to write, in the format of that suffix."""

    def __init__(self, suffix: str) -> None:
        super().__init__(dir_okay=False)
        self._suffix = suffix

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not (path := super().convert(value, param, ctx)).lower().endswith(self._suffix):
            self.fail(f"the name must end in {self._suffix}, and {path!r} does not", param, ctx)
        return path


def parsed_by(parse: Callable[[Given], object]) -> Callable[[object, object, Given | None], object]:
    """An option's callback. As its type, `parse` would lose its message in click 8.1."""

    def callback(context: object, option: object, value: Given | None) -> object:
        try:
            return None if value is None else parse(value)
        except (ValueError, OverflowError) as error:
            raise click.BadParameter(str(error)) from None

    return callback


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _storage_options(pairs: tuple[str, ...]) -> Options:
    options = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise ValueError("write it as KEY=VALUE, such as anon=true")  # It may be a secret.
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
    callback=parsed_by(_storage_options),
    help="A setting for URLs, such as anon=true. A VALUE that is JSON is read as JSON. Repeatable.",
)
shard_size_option = click.option(
    "--shard-size",
    metavar="SIZE",
    callback=parsed_by(parse_size),
    help=f"A shard's largest size, such as 64MB or 1GiB. [default: {DEFAULT_SHARD_SIZE}]",
)
on_error_option = click.option(
    "--on-error",
    type=click.Choice(["raise", "skip"]),
    default="raise",
    show_default=True,
    help=f"Stop at a bad sample, or leave it out and list it in OUT/{SKIPPED_NAME}.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the dataset in OUT.")
