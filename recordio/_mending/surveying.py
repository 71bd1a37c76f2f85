"""Reads a whole part, and makes its index entry and sidecars again."""

import hashlib
from array import array
from typing import NamedTuple

from recordio._format import (
    MALFORMED,
    FieldSurvey,
    Shard,
    col,
    framing,
    idx,
    is_checksummed,
    places_of,
    refuse_later_release,
)
from recordio._reading import read_part
from recordio._storage import Folder

_BYTES_AT_ONCE = 1 << 20


class PartSurvey(NamedTuple):
    shard: Shard
    sidecars: dict[str, bytes]  # By suffix.
    first_message: bytes


def survey_part(
    folder: Folder, name: str, first_record: int, survey: FieldSurvey, every: bool = False
) -> PartSurvey:
    """Read a whole part. `survey` sees its plain records, and of ours the first or `every` one."""
    offsets, checksums, columns = array("Q"), array("I"), _Columns()
    digest, location = hashlib.sha256(), folder.locate(name)
    for record, (offset, message) in enumerate(read_part(folder, name, first_record), first_record):
        if not offset:
            first_message, checksummed = message, is_checksummed(message)
        if checksummed:
            refuse_later_release(message, f"the record at offset {offset} of {location}")
            columns.add(message)
        if every or not offset or not checksummed:
            survey.add(message, location, record, offset)
        offsets.append(offset)
        checksums.append((framing.stored_checksum if checksummed else framing.crc32c)(message))
        digest.update(framing.LENGTH.pack(len(message)))
        digest.update(message)
        size = offset + framing.LENGTH.size + len(message)
    shard = Shard(name, len(offsets), size, digest.hexdigest(), checksummed)
    sidecars = {idx.SUFFIX: idx.build(shard, offsets, checksums)}
    if checksummed and (collector := columns.finished()):
        sidecars[col.SUFFIX] = collector.build(shard)
    return PartSurvey(shard, sidecars, first_message)


class _Columns:
    """Collects a .col file from single messages. It gives up on a part that we did not write."""

    def __init__(self) -> None:
        self._collector: col.Collector | None = col.Collector()
        self._messages: list[bytes] = []
        self._size = 0

    def add(self, message: bytes) -> None:
        self._messages.append(message)
        self._size += len(message)
        if self._size >= _BYTES_AT_ONCE:
            self.finished()

    def finished(self) -> col.Collector | None:
        messages, self._messages, self._size = self._messages, [], 0
        try:
            if self._collector and messages:
                self._collector.add(b"".join(messages), places_of(list(map(len, messages))))
        except (KeyError, *MALFORMED):
            self._collector = None
        return self._collector
