"""The thread on which a process's file systems do their I/O. A forked child starts its own.

fsspec's own loop would not do, as a child shares its epoll and would disturb the parent.
"""

import asyncio
import os
import selectors
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError, Future, wait
from threading import Event, Lock, Thread, current_thread
from typing import TypeVar

T = TypeVar("T")


class _Loop(asyncio.SelectorEventLoop):
    """Seems closed in a child, so that no finalizer waits for it or ends the parent's sessions."""

    def __init__(self) -> None:
        self.owner = os.getpid()
        super().__init__(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        self.thread = Thread(target=self.run_forever, name="recordio-network", daemon=True)
        self.thread.start()

    def is_closed(self) -> bool:
        return self.owner != os.getpid() or super().is_closed()

    def is_running(self) -> bool:
        return self.owner == os.getpid() and super().is_running()


_loops: dict[int, _Loop] = {}  # By process.
_changing = Lock()  # Held while a loop starts, and during a fork.
_paused: list[Event] = []


def current() -> asyncio.AbstractEventLoop:
    if os.getpid() not in _loops:
        with _changing:
            _loops[os.getpid()] = _loops.get(os.getpid()) or _Loop()
    return _loops[os.getpid()]


def start(coroutine: Coroutine[object, object, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, current())


def result(future: Future[T], stop: Event | None = None) -> T:
    """Raises CancelledError once `stop` is set. The work ends however the wait does."""
    try:
        while stop is not None and not wait([future], 0.05).done:
            if stop.is_set():
                raise CancelledError
        return future.result()
    finally:
        future.cancel()


def run(coroutine: Coroutine[object, object, T], stop: Event | None = None) -> T:
    return result(start(coroutine), stop)


async def in_thread(function: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it never queues, and never holds up the program's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, name="recordio-request", daemon=True).start()
    return await asyncio.wrap_future(future)


def _before_fork() -> None:
    # Stopped between two steps, the thread holds no lock of OpenSSL or of the import system.
    _changing.acquire()
    loop = _loops.get(os.getpid())
    if loop is not None and current_thread() is not loop.thread:
        reached, forked = Event(), Event()

        def pause() -> None:
            reached.set()
            forked.wait()

        _paused.append(forked)
        loop.call_soon_threadsafe(pause)
        reached.wait(2)


def _in_parent() -> None:
    if _paused:
        _paused.pop().set()
    _changing.release()


def _in_child() -> None:
    _paused.clear()
    _changing.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
