"""A folder in the file system."""

import contextlib
import errno
import itertools
import operator
import os
import sys
import uuid
from collections.abc import Iterator, Sequence
from io import FileIO
from typing import BinaryIO

from recordio._common import StorageError
from recordio._storage.base import LOCK_NAME, Folder, NewFile, Range, busy_error
from recordio._storage.file_lock import FileLock

_REMEDIES = {
    errno.ENOSPC: "Free some space and run the same command again",
    errno.EDQUOT: "Free some space and run the same command again",
    errno.EFBIG: "Choose a smaller shard size",
    errno.ENOTDIR: "Part of that path is a file, where a folder is needed",
    errno.EMFILE: "Raise the limit on open files (ulimit -n)",
}


@contextlib.contextmanager
def _reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and action == "read":
            raise
        remedy = _REMEDIES.get(error.errno or 0, "Check the path, its permissions and its disk")
        raise StorageError(f"cannot {action} {path}: {error.strerror}. {remedy}.") from error


def _sync_folder(path: str) -> None:
    # Windows and some network file systems cannot sync a folder.
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_all(file: FileIO, data: bytes | bytearray | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _temporary_path(folder: str) -> str:
    return os.path.join(folder, f".{uuid.uuid4().hex}.tmp")


class _NewLocalFile(NewFile):
    def __init__(self, path: str, scratch: str) -> None:
        self._path = path
        self._temporary = _temporary_path(scratch)
        self._owner = os.getpid()
        with _reporting("write", path):
            # Python's buffer would be written again by each forked child that exits normally.
            self._file = open(self._temporary, "xb", buffering=0)  # noqa: SIM115

    def write(self, data: bytes | memoryview) -> None:
        with _reporting("write", self._path):
            write_all(self._file, data)

    def commit(self) -> None:
        with _reporting("write", self._path):
            os.fsync(self._file.fileno())
            self._file.close()
            os.replace(self._temporary, self._path)
        _sync_folder(os.path.dirname(self._path))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
        if os.getpid() == self._owner:
            with contextlib.suppress(OSError):
                os.remove(self._temporary)


class LocalFolder(Folder):
    def __init__(self, path: str) -> None:
        # Absolute, so that a later chdir does not move the dataset.
        self.path = os.path.abspath(os.path.expanduser(path))

    def locate(self, name: str = "") -> str:
        return os.path.join(self.path, name) if name else self.path

    def way_to(self, other: Folder) -> str | None:
        if not isinstance(other, LocalFolder):
            return None
        way = os.path.relpath(os.path.realpath(other.path), os.path.realpath(self.path))
        return way.replace(os.sep, "/")

    def beside(self, way: str) -> Folder:
        return LocalFolder(os.path.join(os.path.realpath(self.path), way))

    def names(self, subfolder: str = "") -> list[str]:
        path = self.locate(subfolder)
        with contextlib.suppress(FileNotFoundError), _reporting("read", path):
            return os.listdir(path)
        return []

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        return self.read_ranges([(name, start, sys.maxsize if length is None else length)])[0]

    def read_ranges(self, ranges: Sequence[Range], gap: int = 0) -> list[bytes]:
        found = []
        for name, own in itertools.groupby(ranges, operator.itemgetter(0)):
            path = self.locate(name)
            with _reporting("read", path), open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                for _, start, length in own:
                    # `read` allocates what is asked for, however short the file is.
                    found.append(file.read(min(length, size - file.seek(min(start, size)))))
        return found

    def open(self, name: str) -> BinaryIO:
        with _reporting("read", self.locate(name)):
            return open(self.locate(name), "rb")

    def create(self, name: str, scratch: str = "") -> NewFile:
        return _NewLocalFile(self.locate(name), self.locate(scratch))

    def copy(self, source: str, target: str) -> None:
        temporary = _temporary_path(os.path.dirname(self.locate(source)))
        with _reporting("write", self.locate(target)):
            try:
                os.link(self.locate(source), temporary)
            except OSError:  # A file system without hard links.
                return super().copy(source, target)
            os.replace(temporary, self.locate(target))
        _sync_folder(self.path)

    def remove(self, name: str) -> None:
        with _reporting("remove", self.locate(name)), contextlib.suppress(FileNotFoundError):
            os.remove(self.locate(name))

    @contextlib.contextmanager
    def lock(self, subfolder: str) -> Iterator[None]:
        is_new = not os.path.exists(self.path)
        lock = FileLock(self.locate(f"{subfolder}/{LOCK_NAME}"))
        with _reporting("write to", self.path):
            if not lock.acquire(wait=False):
                advice = (
                    " This file system has no locks, so a pack that was killed on another machine "
                    f"still counts: if none is running, delete {lock.path}."
                )
                raise busy_error(self, advice if lock.is_soft else "")
        try:
            yield
        finally:
            lock.release()
            with contextlib.suppress(OSError):  # Folders that still hold files stay.
                os.rmdir(self.locate(subfolder))
                if is_new:
                    os.rmdir(self.path)
