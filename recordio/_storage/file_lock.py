"""An exclusive lock on a file, which the system frees when its holder dies."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import weakref

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


_open_locks: weakref.WeakSet[FileLock] = weakref.WeakSet()


class FileLock:
    """Excludes other processes, and other FileLock objects of this one."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    def acquire(self, *, wait: bool) -> bool:
        while True:
            try:
                os.makedirs(os.path.dirname(self._path), exist_ok=True)
                descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
            except FileNotFoundError:
                if os.path.isdir(os.path.dirname(os.path.dirname(self._path))):
                    continue  # The last holder removed the folder just now.
                raise
            self._descriptor = descriptor
            _open_locks.add(self)
            try:
                _try_lock(descriptor)
                # The last holder may have removed the file that we opened.
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(descriptor), os.stat(self._path)):
                        return True
            except (BlockingIOError, PermissionError):
                if not wait:
                    self._close()
                    return False
                time.sleep(0.005)
            except BaseException:
                self._close()
                raise
            self._close()

    def release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.remove(self._path)
            self._close()

    def _close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


def _close_in_child() -> None:
    # A child's copy of the descriptor would keep the lock alive after its holder died.
    for lock in list(_open_locks):
        lock._close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)
