"""Lists the public names, signatures and flags. To record additions:

python tests/support/public_api.py > tests/released/api.txt
"""

import importlib
import inspect

import click

from recordio_tools.cli import main

MODULES = (
    *("recordio", "loader", "loader.collator", "loader.dataloader", "loader.dataset"),
    *("loader.oneflow", "loader.oneflow.image", "loader.sampler", "loader.transform"),
)
PACKAGES = ("recordio", "loader")


def exports():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def signature(function):
    """Without annotations, which a program cannot depend on."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def is_ours(value):
    return getattr(value, "__module__", "").split(".")[0] in PACKAGES


def members(kind):
    for name in dir(kind):
        value = inspect.getattr_static(kind, name)
        if name in ("__init__", "__call__") or not name.startswith("_"):
            if inspect.isfunction(value) and is_ours(value):
                yield name + signature(value)
            elif isinstance(value, property):
                yield name


def commands(group=main, name="recordio"):
    for word, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def lines():
    described = set()
    for name, value in exports():
        yield name + signature(value) if inspect.isfunction(value) else name
        if inspect.isclass(value) and value not in described:
            described.add(value)
            yield from (f"{name}.{member}" for member in members(value))
    for name, command in commands():
        options = [param for param in command.params if isinstance(param, click.Option)]
        yield " ".join([name, *(p.name.upper() for p in command.params if p not in options)])
        for option in options:
            yield from (f"{name} {flag}" for flag in option.opts + option.secondary_opts)


if __name__ == "__main__":
    print(*lines(), sep="\n")
