"""Imports of optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise ImportError with the command that installs its `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        if (error.name or "").partition(".")[0] != package:
            raise  # It is installed but broken, which the command below would not mend.
        raise ModuleNotFoundError(
            f"this needs {package}, which is not installed. "
            f'In a checkout of recordio, run: pip install ".[{extra}]"',
            name=error.name,
        ) from None
