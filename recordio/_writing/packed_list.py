"""Many short names in little memory."""

import zlib
from collections.abc import Iterator

_BLOCK_ITEMS = 64


class PackedList:
    """A list of byte strings that hold no NUL, compressed in blocks."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._tail: list[bytes] = []

    def append(self, item: bytes) -> None:
        self._tail.append(item)
        if len(self._tail) == _BLOCK_ITEMS:
            self._blocks.append(zlib.compress(b"\0".join(self._tail), 1))
            self._tail = []

    def _block(self, number: int) -> list[bytes]:
        if number == len(self._blocks):
            return self._tail
        return zlib.decompress(self._blocks[number]).split(b"\0")

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK_ITEMS + len(self._tail)

    def __getitem__(self, index: int) -> bytes:
        return self._block(index // _BLOCK_ITEMS)[index % _BLOCK_ITEMS]

    def __iter__(self) -> Iterator[bytes]:
        for number in range(len(self._blocks) + 1):
            yield from self._block(number)
