"""The C extension, or None where it was not built or is switched off."""

from __future__ import annotations

import importlib
import logging
import os
from typing import Any

kernels: Any = None
status = "native extension off (RECORDIO_NO_NATIVE is set): same results, slower"

if os.environ.get("RECORDIO_NO_NATIVE", "") in ("", "0"):
    try:
        kernels = importlib.import_module("recordio._kernels")
        status = f"native extension in use ({kernels.instruction_set()})"
    except ImportError:
        status = (
            "native extension not built: same results, slower. "
            "To get it, install a C compiler and reinstall recordio-loader"
        )
        # pip hides a failed optional build, so this is the first that a user hears of it.
        logging.getLogger("recordio").warning("recordio: %s", status)

if kernels and os.environ.get("RECORDIO_INSTRUCTIONS", "") not in ("", kernels.instruction_set()):
    logging.getLogger("recordio").warning(
        "recordio: RECORDIO_INSTRUCTIONS is ignored, as it names no set that this processor has; "
        "unset it, or choose plain or another set up to %s",
        kernels.instruction_set(),
    )
