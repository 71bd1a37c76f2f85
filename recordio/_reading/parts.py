"""Learns a dataset from its part files alone, for plain OneFlow folders and lost sidecars."""

import hashlib
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from recordio._common import CorruptRecordError, RecordError
from recordio._format import (
    MALFORMED,
    PART_NAME,
    FieldSurvey,
    Index,
    Shard,
    col,
    framing,
    idx,
    is_checksummed,
    later_classes,
    places_of,
    refuse_later_release,
)
from recordio._reading.shards import missing_file
from recordio._storage import Folder

_SAMPLE_RECORDS, _SAMPLE_BYTES = 1000, 16 << 20
_BYTES_AT_ONCE = 1 << 20


def _number(part: str) -> int:
    return int(part.removeprefix("part-"))


def sorted_parts(names: Iterable[str]) -> list[str]:
    return sorted(filter(PART_NAME.fullmatch, names), key=lambda name: (_number(name), name))


def gaps_in(folder: Folder, parts: Sequence[str]) -> Iterator[tuple[str, range]]:
    """Each part that does not follow the one before it, and the numbers that they skip."""
    for before, name in itertools.pairwise(["part--1", *parts]):
        if _number(before) == _number(name):
            raise RecordError(
                f"{folder.locate()} has both {before} and {name}. "
                "Move one of the two datasets to another folder."
            )
        if skipped := range(_number(before) + 1, _number(name)):
            yield name, skipped


def find_parts(folder: Folder, names: Iterable[str]) -> list[str]:
    """The part files among `names`, in order. A gap in their numbers is an error."""
    parts = sorted_parts(names)
    for name, skipped in gaps_in(folder, parts):
        missing = f"part-{skipped[0]:0{len(parts[0]) - len('part-')}d}"
        raise RecordError(
            f"{folder.locate(missing)} is missing, though {name} exists. "
            "Restore it from a copy, or save the other parts' records with `recordio repair`."
        )
    return parts


def _open_part(folder: Folder, name: str) -> BinaryIO:
    try:
        return folder.open(name)
    except FileNotFoundError:
        raise missing_file(folder, name) from None


def read_part(folder: Folder, name: str, first_record: int) -> Iterator[tuple[int, bytes]]:
    """Each frame's offset and message, verified if the part is one of ours."""
    location = folder.locate(name)
    checksummed = None
    with _open_part(folder, name) as part:
        frames = framing.walk(part, location, first_record)
        for record, (offset, length) in enumerate(frames, first_record):
            message = part.read(length)
            if checksummed is None:
                checksummed = is_checksummed(message)
            if len(message) < length or (checksummed and not framing.has_valid_checksum(message)):
                cause = "its checksum does not match, or it is not an OFRecord"
                raise CorruptRecordError(location, record, offset, cause)
            yield offset, message


def sample_parts(folder: Folder, parts: Sequence[str]) -> Index:
    """An index with no shards: the fields and classes that the first records show."""
    survey = FieldSurvey()
    classes: list[str] = []
    records = size = 0
    try:
        for name in parts:
            for offset, message in read_part(folder, name, records):
                survey.add(message, folder.locate(name), records, offset)
                if not offset:
                    classes = later_classes(classes, message, folder.locate(name))
                records += 1
                size += len(message)
                if records >= _SAMPLE_RECORDS or size >= _SAMPLE_BYTES:
                    return Index(survey.fields, classes, [])
    except CorruptRecordError:
        if not records:
            raise
        # Reading reports the damage when it gets there.
    return Index(survey.fields, classes, [])


def locate_frames(folder: Folder, name: str, first_record: int) -> tuple[Shard, bytes]:
    """A part's index entry and offsets, from its frame lengths alone. They hold no checks."""
    offsets = array("Q")
    with _open_part(folder, name) as part:
        for offset, length in framing.walk(part, folder.locate(name), first_record):
            if not offset:
                first_message = part.read(length)
            offsets.append(offset)
            size = offset + framing.LENGTH.size + length
    # Not the part's digest, but enough to tell a saved state of other data.
    digest = hashlib.sha256(first_message + offsets.tobytes()).hexdigest()
    shard = Shard(name, len(offsets), size, digest, is_checksummed(first_message))
    return shard, idx.build(shard, offsets, None)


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
    """Collects them from single messages, and gives up on a part that no writer of ours made."""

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
