"""An exclusive lock on a file, which leaves no file behind."""

import contextlib
import errno
import itertools
import os
from collections.abc import Iterator

_TRIES = 100
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class FileLock:
    """Excludes other processes, and other FileLock objects of this one. It dies with its holder.

    On a file system that has no locks, it `is_soft`: the file's presence is the lock, and only
    the holder's own machine can tell that the holder has died.
    """

    def __init__(self, path: str) -> None:
        self._native_path = path
        self.is_soft = False
        self._held = contextlib.ExitStack()
        self._owner: int | None = None

    @property
    def path(self) -> str:
        return f"{self._native_path}.soft" if self.is_soft else self._native_path

    def acquire(self, *, wait: bool) -> bool:
        import filelock  # It is slow to import, and reading a local dataset needs no lock.

        for tries in itertools.count(1):
            kind = filelock.SoftFileLock if self.is_soft else filelock.FileLock
            lock = kind(self.path, thread_local=False, fallback_to_soft=False)
            try:
                lock.acquire(blocking=wait, poll_interval=0.005)
            except filelock.Timeout:
                if not self.is_soft or tries > 2:  # A try may only have cleared a dead holder away.
                    return False
            except OSError as error:
                if error.errno in _UNSUPPORTED and not self.is_soft:
                    self._remove()
                    self.is_soft = True
                # The last holder may have removed the folder just now.
                elif not isinstance(error, FileNotFoundError) or tries > _TRIES:
                    raise
            else:
                break
        self._owner = os.getpid()
        self._held.callback(lock.release)
        return True

    def release(self) -> None:
        if self._owner == os.getpid():
            self._owner = None
            with self._held:
                if not self.is_soft:
                    self._remove()  # A waiter that has opened it notices, and opens it again.

    @contextlib.contextmanager
    def held(self, *, wait: bool) -> Iterator[bool]:
        try:
            yield self.acquire(wait=wait)
        finally:
            self.release()

    def _remove(self) -> None:
        with contextlib.suppress(OSError):
            os.remove(self.path)
