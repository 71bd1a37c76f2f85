"""Carries a worker's results to its parent, large arrays by shared memory.

A block of shared memory has no name, so it cannot outlive the processes that map it. Once sent,
it belongs to the parent, and the worker fills it again only after the parent hands it back.
"""

from __future__ import annotations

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
from typing import Any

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
            try:
                return torch.from_numpy, (value.contiguous().numpy(),)
            except (TypeError, RuntimeError):  # bfloat16, sparse, or with a gradient.
                pass
        return NotImplemented


def _address(memory: Any) -> int:
    return int(np.frombuffer(memory, np.uint8).ctypes.data)


def _new_shared_file(size: int) -> int:
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("recordio-batch")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        # Reserved now, a lack of memory is an error here and not a SIGBUS later.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, size)
        else:
            os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _socket_of(connection: Connection) -> socket.socket:
    """For descriptors. multiprocessing's way awaits a reply that a worker's listener takes."""
    channel = socket.fromfd(connection.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
    channel.setblocking(True)  # A default timeout has just made the connection non-blocking too.
    return channel


@dataclass
class _Block:
    memory: mmap.mmap
    address: int
    unsent_descriptor: int | None
    array: weakref.ref[Bytes] | None = None
    lent: Bytes | None = None  # The same array, held while the parent has the block.


class Sender:
    """The worker's end. Make it before another thread reads from the connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        if sys.platform != "win32":
            self._socket = _socket_of(connection)
        self._blocks: dict[int, _Block] = {}
        self._free: list[int] = []

    def allocate(self, size: int) -> Bytes | None:
        """Shared memory, or None where there is no more."""
        if sys.platform == "win32":
            return None
        free = sorted(self._free, key=lambda number: len(self._blocks[number].memory))
        number = next((n for n in free if size <= len(self._blocks[n].memory) <= 4 * size), None)
        if number is None:
            is_full = len(self._blocks) >= _MOST_BLOCKS
            if is_full and not free:
                return None
            number = free[0] if is_full else len(self._blocks)
            if not self._make_block(number, size):
                return None
        if number in self._free:
            self._free.remove(number)
        lease = lend(self._blocks[number].memory, self._free.append, number)
        self._blocks[number].array = weakref.ref(lease)
        return lease

    def _make_block(self, number: int, size: int) -> bool:
        size += size // 16  # Batches of varying size can then share it.
        try:
            descriptor = _new_shared_file(size)
        except OSError:
            return False
        try:
            memory = mmap.mmap(descriptor, size)
        except OSError:
            os.close(descriptor)
            return False
        replaced = self._blocks.get(number)
        if replaced and replaced.unsent_descriptor is not None:
            os.close(replaced.unsent_descriptor)
        self._blocks[number] = _Block(memory, _address(memory), descriptor)
        return True

    def take_back(self, numbers: list[int]) -> None:
        for number in numbers:
            self._blocks[number].lent = None

    def pack(self, value: Any) -> list[_Place]:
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
        used = {place[0] for place in places if isinstance(place, tuple)}
        new = [number for number in used if self._blocks[number].unsent_descriptor is not None]
        self._connection.send_bytes(pickle.dumps((new, places)))
        for number in new:
            block = self._blocks[number]
            descriptor, block.unsent_descriptor = block.unsent_descriptor, None
            if descriptor is not None:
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

    def receive(self) -> list[Any]:
        """The next result's buffers, for `unpack`. A dead worker gives EOFError or OSError."""
        new, places = pickle.loads(self._connection.recv_bytes())
        for number in new:
            descriptor = self._receive_descriptor()
            try:
                self._blocks[number] = mmap.mmap(descriptor, 0)
            finally:
                os.close(descriptor)
        leases = {
            number: lend(self._blocks[number], self._returned.append, number)
            for number in {place[0] for place in places if isinstance(place, tuple)}
        }
        return [
            leases[place[0]][place[1] : place[1] + place[2]]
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


def unpack(buffers: list[Any]) -> Any:
    return pickle.loads(buffers[-1], buffers=buffers[:-1])
