"""The one thread of a process that talks to servers. A forked child starts its own."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import queue
import selectors
import threading
from collections.abc import Coroutine
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Closable(Protocol):
    async def close(self) -> None: ...


class _Network:
    def __init__(self) -> None:
        self.clients: dict[str, Closable] = {}
        # A child shares its parent's epoll or kqueue, and would disturb it. Poll has no state.
        self.loop = (
            asyncio.SelectorEventLoop(selectors.PollSelector())
            if hasattr(selectors, "PollSelector")
            else asyncio.new_event_loop()
        )
        self.thread = threading.Thread(target=self.loop.run_forever, name="recordio-network")
        self.thread.daemon = True
        self.thread.start()


_network: _Network | None = None
_starting = threading.Lock()
_forking = threading.Lock()
_forked = threading.Event()  # A new one for each fork, so that the next cannot prolong a pause.
_inherited: list[_Network | None] = []  # Collecting these would close the parent's connections.


def _current() -> _Network:
    global _network
    with _starting:
        _network = _network or _Network()
        return _network


def clients() -> dict[str, Any]:
    """This process's open clients, which are closed when it exits. Only for coroutines."""
    return _current().clients


def start(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _current().loop)


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    future = start(coroutine)
    try:
        return future.result()
    finally:
        future.cancel()


def take(
    items: queue.SimpleQueue[T],
    producer: concurrent.futures.Future[Any],
    stop: threading.Event | None,
) -> T:
    """The next item. Raises CancelledError once `stop` is set, or `producer` was cancelled."""
    while not (producer.cancelled() or (stop is not None and stop.is_set())):
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=0.05)
    raise concurrent.futures.CancelledError


def wake(event: asyncio.Event) -> None:
    _current().loop.call_soon_threadsafe(event.set)


async def _shut_down() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    await asyncio.gather(*(each.close() for each in clients().values()), return_exceptions=True)
    clients().clear()


@atexit.register
def _at_exit() -> None:
    if _network is not None:
        with contextlib.suppress(concurrent.futures.TimeoutError):
            start(_shut_down()).result(2)


def _before_fork() -> None:
    # Stopped between two steps, the thread holds no lock of OpenSSL or of the import system.
    global _forked
    _forking.acquire()
    forked = _forked = threading.Event()
    if _network is not None and threading.current_thread() is not _network.thread:
        paused = threading.Event()

        def pause() -> None:
            paused.set()
            forked.wait()

        _network.loop.call_soon_threadsafe(pause)
        paused.wait(2)


def _in_parent() -> None:
    _forked.set()
    _forking.release()


def _in_child() -> None:
    global _network, _starting, _forking
    _inherited.append(_network)
    _network, _starting, _forking = None, threading.Lock(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
