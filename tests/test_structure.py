"""Folders import each other only through their __init__, and never in a circle."""

import ast
import functools
import graphlib
import importlib.util
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = {"recordio": "recordio", "loader": "loader", "tools": "recordio_tools"}


def module_of(path):
    top, *parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join([PACKAGES[top], *parts]).removesuffix(".__init__")


FILES = {module_of(path): path for top in PACKAGES for path in (ROOT / top).rglob("*.py")}
FOLDERS = {name for name, path in FILES.items() if path.name == "__init__.py"}


def nodes_of(name):
    return ast.walk(ast.parse(FILES[name].read_text()))


@functools.cache
def offered_by(folder):
    """The names that a folder's __init__ imports."""
    imports = (node for node in nodes_of(folder) if isinstance(node, ast.ImportFrom))
    return {alias.asname or alias.name for node in imports for alias in node.names}


def imported_by(name):
    """The modules that an import names. A file that a folder offers counts as the folder."""
    package = name if name in FOLDERS else name.rpartition(".")[0]
    for node in nodes_of(name):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                is_file = f"{source}.{alias.name}" in FILES
                is_own = f"{name}.".startswith(f"{source}.")
                is_listed = is_file and alias.name in offered_by(source)
                yield f"{source}.{alias.name}" if is_file and (is_own or not is_listed) else source


IMPORTS = {name: FILES.keys() & set(imported_by(name)) for name in FILES}


def unit_of(name):
    """The folder, or the loose file, directly within a package."""
    return ".".join(name.split(".")[:2])


@pytest.mark.parametrize("package", PACKAGES.values())
def test_no_import_reaches_into_another_folder(package):
    def is_reachable(target, name):
        folder = target.rpartition(".")[0]
        return "." not in folder or f"{name}.".startswith(f"{folder}.")

    names = [name for name in FILES if name.split(".")[0] == package]
    assert len(names) > 20
    pairs = [(name, target) for name in names for target in IMPORTS[name]]
    assert [(name, target) for name, target in pairs if not is_reachable(target, name)] == []


def test_folders_have_no_cycle():
    graph = {}
    for name, targets in IMPORTS.items():
        graph.setdefault(unit_of(name), set()).update({*map(unit_of, targets)} - {unit_of(name)})
    assert "recordio._format" in graph["recordio._reading"]
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("recordio") < order.index("loader") < order.index("recordio_tools.cli")
