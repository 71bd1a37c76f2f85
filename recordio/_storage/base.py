"""What the format needs of a place to keep files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from threading import Event
from typing import BinaryIO, TypeVar

from recordio._common import RecordError

LOCK_NAME = "lock"  # How the names of the lock's files begin.
NEAR_BYTES = 32 << 10  # Less than this is cheaper to read than to ask around.

Range = tuple[str, int, int]  # A file's name, a start and a length.
Given = TypeVar("Given")
Result = TypeVar("Result")


class NewFile(ABC):
    """A file being written. It appears under its name whole, at `commit`, or not at all."""

    @abstractmethod
    def write(self, data: bytes | memoryview) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Drop what was written, unless it was committed. Never raises."""


class Folder(ABC):
    """Files by relative name, with "/" between folders. Picklable, and safe across threads.

    A missing file raises FileNotFoundError; every other failure is a StorageError.
    """

    @abstractmethod
    def locate(self, name: str = "") -> str:
        """The path or URL of a file, fit for messages."""

    @abstractmethod
    def way_to(self, other: Folder) -> str | None:
        """The relative path to another folder, with "/", if both lie in one tree."""

    @abstractmethod
    def beside(self, way: str) -> Folder:
        """The folder that `way_to` gave this path for."""

    @abstractmethod
    def names(self, subfolder: str = "") -> list[str]:
        """The files and folders directly inside; none where the folder does not exist."""

    @abstractmethod
    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        """Up to `length` bytes: fewer only where the file ends."""

    def read_if_there(self, name: str, length: int | None = None, start: int = 0) -> bytes | None:
        try:
            return self.read(name, start, length)
        except FileNotFoundError:
            return None

    def read_ranges(self, ranges: Sequence[Range], gap: int = NEAR_BYTES) -> list[bytes]:
        """At a URL, ranges up to `gap` bytes apart share a request."""
        return [self.read(*wanted) for wanted in ranges]

    def map(self, read: Callable[[Given], Result], items: Sequence[Given]) -> list[Result]:
        """Each item's result. At a URL, where each read waits for a reply, several run at once."""
        return list(map(read, items))

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """A seekable file for reading from start to end."""

    @abstractmethod
    def create(self, name: str, scratch: str = "") -> NewFile:
        """Start a file. Until the commit its bytes may lie in the subfolder `scratch`."""

    def write(self, name: str, data: bytes | Iterable[bytes], scratch: str = "") -> None:
        with closing(self.create(name, scratch)) as file:
            for chunk in [data] if isinstance(data, bytes) else data:
                file.write(chunk)
            file.commit()

    def copy(self, source: str, target: str) -> None:
        """Replace `target` with the bytes of `source` in one step."""
        with self.open(source) as file:
            self.write(target, iter(lambda: file.read(1 << 20), b""), source.rpartition("/")[0])

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file if it exists."""

    @abstractmethod
    def lock(self, subfolder: str) -> AbstractContextManager[None]:
        """Keep other writers out, or raise RecordError. The lock dies with its holder.

        Its files lie in `subfolder`. Folders are created as needed, and local ones that are
        left empty are removed on release.
        """


class RemoteFolder(Folder):
    """A folder at a URL. Code can test for one without importing the network libraries."""

    @abstractmethod
    def save(self, name: str, size: int, path: str, stop: Event) -> None:
        """Download `size` bytes into a local file. Raises CancelledError once `stop` is set."""

    @abstractmethod
    def stamp_of(self, file: BinaryIO) -> tuple[int, str | None]:
        """The size and version of what `open` returned."""


def busy_error(folder: Folder, advice: str = "") -> RecordError:
    return RecordError(
        f"another pack is writing to {folder.locate()}. Wait for it, or choose another "
        f"folder.{advice}"
    )
