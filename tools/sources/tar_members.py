"""Lists a tar file, and notices the damage at which `tarfile` would just stop."""

from __future__ import annotations

import tarfile
from collections.abc import Iterator
from typing import IO, Any, cast

# Also what tarfile lets through from a malformed extended header.
TAR_ERRORS = (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError)

_MAX_HEADER_BYTES = 1 << 20


class _HeaderReader:
    """tarfile reads an extended header whole, at whatever size it claims."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_HEADER_BYTES:
            raise ValueError(f"a header claims {size:,} bytes")
        return self._stream.read(size)


def members_of(stream: IO[bytes], with_folders: bool = False) -> Iterator[tarfile.TarInfo]:
    """EOFError means a cut: all members before the last are whole."""
    while True:
        headers = cast(IO[bytes], _HeaderReader(stream))
        archive: Any = tarfile.TarFile(fileobj=headers, encoding="utf-8")
        while member := archive.next():
            if member.size < 0:
                raise ValueError(f"{member.name!r} has a negative size")
            archive.members.clear()  # It would keep every one.
            if with_folders or not member.isdir():
                yield member
            # A sparse member's size is not its size in the archive, so go by the offset.
            stream.seek(archive.offset - 1)
            if not stream.read(1):
                raise EOFError(f"it is truncated inside {member.name!r}")
            stream.seek(archive.offset)
        if not _another_archive_follows(stream, archive.offset):
            return


def _another_archive_follows(stream: IO[bytes], end: int) -> bool:
    """Check the zeros that end an archive, and stop after them if `cat` has added another."""
    stream.seek(end)
    zeros, rest = 0, b""
    while not rest and (block := stream.read(_MAX_HEADER_BYTES)):
        rest = block.lstrip(b"\0")
        zeros += len(block) - len(rest)
    if zeros < tarfile.BLOCKSIZE:
        if len(rest) < tarfile.BLOCKSIZE:
            raise EOFError("it is truncated: the end-of-archive mark is missing")
        raise tarfile.ReadError(f"the header at offset {end:,} is damaged")
    if rest and zeros < 2 * tarfile.BLOCKSIZE:
        raise tarfile.ReadError(f"the header at offset {end:,} is blank")
    if rest:
        stream.seek(end + zeros)
    return bool(rest)
