"""A pool of processes. Each has its own pipe, so a death on either side shows at once."""

import contextlib
import functools
import io
import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
import types
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, NoReturn, cast

import cv2

from recordio._common import Limits, limits
from recordio._workers import memory, transport
from recordio._workers.base import Pool, Setup, WorkerError, WorkerTimeoutError

_Job = tuple[Callable[..., object], Setup | None, bool]  # As ProcessPool is given them.

_FORK_REMEDY = "on Linux, call multiprocessing.set_start_method('fork')"
_MAIN_REMEDY = (
    "Unless workers are forked, a script must start its work below `if __name__ == '__main__':`. "
    f"Add that line or, {_FORK_REMEDY}"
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


def _portable(error: BaseException) -> BaseException:
    """`error` if it survives pickling, else the nearest thing of its type."""
    with contextlib.suppress(Exception):
        if (
            type(copy := pickle.loads(pickle.dumps(error))) is type(error)
            and copy.args == error.args
        ):
            return error
    # An __init__ with arguments of its own defeats pickle, so bypass it.
    for state in (vars(error), {}):
        with contextlib.suppress(Exception):
            rebuilt = _Rebuilt(type(error), error.args, state)
            pickle.loads(pickle.dumps(rebuilt))
            return rebuilt
    return RuntimeError(f"{type(error).__name__}: {error}")


class _Rebuilt(Exception):
    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, self.args


def _rebuild(
    kind: type[BaseException], args: tuple[object, ...], state: dict[str, object]
) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error


def _leave() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(0)


def _listen(connection: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    # On a thread of its own, so that a busy worker never blocks its parent or outlives it.
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    _leave()


def _serve(connection: Connection, job: _Job | None, number: int, parent_limits: Limits) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
    cv2.setNumThreads(0)
    limits.adopt(parent_limits)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    sender = transport.Sender(connection)
    threading.Thread(target=_listen, args=(connection, inbox), daemon=True).start()
    work = None
    while True:
        request = inbox.get()
        try:
            if work is None:
                loaded, setup, wants_memory = job or _unpickled(request)
                if setup is not None:
                    setup(number)
                empty = functools.partial(memory.empty_from, sender.allocate)
                work = functools.partial(loaded, empty=empty) if wants_memory else loaded
                continue
            returned, task = pickle.loads(request)
            sender.take_back(returned)
            reply = sender.pack((work(task), None))
        except BaseException as error:
            text = f'\n"""\n{traceback.format_exc()}"""\nin worker process {number}'
            reply = sender.pack((_portable(error), text))
        try:
            sender.send(reply)
        except OSError:
            _leave()
        if work is None:
            threading.Event().wait()  # The parent has the reason, and will close the pipe.


class _NamingPickler(pickle.Pickler):
    """Says where the lambda or nested function that cannot be pickled was written."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
            code = value.__code__
            raise pickle.PicklingError(
                f"{value.__qualname__} ({code.co_filename}, line {code.co_firstlineno}) is a "
                "lambda or a nested function"
            )
        return NotImplemented


def _pickled(job: _Job, method: str) -> bytes:
    stream = io.BytesIO()
    try:
        _NamingPickler(stream, 5).dump(job)
    except Exception as error:
        raise WorkerError(
            f"workers started by {method!r} need a dataset, transform and collator that can be "
            f"pickled: {error}. Define it at the top level of a module, use threads or, "
            f"{_FORK_REMEDY}."
        ) from error
    return stream.getvalue()


def _unpickled(job: bytes) -> _Job:
    try:
        return cast(_Job, pickle.loads(job))
    except (AttributeError, ImportError) as error:
        raise WorkerError(
            f"a worker cannot import the dataset, transform or collator: {error}. Define it at "
            f"the top level of a module, not in a notebook or a main block, or, {_FORK_REMEDY}."
        ) from error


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
        first_message = b"" if inherited else _pickled(job, method)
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

    def _start(self, context: Any, job: _Job | None, number: int) -> None:
        ours, theirs = context.Pipe()
        _parent_ends.add(ours)
        with theirs:
            process = context.Process(
                target=_serve,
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
            *buffers, pickled = worker.receiver.receive()
        except (EOFError, ConnectionError):
            raise _death_of(worker) from None
        except OSError:
            worker.process.join(1)
            if worker.process.is_alive():
                raise
            raise _death_of(worker) from None
        value, worker_traceback = pickle.loads(pickled, buffers=buffers)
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
