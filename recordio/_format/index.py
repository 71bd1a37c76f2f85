"""index.json, the one file that says what a dataset holds."""

import functools
import hashlib
import itertools
import json
import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from recordio._common import RecordError
from recordio._format.field_types import version_for
from recordio._storage import Folder

_VERSIONS = (1, 2)
INDEX_NAME = "index.json"
SKIPPED_NAME = "skipped.jsonl"
WORK_FOLDER = ".packing"  # Exists only while a pack is unfinished.
PART_NAME = re.compile(r"part-([0-9]{1,18})")
SHARD_SUFFIXES = "", ".idx", ".col"  # Of a part, and of its sidecars.

_MAX_INDEX_BYTES = 256 << 20
# Parts lie in the work folder for a moment while one dataset replaces another.
_SAFE_NAME = re.compile(rf"({re.escape(WORK_FOLDER)}/)?[^/\\:\x00-\x1f.][^/\\:\x00-\x1f]*")
_DIGEST = re.compile(r"[0-9a-f]{64}")
_LEAST_WINDOW, _MOST_WINDOW, _WINDOW_BYTES = 256, 1 << 18, 512 << 20


class DamagedIndexError(RecordError):
    """An index.json that can be rebuilt, unlike one that is unreachable or of a newer version."""

    def __init__(self, location: str, cause: str) -> None:
        super().__init__(location, cause)
        self.cause = cause

    def __str__(self) -> str:
        return (
            f"{self.args[0]} cannot be used: {self.cause}. "
            "Rebuild it with `recordio index` on its folder."
        )


class DerivedDatasetError(RecordError):
    """The index is that of a derived dataset. Whoever can read one catches this."""

    def __init__(self, location: str, content: dict[str, Any], checksum: object) -> None:
        super().__init__(location, content, checksum)
        self.location, self.content, self.checksum = self.args

    def __str__(self) -> str:
        return (
            f"{self.location} is the index of a derived dataset, which has no parts of its own. "
            "Give its base, or first make it a dataset of its own with `recordio merge`."
        )


class Shard(NamedTuple):
    name: str
    records: int
    bytes: int
    sha256: str
    checksummed: bool  # False for a plain OneFlow part.


def part_name(number: int) -> str:
    return f"part-{number:05d}"


def part_of(name: str) -> str:
    """The part that a sidecar of this name is for. Any other name stays as it is."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix in SHARD_SUFFIXES else name


@dataclass(frozen=True)
class Index:
    fields: dict[str, str]
    classes: list[str]
    shards: list[Shard]

    @functools.cached_property
    def starts(self) -> list[int]:
        """The number of each shard's first record, then the total."""
        return [0, *itertools.accumulate(shard.records for shard in self.shards)]

    @functools.cached_property
    def records(self) -> int:
        return self.starts[-1]

    @property
    def version(self) -> int:
        return version_for(self.fields)

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)

    @property
    def window(self) -> int:
        """How many records a shuffled stream mixes by default: about two shards' worth."""
        two_shards = 2 * self.records // max(len(self.shards), 1)
        in_budget = _WINDOW_BYTES * self.records // max(self.bytes, 1)
        return max(min(two_shards, in_budget, _MOST_WINDOW), _LEAST_WINDOW)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells this data from any other, wherever it is stored."""
        return digest_of([(shard.records, shard.bytes, shard.sha256) for shard in self.shards])[:32]

    def to_json(self) -> str:
        content = {
            "format": "recordio",
            "version": self.version,
            "records": self.records,
            "fields": self.fields,
            "classes": self.classes,
            "shards": [shard._asdict() for shard in self.shards],
        }
        text = sealed_json(content)
        if len(text) > _MAX_INDEX_BYTES:
            raise RecordError(
                f"the index of {len(self.shards):,} shards and {len(self.classes):,} classes would "
                f"be over {_MAX_INDEX_BYTES >> 20} MiB. Use larger shards or fewer classes."
            )
        return text


def digest_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def sealed_json(content: dict[str, Any]) -> str:
    return json.dumps({**content, "checksum": digest_of(content)}, indent=1) + "\n"


def not_a_dataset(location: str) -> RecordError:
    """The error for a file, other than an index, that was given as a dataset."""
    folder, name = os.path.split(location)
    stem, suffix = os.path.splitext(name)
    if PART_NAME.fullmatch(stem) or name == SKIPPED_NAME:
        return RecordError(f"{location} is only one file of a dataset. Give its folder, {folder}")
    if suffix == ".rec":
        remedy = "MXNet's RecordIO files are another format, which `recordio pack mxnet` converts."
    else:
        remedy = (
            "`recordio pack` makes one from other files. A OneFlow part needs a folder in which "
            "the parts are named part-0, part-1 and so on."
        )
    return RecordError(
        f"{location} is a file, but a dataset is a folder of parts, or the {INDEX_NAME} in one. "
        + remedy
    )


def load_index(folder: Folder, name: str = INDEX_NAME) -> Index:
    """Raises FileNotFoundError where there is none."""
    text = folder.read(name, 0, _MAX_INDEX_BYTES + 1)
    if name != INDEX_NAME and b'"recordio"' not in text:
        raise not_a_dataset(folder.locate(name))
    if len(text) > _MAX_INDEX_BYTES:
        cause = f"it is over the limit of {_MAX_INDEX_BYTES >> 20} MiB"
        raise DamagedIndexError(folder.locate(name), cause)
    return parse_index(text, folder.locate(name))


def parse_index(text: str | bytes, location: str) -> Index:
    try:
        content = json.loads(text)
        if not isinstance(content, dict) or content.get("format") != "recordio":
            raise ValueError("it is not a recordio index")
        version = content["version"]
        checksum = content.pop("checksum", None)
        only_version_changed = (checksum == digest_of({**content, "version": v}) for v in _VERSIONS)
        if type(version) is int and version > _VERSIONS[-1] and not any(only_version_changed):
            raise RecordError(
                f"{location} has format version {version}, and this release reads up to "
                f"{_VERSIONS[-1]}. Upgrade recordio-loader."
            )
        if "base" in content:
            raise DerivedDatasetError(location, content, checksum)
        index = _from_content(content)
        if checksum != digest_of(content):
            raise ValueError("its checksum does not match, so it was edited or damaged")
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DamagedIndexError(location, f"it is not JSON ({error})") from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = {KeyError: f"it lacks {error}", RecursionError: "it is nested too deeply"}
        raise DamagedIndexError(location, cause.get(type(error), str(error))) from None
    return index


def _from_content(content: dict[str, Any]) -> Index:
    fields, classes = content["fields"], content["classes"]
    if content["version"] not in _VERSIONS:
        raise ValueError("its version is unknown")
    if not (
        isinstance(fields, dict)
        and isinstance(classes, list)
        and all(isinstance(text, str) for text in (*fields.values(), *classes))
    ):
        raise ValueError("its fields or classes are not text")
    index = Index(fields, classes, [shard_from(entry) for entry in content["shards"]])
    if index.records != content["records"] or index.records >= 2**62:
        raise ValueError("its shards do not add up to its number of records")
    if len({shard.name for shard in index.shards}) < len(index.shards):
        raise ValueError("it lists a shard twice")
    return index


def shard_from(entry: dict[str, Any]) -> Shard:
    shard = Shard(**entry)
    if not _SAFE_NAME.fullmatch(shard.name):
        raise ValueError(f"the shard name {shard.name!r} is not a file in its folder")
    if not (
        type(shard.records) is int
        and type(shard.bytes) is int
        and 0 < 9 * shard.records <= shard.bytes < 2**62
        and _DIGEST.fullmatch(shard.sha256)
        and type(shard.checksummed) is bool
    ):
        raise ValueError(f"its entry for {shard.name!r} is impossible")
    return shard
