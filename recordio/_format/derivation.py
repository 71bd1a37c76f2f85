"""The index.json of a derived dataset, and the files of record numbers that it names."""

from __future__ import annotations

import hashlib
import re
import zlib
from typing import Any, NamedTuple

import numpy as np

from recordio._common import Indices, RecordError
from recordio._format.field_types import Fields
from recordio._format.index import SHARD_SUFFIXES, Index, Shard, digest_of, sealed_json, shard_from
from recordio._storage import Folder

# Each name is new or follows from the content, so writing never changes a file that is in use.
OWN_FILE = re.compile(r"numbers-[0-9a-f]{64}|column-[0-9a-f]{12}-[0-9]{5,}(\.idx|\.col)?")


class DamagedDerivationError(RecordError):
    """Unlike a packed dataset's index, a derived one's own files cannot be rebuilt."""

    def __init__(self, location: str, cause: str) -> None:
        super().__init__(location, cause)
        self.location, self.cause = self.args

    def __str__(self) -> str:
        return f"{self.location} cannot be used: {self.cause}. Restore it, or derive it again."


class Base(NamedTuple):
    location: str  # A path from the derived dataset's folder, or a URL.
    shards: int  # Those that it had then. An append adds more.
    fingerprint: str


class OwnColumn(NamedTuple):
    """A record of one field for each of `rows`, a file of numbers, or else for every record."""

    rows: str | None
    type: str
    shards: list[Shard]

    def as_index(self, name: str) -> Index:
        return Index({name: self.type}, [], self.shards)


class Derivation(NamedTuple):
    records: int
    fields: Fields
    classes: list[str]
    base: Base
    keep: str | None  # The file of the base's record numbers.
    columns: dict[str, OwnColumn]

    @property
    def fingerprint(self) -> str:
        own = {name: [it.rows, it.as_index(name).fingerprint] for name, it in self.columns.items()}
        return digest_of([self.base.fingerprint, self.keep, own])[:32]

    @property
    def files(self) -> set[str]:
        names = {self.keep, *(column.rows for column in self.columns.values())}
        shards = [shard for column in self.columns.values() for shard in column.shards]
        names |= {shard.name + suffix for shard in shards for suffix in SHARD_SUFFIXES}
        return {name for name in names if name}

    def to_json(self) -> str:
        columns = {
            name: {**column._asdict(), "shards": [shard._asdict() for shard in column.shards]}
            for name, column in self.columns.items()
        }
        content = {**self._asdict(), "base": self.base._asdict(), "columns": columns}
        return sealed_json({"format": "recordio", "version": 2, **content})


def derivation_from(content: dict[str, Any], checksum: object, location: str) -> Derivation:
    try:
        if checksum != digest_of(content):
            raise ValueError("its checksum does not match, so it was edited or damaged")
        columns = {
            name: OwnColumn(it["rows"], str(it["type"]), list(map(shard_from, it["shards"])))
            for name, it in content["columns"].items()
        }
        found = Derivation(*(content[name] for name in Derivation._fields))
        found = found._replace(base=Base(**content["base"]), columns=columns)
        texts = [*found.fields.values(), *found.classes, found.base.location]
        counts = found.records, found.base.shards
        if {*map(type, texts)} != {str} or not all(type(it) is int and it >= 0 for it in counts):
            raise ValueError("its entries have the wrong types")
        if not all(map(OWN_FILE.fullmatch, found.files)) or columns.keys() - found.fields.keys():
            raise ValueError("it names a file or a field that is not its own")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedDerivationError(location, str(error)) from None
    return found


def numbers_file(numbers: Indices) -> tuple[str, bytes]:
    """Its name and its content."""
    steps = np.diff(numbers, prepend=0).astype("<i8", copy=False)
    return f"numbers-{hashlib.sha256(steps.data).hexdigest()}", zlib.compress(steps.data, 1)


def read_numbers(folder: Folder, name: str, count: int, limit: int) -> Indices:
    """`count` numbers, each below `limit`."""
    if count > limit or (data := folder.read_if_there(name)) is None:
        raise DamagedDerivationError(folder.locate(name), "it is missing, or claims too much")
    try:
        steps = zlib.decompressobj().decompress(data, 8 * count + 1)
    except zlib.error:
        steps = b"?"
    if len(steps) == 8 * count and name.endswith(hashlib.sha256(steps).hexdigest()):
        numbers: Indices = np.frombuffer(steps, "<i8").cumsum()
        if not count or 0 <= numbers.min() <= numbers.max() < limit:
            return numbers
    raise DamagedDerivationError(folder.locate(name), "it is cut or damaged")
