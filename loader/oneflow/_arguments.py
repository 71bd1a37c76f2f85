"""OneFlow's conventions for arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from loader._common import one_of, whole_number
from loader._order import World, job_world
from recordio._common import derive_key

_DTYPE_NAMES = {"float": "float32", "int": "int32", "char": "int8"}  # NumPy reads these otherwise.


def color_space_of(name: str) -> str:
    return str(one_of("color_space", str(name).upper(), "BGR", "RGB", "GRAY"))


def dtype_of(dtype: Any) -> np.dtype[Any]:
    """Takes NumPy's dtypes, and OneFlow's and PyTorch's by their names."""
    if isinstance(dtype, str) or type(dtype).__module__.startswith(("oneflow", "torch")):
        name = str(dtype).rpartition(".")[2]
        dtype = _DTYPE_NAMES.get(name, name)
    try:
        found: np.dtype[Any] | None = None if dtype is None else np.dtype(dtype)
    except TypeError:
        found = None
    if found is None or found.kind not in "biuf":
        raise ValueError(f"dtype must be a NumPy type of numbers, such as np.int32, not {dtype!r}")
    return found


def _seed_of(random_seed: int | None) -> int | None:
    return None if random_seed in (None, -1) else whole_number("random_seed", random_seed, None)


def _fresh_seed() -> int:
    return int.from_bytes(np.random.bytes(8), "little")


def order_seed(random_seed: int | None, world: World) -> int:
    """Ranks split one order between them, so they cannot each draw a seed."""
    if (seed := _seed_of(random_seed)) is not None:
        return seed
    return _fresh_seed() if world.size == 1 else 0


def operator_key(purpose: str, random_seed: int | None) -> int:
    """Differs by rank, so that one seed does not give every rank the same augmentation."""
    seed = _seed_of(random_seed)
    return derive_key(purpose, _fresh_seed() if seed is None else seed, job_world().rank)


def require_local(device: object, placement: object, sbp: object) -> None:
    if placement is not None or sbp is not None:
        raise ValueError(
            "batches are NumPy arrays, so they have no placement or sbp. Leave both out, and give "
            "each rank's own batch_size: readers split the data between the job's ranks."
        )
    if device is not None and not str(device).startswith("cpu"):
        raise ValueError(f"batches are made on the CPU, not on {device!r}; move them afterwards")
