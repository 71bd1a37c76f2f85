"""When a command fails on a file of the wrong kind, names the command that takes it."""

from __future__ import annotations

import itertools
import os

import click

from ..sources import DATASET, kind_of_input


def advice(group: click.Group, arguments: list[str]) -> str:
    """A further sentence for the error of this command line, or nothing."""
    command: click.Command = group
    names, rest = [], list(arguments)
    while isinstance(command, click.Group) and rest and rest[0] in command.commands:
        names.append(rest[0])
        command = command.commands[rest.pop(0)]
    options = [it for it in command.params if isinstance(it, click.Option) and not it.is_flag]
    with_values = {name for option in options for name in option.opts}
    pairs = itertools.pairwise(["", *rest])
    paths = [it for before, it in pairs if before not in with_values and not it.startswith("-")]
    # Later folders are outputs, or a COCO file's images.
    for path in [*paths[:1], *filter(os.path.isfile, paths[1:-1])] if names else ():
        if (
            kind := kind_of_input(path if os.path.exists(path) else path.partition("=")[2])
        ) is None:
            continue
        what, takers = kind
        if kind == DATASET and names[0] == "pack":
            return f" {path} is a dataset already. `recordio merge` copies one."
        if takers and names[-1] not in takers:
            commands = " or ".join(f"`recordio pack {name}`" for name in takers[:2])
            return f" {path} is {what}, which {commands} takes."
    return ""
