"""What every pool does."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any

Work = Callable[[Any], object]
Setup = Callable[[int], None]  # Runs first in each worker, given its number.


class WorkerError(RuntimeError):
    """A worker died, took too long, or could not be started."""


class WorkerTimeoutError(WorkerError, TimeoutError):
    def __init__(self, timeout: float | None) -> None:
        super().__init__(
            f"timed out: no result came from the workers in {timeout} s. "
            "Raise `timeout`, or look for a sample that hangs."
        )


class Pool(ABC):
    @abstractmethod
    def submit(self, task: Any) -> None: ...

    @abstractmethod
    def result(self, timeout: float | None = None) -> Any:
        """The result of the oldest task, or its exception."""

    @abstractmethod
    def close(self) -> None:
        """Stop the workers and drop the tasks in hand."""


class InlinePool(Pool):
    """No workers: each task runs when its result is asked for."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._tasks: deque[object] = deque()

    def submit(self, task: object) -> None:
        self._tasks.append(task)

    def result(self, timeout: float | None = None) -> Any:
        return self._work(self._tasks.popleft())

    def close(self) -> None:
        self._tasks.clear()
