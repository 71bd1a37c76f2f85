"""The writer's lock at a URL. It needs no conditional write, only a listing that is up to date.

A writer puts down a mark, a small file of a new name, and holds the lock if it then lists no
other. Of two that start together, at least one sees the other. The holder keeps replacing its mark
by a new one, and a mark that has lain too long may be removed by anyone. A holder that finds its
old mark gone has lost the lock.
"""

import contextlib
import os
import threading
import time
import uuid

from recordio._common import StorageError
from recordio._storage.base import LOCK_NAME, Folder, busy_error
from recordio._storage.client import Client, jitter

SECONDS = 30.0  # A mark of this age is removed.
_BEATS = 6  # In that time.
_ATTEMPTS = 10


class Lease:
    """No two machines' clocks are compared. `folder` itself must not check the lease."""

    def __init__(self, folder: Folder, client: Client, subfolder: str) -> None:
        self._folder, self._client, self._subfolder = folder, client, subfolder
        self._holder, self._owner = uuid.uuid4().hex, os.getpid()
        self._beats = 0
        self._written: list[str] = []  # Or perhaps written.
        self._held: str | None = None
        self._renewed = 0.0
        self._renewing = threading.Lock()
        self._released = threading.Event()

    def acquire(self) -> None:
        for _ in range(_ATTEMPTS):
            began, mark = time.time(), self._put_mark()
            if not (rivals := self._marks() - {mark}):
                self._held, self._renewed = mark, began
                threading.Thread(target=self._beat, name="recordio-lease", daemon=True).start()
                return
            age = min(self._seconds_between(rival, mark) for rival in rivals)
            self._remove_marks()
            if not self._outlast(rivals, SECONDS - max(age - 1, 0)):  # Times may be rounded.
                break
        raise busy_error(self._folder)

    def check(self) -> None:
        """Raise unless the lock is ours, and will be for a while."""
        # The wall clock, unlike the monotonic one, runs on while a machine sleeps.
        if time.time() - self._renewed > SECONDS / 2:
            self._renew()
        if self._held is None:
            raise StorageError(
                f"this pack lost its lock on {self._folder.locate()}: it was silent for over "
                f"{SECONDS:g} s, or the lock was deleted. Run it again once no other is writing."
            )

    def release(self) -> None:
        if os.getpid() == self._owner:
            self._released.set()
            with self._renewing, contextlib.suppress(StorageError):  # Then it runs out.
                self._held = None
                self._remove_marks()

    def _marks(self) -> set[str]:
        names = self._folder.names(self._subfolder)
        return {f"{self._subfolder}/{name}" for name in names if name.startswith(LOCK_NAME)}

    def _seconds_between(self, earlier: str, later: str) -> float:
        """By the store's clock, from the writing of one mark to another's. 0 if it cannot tell."""
        with contextlib.suppress(StorageError):
            first, second = (
                self._client.call("list", name, lambda files, path: files.modified(path))
                for name in (earlier, later)
            )
            if first and second:
                return float(second.timestamp() - first.timestamp())
        return 0

    def _put_mark(self) -> str:
        # Later marks sort later, so a listing in pages cannot miss both the old and the new.
        self._beats += 1
        mark = f"{self._subfolder}/{LOCK_NAME}-{self._holder}-{self._beats:09d}"
        self._written.append(mark)
        self._folder.write(mark, b"\n")
        return mark

    def _remove_marks(self) -> None:
        for mark in [mark for mark in self._written if mark != self._held]:
            self._folder.remove(mark)
            self._written.remove(mark)

    def _outlast(self, rivals: set[str], seconds: float) -> bool:
        """Wait until these marks are gone. False if a new one shows that a writer is at work."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(jitter.uniform(0, SECONDS / _BEATS / 5))
            if (marks := self._marks()) - rivals or not marks:
                return not marks
        for rival in rivals:
            self._folder.remove(rival)
        return True

    def _renew(self) -> None:
        with self._renewing:
            if self._held is not None:
                began, mark = time.time(), self._put_mark()
                is_ours = self._folder.read_if_there(self._held, 1) is not None
                self._held, self._renewed = mark if is_ours else None, began
                self._remove_marks()

    def _beat(self) -> None:
        while not self._released.wait(SECONDS / _BEATS):
            with contextlib.suppress(StorageError):  # `check` reports a lasting failure.
                self._renew()
