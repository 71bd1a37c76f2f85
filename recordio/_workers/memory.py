"""Memory for batches. A block is used again only when nothing refers to its last array."""

import contextlib
import math
import mmap
import weakref
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recordio._common import Array

T = TypeVar("T")
Bytes = NDArray[np.uint8]
Allocator = Callable[[int], Bytes | None]
Empty = Callable[[tuple[int, ...], DTypeLike], Array]  # np.empty, or a worker's memory.

LARGE = 1 << 16  # Below this many bytes, an ordinary array costs less.


def empty_from(allocator: Allocator, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = allocator(size) if size >= LARGE else None
    return np.empty(shape, dtype) if block is None else block[:size].view(dtype).reshape(shape)


def lend(memory: memoryview | mmap.mmap, on_return: Callable[[T], None], token: T) -> Bytes:
    """An array over `memory`. Once it and all its views are gone, `on_return(token)` runs."""
    # Views keep this array alive only because its own base is not an array.
    array = np.frombuffer(memoryview(memory), np.uint8)
    weakref.finalize(array, on_return, token).atexit = False
    return array


class BlockCache:
    """Keeps the memory of dropped batches, since fresh pages cost more than filling them."""

    def __init__(self, most_blocks: int) -> None:
        self._free: deque[Bytes] = deque(maxlen=most_blocks)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return empty_from(self._take, shape, dtype)

    def _take(self, size: int) -> Bytes:
        # No lock: a block may come back on any thread at any moment, this one's included.
        with contextlib.suppress(IndexError):
            for _ in range(len(self._free)):
                block = self._free.pop()
                if size <= len(block) <= 2 * size:
                    return lend(block.data, self._free.append, block)
                self._free.appendleft(block)
        spare = np.empty(size + 63, np.uint8)
        block = spare[-spare.ctypes.data % 64 :][:size]  # Vector stores then split no cache line.
        return lend(block.data, self._free.append, block)

    def clear(self) -> None:
        self._free = deque(maxlen=self._free.maxlen)
