"""Protobuf's length-delimited fields by hand, for values too large for the library's copies."""

from collections.abc import Iterator
from io import BufferedIOBase

from recordio._format.blocks import Piece

_FIRST_FIELD = 1 << 3 | 2


def delimited(field: int, *content: Piece) -> list[Piece]:
    head, length = [field << 3 | 2], sum(map(len, content))
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return [bytes([*head, length]), *content]


def head_of(start: Piece) -> tuple[int, int, int]:
    """Of the field that these bytes begin with: its number, and its content's start and end."""
    length = 0
    for place, byte in enumerate(start[1:6]):
        length |= (byte & 127) << 7 * place
        if byte < 128 and start[0] < 128 and start[0] & 7 == 2:
            return start[0] >> 3, place + 2, place + 2 + length
    raise ValueError("a field is not laid out as a writer of ours would")


def enter(file: BufferedIOBase) -> tuple[int, int]:
    """Move to the content of the next field, and give the field's number and its end."""
    origin = file.tell()
    number, start, end = head_of(file.read(6))
    file.seek(origin + start)
    return number, origin + end


def keys_in(message: Piece) -> Iterator[bytes]:
    """The names of a record's fields."""
    rest = memoryview(message)
    while rest and rest[0] == _FIRST_FIELD:
        _, start, end = head_of(rest)
        _, key_start, key_end = head_of(rest[start:])
        yield bytes(rest[start:][key_start:key_end])
        rest = rest[end:]
