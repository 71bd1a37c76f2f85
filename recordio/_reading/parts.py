"""Learns a dataset from its part files alone, for plain OneFlow folders and lost indexes."""

import hashlib
import itertools
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from recordio._common import CorruptRecordError, RecordError
from recordio._format import (
    PART_NAME,
    FieldSurvey,
    Index,
    Shard,
    framing,
    idx,
    is_checksummed,
    later_classes,
)
from recordio._reading.shards import missing_file
from recordio._storage import Folder

_SAMPLE_RECORDS, _SAMPLE_BYTES = 1000, 16 << 20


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


def read_parts(folder: Folder, parts: Sequence[str]) -> Iterator[tuple[bytes, str, int, int]]:
    """Each message of these parts, with its file's location, its record number and its offset."""
    record = 0
    for name in parts:
        location = folder.locate(name)
        for offset, message in read_part(folder, name, record):
            yield message, location, record, offset
            record += 1


def sample_parts(folder: Folder, parts: Sequence[str]) -> Index:
    """An index with no shards: the fields and classes that the first records show."""
    survey, classes, size = FieldSurvey(), list[str](), 0
    try:
        for message, location, record, offset in read_parts(folder, parts):
            survey.add(message, location, record, offset)
            if not offset:
                classes = later_classes(classes, message, location)
            size += len(message)
            if record + 1 >= _SAMPLE_RECORDS or size >= _SAMPLE_BYTES:
                break
    except CorruptRecordError:
        if not size:  # Reading reports later damage when it gets there.
            raise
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
