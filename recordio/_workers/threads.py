"""A pool of threads."""

import contextlib
import queue
import sys
from collections import deque
from threading import Thread, current_thread
from typing import Any

from recordio._workers.base import Pool, Setup, Work, WorkerTimeoutError

_Reply = queue.SimpleQueue[tuple[object, BaseException | None]]
_Tasks = queue.SimpleQueue[tuple[object, _Reply] | None]

_SECONDS_TO_FINISH = 5.0


def _serve(tasks: _Tasks, work: Work, setup: Setup | None, number: int) -> None:
    while (item := tasks.get()) is not None:
        task, reply = item
        try:
            if setup is not None:
                setup(number)
                setup = None
            reply.put((work(task), None))
        except BaseException as error:
            reply.put((None, error))
        del item, task, reply


class ThreadPool(Pool):
    def __init__(self, work: Work, count: int, setup: Setup | None = None) -> None:
        self._tasks: _Tasks = queue.SimpleQueue()
        self._replies: deque[_Reply] = deque()
        self._stuck = False
        self._threads: list[Thread] = []
        for number in range(count):
            name, arguments = f"recordio-worker-{number}", (self._tasks, work, setup, number)
            # Daemons, unlike an executor's threads, so that a hung sample cannot block the exit.
            self._threads.append(Thread(target=_serve, args=arguments, name=name, daemon=True))
            self._threads[-1].start()

    def submit(self, task: object) -> None:
        reply: _Reply = queue.SimpleQueue()
        self._replies.append(reply)
        self._tasks.put((task, reply))

    def result(self, timeout: float | None = None) -> Any:
        try:
            value, error = self._replies.popleft().get(timeout=timeout)
        except queue.Empty:
            self._stuck = True
            raise WorkerTimeoutError(timeout) from None
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        with contextlib.suppress(queue.Empty):
            while True:
                self._tasks.get_nowait()
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            # The garbage collector may close a pool from one of its own threads.
            if not (self._stuck or sys.is_finalizing() or thread is current_thread()):
                thread.join(_SECONDS_TO_FINISH)
                self._stuck = thread.is_alive()
        self._threads.clear()
        self._replies.clear()
