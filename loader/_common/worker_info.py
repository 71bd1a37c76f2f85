"""Tells user code which worker runs it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any


class WorkerInfo:
    """A worker's `id` (MegEngine's `idx`), `num_workers` (`worker`), `seed` and `dataset`."""

    def __init__(self, number: int, count: int, seed: int, dataset: Any) -> None:
        self._number, self._count, self._seed, self._dataset = number, count, seed, dataset
        self._was_asked = False  # Whether a stream can have split itself by worker.
        self._first_seed: int | None = None  # For our workers: the seed that they have in epoch 0.
        self._seeded_by: object = None
        self._setup: Callable[[int], None] | None = None  # The user's, until it has run.

    @property
    def id(self) -> int:
        self._was_asked = True
        return self._number

    @property
    def num_workers(self) -> int:
        return self._count

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def dataset(self) -> Any:
        return self._dataset

    idx = id
    worker = num_workers

    def __repr__(self) -> str:
        return f"WorkerInfo(id={self._number}, num_workers={self._count}, seed={self._seed})"


class _Current(threading.local):
    info: WorkerInfo | None = None


_current = _Current()


def become_worker(info: WorkerInfo, is_process: bool) -> None:
    _current.info = info
    if is_process and (torch := sys.modules.get("torch")):
        torch.set_num_threads(1)  # Its thread pool does not survive a fork.
        # Datasets written for PyTorch ask torch.utils.data.get_worker_info, which has no setter.
        if module := sys.modules.get("torch.utils.data._utils.worker"):
            vars(module)["_worker_info"] = info


def get_worker_info() -> WorkerInfo | None:
    """The worker that runs the caller, ours or torch's DataLoader's; None outside one."""
    data = sys.modules.get("torch.utils.data")
    if _current.info is None and data and (theirs := data.get_worker_info()):
        if isinstance(theirs, WorkerInfo):
            return theirs
        return WorkerInfo(theirs.id, theirs.num_workers, theirs.seed, theirs.dataset)
    return _current.info
