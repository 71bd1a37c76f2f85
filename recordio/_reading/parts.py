"""Learns a dataset from its part files alone, for plain OneFlow folders and lost sidecars."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from recordio._common import CorruptRecordError, RecordError
from recordio._format import (
    MALFORMED,
    PART_NAME,
    Fields,
    Index,
    Shard,
    classes_in,
    features_in,
    framing,
    idx,
    plain_type_of,
    refuse_later_release,
    stored_values,
    type_of,
)
from recordio._reading.shards import missing_file
from recordio._storage import Folder
from recordio.ofrecord_pb2 import Feature, OFRecord

_SAMPLE_RECORDS, _SAMPLE_BYTES = 1000, 16 << 20


def find_parts(folder: Folder, names: Iterable[str]) -> list[str]:
    """The part files among `names`, in order. A gap in their numbers is an error."""
    numbered = sorted(
        (int(match[1]), name) for name in names if (match := PART_NAME.fullmatch(name))
    )
    for expected, (number, name) in enumerate(numbered):
        if number < expected:
            raise RecordError(
                f"{folder.locate()} has both {numbered[expected - 1][1]} and {name}. "
                "Move one of the two datasets to another folder."
            )
        if number > expected:
            width = len(numbered[0][1]) - len("part-")
            raise RecordError(
                f"{folder.locate(f'part-{expected:0{width}d}')} is missing, though {name} exists. "
                "Restore it from a copy, or save the other parts' records with `recordio repair`."
            )
    return [name for _, name in numbered]


def is_checksummed(message: bytes) -> bool:
    # Two signs, so that damage to one does not let our record pass as a plain one.
    try:
        record = OFRecord.FromString(message)
    except MALFORMED:
        return True
    return record.HasField("checksum") or any(
        entry.value.HasField("encoding") for entry in record.feature
    )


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


def later_classes(known: list[str], carried: list[str] | None, location: str) -> list[str]:
    """The class names after a part that carries some. An append can only add to them."""
    if carried is not None and carried[: len(known)] != known:
        raise RecordError(
            f"{location} has other class names than the parts before it, so its labels mean "
            "something else. Give each dataset a folder of its own, then use `recordio merge`."
        )
    return carried or known


class FieldSurvey:
    """Works out field types from records. A plain field is a single value if it always is."""

    def __init__(self) -> None:
        self._examples: dict[str, Feature] = {}
        self._multiple: set[str] = set()

    def add(self, message: bytes, location: str, record: int, offset: int) -> None:
        try:
            features = features_in(message)
            if not features:
                raise ValueError("it has no fields")
            for name, feature in features.items():
                if name not in self._examples:
                    type_of(feature)
                    self._examples[name] = feature
                if len(stored_values(feature)) != 1:
                    self._multiple.add(name)
        except MALFORMED as error:
            refuse_later_release(message, f"the record at offset {offset} of {location}")
            raise CorruptRecordError(location, record, offset, str(error)) from None

    @property
    def fields(self) -> Fields:
        return {
            name: type_of(feature)
            if feature.HasField("encoding")
            else plain_type_of(feature, single=name not in self._multiple)
            for name, feature in self._examples.items()
        }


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
                    carried = classes_in(message)
                    classes = later_classes(classes, carried, folder.locate(name))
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


def survey_part(
    folder: Folder, name: str, first_record: int, survey: FieldSurvey
) -> tuple[Shard, bytes, list[str] | None]:
    """Read a whole part, for its index entry, its .idx file and any class names it carries."""
    offsets, checksums = array("Q"), array("I")
    digest, location = hashlib.sha256(), folder.locate(name)
    for record, (offset, message) in enumerate(read_part(folder, name, first_record), first_record):
        if not offset:
            checksummed = is_checksummed(message)
        if checksummed:
            refuse_later_release(message, f"the record at offset {offset} of {location}")
        if not offset or not checksummed:
            survey.add(message, location, record, offset)
        if not offset:
            classes = classes_in(message)
        offsets.append(offset)
        checksums.append((framing.stored_checksum if checksummed else framing.crc32c)(message))
        digest.update(framing.LENGTH.pack(len(message)))
        digest.update(message)
        size = offset + framing.LENGTH.size + len(message)
    shard = Shard(name, len(offsets), size, digest.hexdigest(), checksummed)
    return shard, idx.build(shard, offsets, checksums), classes
