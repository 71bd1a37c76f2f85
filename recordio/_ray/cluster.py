"""Runs tasks on a Ray cluster, and gives their results in order."""

import contextlib
import os
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from types import ModuleType
from typing import Any, TypeVar

from recordio._common import Limits, RecordError, limits, require
from recordio._workers import WorkerError

T = TypeVar("T")

# Enough to keep the cluster busy and let it grow; few enough to be soon drained after a failure.
_PENDING_PER_CPU, _LEAST_PENDING = 8, 32
_STOP_SECONDS = 60  # A cluster with no free CPU would never run the last tasks.
_RETRIES = 5  # Of a task whose worker died.


def _run(
    function: Callable[..., T], driver_limits: Limits, driver_folder: str, *arguments: object
) -> T | RecordError:
    limits.adopt(driver_limits)
    own_folder = os.getcwd()
    try:
        with contextlib.suppress(OSError):  # So that relative paths mean what they did there.
            os.chdir(driver_folder)
        return function(*arguments)
    except RecordError as error:
        return error  # Raised, it would be logged and wrapped in a traceback.
    finally:
        os.chdir(own_folder)


class Cluster:
    def __init__(self, ray: ModuleType) -> None:
        self._ray = ray

    @property
    def cpus(self) -> int:
        return max(int(self._ray.cluster_resources().get("CPU", 1)), 1)

    def share(self, value: object) -> object:
        """A reference that a task receives as the value, which is sent to each node once."""
        try:
            return self._ray.put(value)
        except TypeError as error:
            raise RecordError(
                f"the dataset cannot be sent to Ray's workers: {error.__cause__ or error}. Have "
                "it open files and locks where it reads a sample, or pack without Ray."
            ) from None

    def map(
        self,
        function: Callable[..., T],
        calls: Iterable[tuple[object, ...]],
        stop: Callable[[], None],
    ) -> Generator[T, None, None]:
        """However this ends, it calls `stop`, which must make the tasks return, and waits for them.

        `ray.cancel` is no use here: a task that it reports as cancelled may still run, and Ray then
        aborts the driver ("Tried to complete task that was not pending", Ray 2.61).
        """
        task = self._ray.remote(max_retries=_RETRIES)(_run).options(name=function.__name__)
        pending: deque[object] = deque()
        try:
            for arguments in calls:
                pending.append(task.remote(function, limits, os.getcwd(), *arguments))
                if len(pending) >= _LEAST_PENDING and len(pending) >= _PENDING_PER_CPU * self.cpus:
                    yield self._first_result(pending)
            while pending:
                yield self._first_result(pending)
        finally:
            stop()
            if rest := list(pending):
                self._ray.wait(
                    rest, num_returns=len(rest), timeout=_STOP_SECONDS, fetch_local=False
                )

    def _first_result(self, pending: deque[object]) -> Any:
        errors = self._ray.exceptions
        try:
            result = self._ray.get(pending[0])
        except errors.WorkerCrashedError:
            raise WorkerError(
                f"Ray's workers died {_RETRIES + 1} times on one task. Look for a sample that "
                "crashes them or for a lack of memory, then run the same command again."
            ) from None
        except errors.RayError as error:
            cause = str(getattr(error, "cause", None) or error).strip().splitlines() or [""]
            raise WorkerError(
                f"a Ray task failed with {type(error).__name__}: {cause[-1]}. Every node needs "
                "recordio and the dataset's code installed; then run the same command again."
            ) from error
        pending.popleft()
        if isinstance(result, RecordError):
            raise result
        return result


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Cluster]:
    """The cluster that this process has joined; else one that it joins, or starts, for a while."""
    ray = require("ray", "ray")
    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise ValueError(
                f"this process has already joined a Ray cluster; pass ray=True to use that one, "
                f"or call ray.shutdown() to use {address}"
            )
        yield Cluster(ray)
        return
    try:
        _check_listening(address)
        ray.init(
            address, logging_level="ERROR", **({} if address else {"include_dashboard": False})
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise RecordError(
            f"cannot join the Ray cluster{f' at {address}' if address else ''}: "
            f"{str(error).rstrip('.')}. Check the address, and that `ray start` ran there."
        ) from None
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


def _check_listening(address: str | None) -> None:
    # Ray itself keeps trying a wrong address for many minutes.
    host, _, port = (address or "").removeprefix("ray://").rpartition(":")
    if host and port.isdigit() and int(port) < 65536:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
