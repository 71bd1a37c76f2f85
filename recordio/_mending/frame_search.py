"""Finds the frames of a damaged part, where lengths cannot be believed."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from recordio._common import limits
from recordio._format import MALFORMED, features_in, framing, is_checksummed

HEAD = framing.LENGTH.size

_BLOCK = 1 << 16
# The high half of any possible length, then the tag that opens a message.
_FRAME_MARK = re.compile(rb"\0\0\0\0\x0a")
_VARINT = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_FIELD = re.compile(rb"[\x0a\x72](%s)" % _VARINT)
_ENTRY = re.compile(rb"\x0a%s\x0a" % _VARINT)
_ENCODING = re.compile(rb"\x72%s\x08[\x01-\x08]" % _VARINT)


class Frame(NamedTuple):
    offset: int
    message: bytes


class Gap(NamedTuple):
    """Bytes that hold no intact record."""

    offset: int
    end: int
    is_one_frame: bool


class FrameSearch:
    """A frame is intact if its checksum holds or, in a plain OneFlow part, if it parses."""

    def __init__(self, part: BinaryIO, checksummed: bool) -> None:
        self._part = part
        self.checksummed = checksummed
        self.size = part.seek(0, os.SEEK_END)

    def read(self, start: int, length: int) -> bytes:
        self._part.seek(min(start, self.size))
        return self._part.read(length)

    def claimed_end(self, offset: int) -> int:
        """Where the frame at `offset` ends by its length, which may be anything."""
        return offset + HEAD + int.from_bytes(self.read(offset, HEAD), "little", signed=True)

    def _fits(self, offset: int, end: int) -> bool:
        return not framing.length_problem(end - offset - HEAD, self.size - offset - HEAD)

    def message(self, offset: int, end: int) -> bytes | None:
        """The message of a frame with these bounds, if it is intact."""
        if not self._fits(offset, end):
            return None
        message = self.read(offset + HEAD, end - offset - HEAD)
        if self.checksummed:
            return message if framing.has_valid_checksum(message) else None
        try:
            return message if features_in(message) else None
        except MALFORMED:
            return None

    def candidates(self, start: int, stop: int) -> Iterator[int]:
        """The offsets in that range where a frame could start."""
        for block in range(start, stop, _BLOCK):
            data = self.read(block + 4, min(_BLOCK, stop - block) + 4)
            if b"\x0a" in data:  # The pattern is slowest on zeros, which a crash leaves many of.
                yield from (block + match.start() for match in _FRAME_MARK.finditer(data))

    def walk(self) -> Iterator[Frame | Gap]:
        """The whole part, in order. A record is intact even if its length is damaged."""
        offset = 0
        while offset < self.size:
            if message := self._message_at(offset):
                yield Frame(offset, message)
                offset += HEAD + len(message)
            else:
                end = self._end_of_damaged(offset)
                gap = Gap(offset, end or self._next_frame(offset + 1), end is not None)
                yield gap
                offset = gap.end

    def _message_at(self, offset: int) -> bytes | None:
        end = self.claimed_end(offset)
        message = self.message(offset, end)
        # A plain message also parses when a wrong length ends it between two fields.
        if message and (self.checksummed or not self._is_entry(end)):
            return message
        end = self._end_of_fields(offset)
        if self.checksummed or self._is_boundary(end):
            return self.message(offset, end)
        return None

    def _is_boundary(self, offset: int) -> bool:
        if offset == self.size:
            return True
        has_mark = _FRAME_MARK.match(self.read(offset + 4, 5))
        return bool(has_mark) and self.claimed_end(offset) > offset + HEAD

    def _is_entry(self, offset: int) -> bool:
        return bool(_ENTRY.match(self.read(offset, 7))) and not self._is_boundary(offset)

    def _end_of_fields(self, offset: int) -> int:
        """Where the frame at `offset` ends by the lengths of its message's own fields."""
        end = offset + HEAD
        while field := _FIELD.match(self.read(end, 6)):
            if not self.checksummed and not self._is_entry(end):
                break
            end += field.end() + _varint(field[1])
        return end + (framing.TRAILER_SIZE if self.checksummed else 0)

    def _end_of_damaged(self, offset: int) -> int | None:
        """The end of a damaged frame, where something vouches for it. No search then enters it."""
        claimed, by_fields = self.claimed_end(offset), self._end_of_fields(offset)
        if self._fits(offset, claimed) and (
            claimed == by_fields or self._is_boundary(claimed) or self._message_at(claimed)
        ):
            return claimed
        if self._fits(offset, by_fields) and self._is_boundary(by_fields):
            return by_fields
        is_cut = self.size < by_fields <= claimed <= offset + HEAD + limits.record_bytes
        return self.size if is_cut else None

    def _next_frame(self, start: int) -> int:
        for offset in self.candidates(start, self.size):
            if offset >= start and self.message(offset, self.claimed_end(offset)):
                start = self._end_of_nested(offset)
                if start == offset:
                    return offset
        return self.size

    def _end_of_nested(self, offset: int) -> int:
        """The end of the frames at `offset` if they are the value of a field, else `offset`."""
        before = self.read(max(offset - 6, 0), min(offset, 6))
        value_ends = {
            offset + _varint(field[1])
            for start in range(len(before))
            if (field := _FIELD.fullmatch(before, start))
        }
        end = offset
        while self._is_boundary(end) and self._fits(end, self.claimed_end(end)):
            end = self.claimed_end(end)
            if end in value_ends:
                return end
        # Real frames run on to the part's end or to other damage, not to a value's encoding.
        ends = [end, *sorted(later for later in value_ends if later > end)]
        return next((end for end in ends if _ENCODING.match(self.read(end, 8))), offset)


def holds_checksums(part: BinaryIO) -> bool:
    """Whether a part is one of ours, going by its first record that parses."""
    frames = (found for found in FrameSearch(part, False).walk() if isinstance(found, Frame))
    return next((is_checksummed(frame.message) for frame in frames), True)


def _varint(data: bytes) -> int:
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data))
