"""A pool of processes. Each has its own pipe, so a death on either side shows at once."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import cv2

from recordio._common import limits
from recordio._workers import transport
from recordio._workers.base import Pool, Setup, WorkerError, WorkerTimeoutError
from recordio._workers.pickling import FORK_REMEDY, Job, pickled
from recordio._workers.serving import serve

_MAIN_REMEDY = (
    "Unless workers are forked, a script must start its work below `if __name__ == '__main__':`. "
    f"Add that line or, {FORK_REMEDY}"
)

_parent_ends: weakref.WeakSet[Connection] = weakref.WeakSet()
_children: weakref.WeakSet[BaseProcess] = weakref.WeakSet()


class _Sibling(BaseProcess):
    """A worker as a forked child sees it, whose exit would otherwise kill it and wait for it."""

    daemon = False

    def join(self, timeout: float | None = None) -> None:
        pass


def _disown_workers() -> None:
    # A forked child's copy of these would keep workers from seeing their parent die.
    for connection in list(_parent_ends):
        connection.close()
    for process in list(_children):
        process.__class__ = _Sibling


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


class _WorkerTraceback(Exception):
    """The cause of an exception from a worker, which shows where it was raised."""


@contextlib.contextmanager
def _opencv_threads_stopped() -> Iterator[None]:
    # A child would inherit OpenCV's thread pool without its threads, and wait on them for ever.
    count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(count)


class _Worker(NamedTuple):
    number: int
    process: BaseProcess
    connection: Connection
    receiver: transport.Receiver


class ProcessPool(Pool):
    """`context` is a start method, a multiprocessing context, or None for the default.

    With `wants_memory`, `work` also gets `empty`, whose arrays reach the parent without a copy.
    """

    def __init__(
        self,
        work: Callable[..., object],
        count: int,
        setup: Setup | None = None,
        context: Any = None,
        wants_memory: bool = False,
    ) -> None:
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context)
        method = context.get_start_method()
        # Under fork the job is inherited; otherwise it is each worker's first message.
        job = work, setup, wants_memory
        inherited = job if method == "fork" else None
        first_message = b"" if inherited else pickled(job, method)
        self._workers: list[_Worker] = []
        self._waiting: deque[_Worker] = deque()
        self._submitted = 0
        self._owner = os.getpid()
        try:
            with _opencv_threads_stopped():
                for number in range(count):
                    self._start(context, inherited, number)
            for worker in self._workers:
                self._send(worker, first_message)
        except BaseException:
            self.close()
            raise

    def _start(self, context: Any, job: Job | None, number: int) -> None:
        ours, theirs = context.Pipe()
        _parent_ends.add(ours)
        with theirs:
            process = context.Process(
                target=serve,
                args=(theirs, job, number, limits),
                name=f"recordio-worker-{number}",
                daemon=True,
            )
            try:
                process.start()
            except (EOFError, ConnectionError) as error:  # A fork server runs the script too.
                raise WorkerError(f"a worker died as it started. {_MAIN_REMEDY}.") from error
        _children.add(process)
        self._workers.append(_Worker(number, process, ours, transport.Receiver(ours)))

    def _send(self, worker: _Worker, message: bytes) -> None:
        try:
            worker.connection.send_bytes(message)
        except OSError:
            raise _death_of(worker) from None

    def submit(self, task: object) -> None:
        """Workers take turns, unless the task has a `worker` attribute that names one."""
        named = getattr(task, "worker", None)
        worker = self._workers[self._submitted % len(self._workers) if named is None else named]
        self._send(worker, pickle.dumps((worker.receiver.returned_blocks(), task), 5))
        self._submitted += 1
        self._waiting.append(worker)

    def result(self, timeout: float | None = None) -> Any:
        worker = self._waiting.popleft()
        sentinels = [other.process.sentinel for other in self._workers]
        ready = wait([worker.connection, *sentinels], timeout)
        if not ready:
            raise WorkerTimeoutError(timeout)
        for other in self._workers:
            if other.process.sentinel in ready:
                raise _death_of(other)
        try:
            *buffers, reply = worker.receiver.receive()
        except (EOFError, ConnectionError):
            raise _death_of(worker) from None
        except OSError:
            worker.process.join(1)
            if worker.process.is_alive():
                raise
            raise _death_of(worker) from None
        value, worker_traceback = pickle.loads(reply, buffers=buffers)
        if worker_traceback is not None:
            raise value from _WorkerTraceback(worker_traceback)
        return value

    def close(self) -> None:
        workers, self._workers = self._workers, []
        self._waiting.clear()
        if os.getpid() != self._owner:
            return
        for worker in workers:
            worker.connection.close()
        deadline = time.monotonic() + 1
        for worker in workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
            if worker.process.is_alive():  # Native code holds its GIL.
                worker.process.kill()
                worker.process.join()
            with contextlib.suppress(ValueError):
                worker.process.close()


def _death_of(worker: _Worker) -> WorkerError:
    worker.process.join(1)
    code = worker.process.exitcode
    if code is not None and code < 0:
        cause = f"was killed by signal {-code} ({signal.strsignal(-code)})"
        remedy = "If the system ran out of memory, use fewer workers or smaller batches"
    else:
        cause = f"exited with status {code}"
        remedy = _MAIN_REMEDY
    return WorkerError(
        f"worker process {worker.number} (pid {worker.process.pid}) died: it {cause}. {remedy}. "
        "To find a crash, run without workers."
    )
