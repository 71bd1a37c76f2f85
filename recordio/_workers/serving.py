"""What runs in a worker process."""

import contextlib
import functools
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

import cv2

from recordio._common import Limits, limits
from recordio._workers import memory, transport
from recordio._workers.pickling import Job, portable, unpickled


def serve(connection: Connection, job: Job | None, number: int, parent_limits: Limits) -> None:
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
                loaded, setup, wants_memory = job or unpickled(request)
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
            reply = sender.pack((portable(error), text))
        try:
            sender.send(reply)
        except OSError:
            _leave()
        if work is None:
            threading.Event().wait()  # The parent has the reason, and will close the pipe.


def _listen(connection: Connection, inbox: queue.SimpleQueue[bytes]) -> None:
    # On a thread of its own, so that a busy worker never blocks its parent or outlives it.
    with contextlib.suppress(EOFError, OSError):
        while True:
            inbox.put(connection.recv_bytes())
    _leave()


def _leave() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(0)
