"""The packages and the C extension. Everything else is in pyproject.toml."""

import os
import re
import sys
import sysconfig
from glob import glob

from setuptools import Extension, find_packages, setup

# The stable ABI has had the buffer protocol only since Python 3.11, and needs the GIL.
stable_abi = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")

# An install goes on without a compiler, but a wheel for others must not lack the kernels.
required = os.environ.get("RECORDIO_REQUIRE_NATIVE", "") not in ("", "0")

packages = find_packages(include=["loader*", "recordio*", "tools*"])

setup(
    # A top-level `tools` would shadow the folder of that name in most training repositories.
    packages=[re.sub("^tools", "recordio_tools", name) for name in packages],
    ext_modules=[
        Extension(
            "recordio._kernels",
            sources=sorted(glob("recordio/_c/*.c")),
            depends=sorted(glob("recordio/_c/*.h")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if stable_abi else [],
            py_limited_api=stable_abi,
            libraries=["m"],
            extra_compile_args=[
                "-O3",
                "-ffp-contract=off",  # A fused multiply-add would round differently from NumPy.
                "-fno-math-errno",
                "-fvisibility=hidden",
            ],
            optional=not required,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable_abi else {},
)
