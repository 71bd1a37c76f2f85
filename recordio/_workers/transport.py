"""Carries a worker's results to its parent, large arrays by shared memory.

A block of shared memory has no name, so it cannot outlive the processes that map it. Once sent,
it belongs to the parent, and the worker fills it again only after the parent hands it back.
"""

import contextlib
import errno
import io
import mmap
import os
import pickle
import socket
import sys
import tempfile
import weakref
from collections import deque
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from recordio._workers.memory import LARGE, Bytes, lend

# Each costs the parent a descriptor. Past this many, arrays go through the pipe.
_MOST_BLOCKS = 16
_ALIGNMENT = 64

_Place = tuple[int, int, int] | bytes  # Block, offset and length; or the bytes themselves.


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A tensor's own pickling copies it twice, and has no out-of-band form.
        torch = sys.modules.get("torch")
        if torch is not None and type(value) is torch.Tensor:
            with contextlib.suppress(TypeError, RuntimeError):  # bfloat16, sparse or a gradient.
                return torch.from_numpy, (value.contiguous().numpy(),)
        if type(value) is np.ndarray and not (value.flags.c_contiguous or value.flags.f_contiguous):
            axes = np.argsort(np.negative(value.strides), kind="stable")
            if (stored := value.transpose(axes)).flags.c_contiguous:  # Such as channels-last.
                return np.transpose, (stored, np.argsort(axes).tolist())
        return NotImplemented


def _address(memory: mmap.mmap | memoryview) -> int:
    return int(np.frombuffer(memory, np.uint8).ctypes.data)


def _blocks_of(places: list[_Place]) -> set[int]:
    return {place[0] for place in places if isinstance(place, tuple)}


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("recordio-batch"), "r+b")
    return tempfile.TemporaryFile()


def _socket_of(connection: Connection) -> socket.socket:
    """To pass descriptors. `send_handle` awaits a reply, which the listening thread would take."""
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # A default timeout has just made the connection non-blocking too.
    return channel


@dataclass
class _Block:
    memory: mmap.mmap
    address: int
    array: weakref.ref[Bytes] | None = None
    lent: Bytes | None = None  # The same array, held while the parent has the block.


class Sender:
    """The worker's end. Make it before another thread reads from the connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        if sys.platform != "win32":
            self._socket = _socket_of(connection)
        self._blocks: dict[int, _Block] = {}
        self._unsent: dict[int, int] = {}  # The descriptors of blocks that the parent lacks.
        self._free: list[int] = []

    def allocate(self, size: int) -> Bytes | None:
        """Shared memory, or None where there is no more."""
        if sys.platform == "win32":
            return None
        free = sorted(self._free, key=lambda number: len(self._blocks[number].memory))
        number = next((n for n in free if size <= len(self._blocks[n].memory) <= 4 * size), None)
        if number is None:
            count = len(self._blocks)
            number = count if count < _MOST_BLOCKS else next(iter(free), None)
            if number is None or not self._make_block(number, size):
                return None
        if number in self._free:
            self._free.remove(number)
        lease = lend(self._blocks[number].memory, self._free.append, number)
        self._blocks[number].array = weakref.ref(lease)
        return lease

    def _make_block(self, number: int, size: int) -> bool:
        size += size // 16  # Batches of varying size can then share it.
        with contextlib.suppress(OSError), _nameless_file() as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # A lack of memory would otherwise be a SIGBUS.
                os.posix_fallocate(file.fileno(), 0, size)
            memory, descriptor = mmap.mmap(file.fileno(), size), os.dup(file.fileno())
            if number in self._unsent:
                os.close(self._unsent[number])
            self._blocks[number] = _Block(memory, _address(memory))
            self._unsent[number] = descriptor
            return True
        return False

    def take_back(self, numbers: list[int]) -> None:
        for number in numbers:
            self._blocks[number].lent = None

    def pack(self, value: object) -> list[_Place]:
        """Pickle `value` and put its large parts in shared memory, unless they lie there."""
        buffers: list[memoryview] = []

        def stays_in_band(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if len(raw) >= LARGE:
                buffers.append(raw)
            return len(raw) < LARGE

        stream = io.BytesIO()
        _Pickler(stream, 5, buffer_callback=stays_in_band).dump(value)
        if not buffers and stream.tell() < LARGE:
            return [stream.getvalue()]
        buffers.append(stream.getbuffer())
        found = [self._find(buffer) for buffer in buffers]
        strays = [buffer for buffer, place in zip(buffers, found, strict=True) if place is None]
        moved = iter(self._move(strays))
        return [place or next(moved) for place in found]

    def _find(self, buffer: memoryview) -> tuple[int, int, int] | None:
        address = _address(buffer)
        for number, block in self._blocks.items():
            is_inside = 0 <= address - block.address < len(block.memory)
            if is_inside and block.array and block.lent is None:
                block.lent = block.array()
                return number, address - block.address, len(buffer)
        return None

    def _move(self, buffers: list[memoryview]) -> list[_Place]:
        sizes = [-(-len(buffer) // _ALIGNMENT) * _ALIGNMENT for buffer in buffers]
        target = self.allocate(sum(sizes)) if sum(sizes) >= LARGE else None
        place = None if target is None else self._find(target.data)
        if target is None or place is None:
            return [bytes(buffer) for buffer in buffers]
        places: list[_Place] = []
        offset = 0
        for buffer, size in zip(buffers, sizes, strict=True):
            target[offset : offset + len(buffer)] = np.frombuffer(buffer, np.uint8)
            places.append((place[0], offset, len(buffer)))
            offset += size
        return places

    def send(self, places: list[_Place]) -> None:
        new = list(_blocks_of(places) & self._unsent.keys())
        self._connection.send_bytes(pickle.dumps((new, places)))
        for descriptor in map(self._unsent.pop, new):
            socket.send_fds(self._socket, [b"."], [descriptor])
            os.close(descriptor)


class Receiver:
    """The parent's end."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._blocks: dict[int, mmap.mmap] = {}
        self._returned: deque[int] = deque()

    def returned_blocks(self) -> list[int]:
        """The blocks whose arrays the caller has dropped since the last call."""
        return [self._returned.popleft() for _ in range(len(self._returned))]

    def receive(self) -> list[memoryview | bytearray]:
        """A result's buffers, then its pickle. A dead worker gives EOFError or OSError."""
        new, places = pickle.loads(self._connection.recv_bytes())
        for number in new:
            descriptor = self._receive_descriptor()
            try:
                self._blocks[number] = mmap.mmap(descriptor, 0)
            finally:
                os.close(descriptor)
        leases = {n: lend(self._blocks[n], self._returned.append, n) for n in _blocks_of(places)}
        return [
            leases[place[0]][place[1] : place[1] + place[2]].data
            if isinstance(place, tuple)
            else bytearray(place)
            for place in places
        ]

    def _receive_descriptor(self) -> int:
        with _socket_of(self._connection) as channel:
            data, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        if not data:
            raise EOFError
        if not descriptors:  # The system drops one that the process has no room for.
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return descriptors[0]
