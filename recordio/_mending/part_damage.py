"""Sorts the records of one part into the intact and the lost."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from recordio._common import RecordError, counted, limits
from recordio._format import Shard, framing, idx
from recordio._mending.frame_search import HEAD, FrameSearch, Gap
from recordio._storage import Folder

Table = tuple[NDArray[np.int64], NDArray[np.uint32]]  # An .idx file's offsets and checksums.

_PLACE = np.dtype([("record", "i8"), ("offset", "i8"), ("length", "i8"), ("checksum", "u4")])
_UNKNOWN = -1  # The number of a record that follows a loss of unknown size.


@dataclass(frozen=True)
class Damage:
    """One problem, in a file of the dataset's folder."""

    file: str
    problem: str
    lost: int = 0  # The fewest records that it can have cost.

    def __str__(self) -> str:
        return f"{self.file}: {self.problem}"


@dataclass
class PartReport:
    """A file's damage, and the place of each intact record in it."""

    name: str
    checksummed: bool = True
    places: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, _PLACE))
    damage: list[Damage] = field(default_factory=list)

    def add(self, problem: str, lost: int = 0) -> None:
        self.damage.append(Damage(self.name, problem, lost))

    def messages(self, folder: Folder, step: int = 1) -> Iterator[tuple[str, int, bytes]]:
        """Read the intact records again: each one's name, offset and message."""
        if not len(self.places):
            return
        with folder.open(self.name) as part:
            for place in self.places[::step]:
                record, offset, length, checksum = place.item()
                part.seek(offset + HEAD)
                message = part.read(length)
                if _checksum(message, self.checksummed) != checksum:
                    location = folder.locate(self.name)
                    raise RecordError(f"{location} changed while it was being read. Try again.")
                yield _record_name(record, offset), offset, message


def _checksum(message: bytes, checksummed: bool) -> int:
    return framing.crc32c(message[: -framing.TRAILER_SIZE] if checksummed else message)


def _record_name(record: int, offset: int) -> str:
    return f"{'the record' if record == _UNKNOWN else f'record {record}'} at offset {offset}"


def _places(table: Table, first: int | None) -> NDArray[np.void]:
    offsets, checksums = table
    places = np.zeros(len(checksums), _PLACE)
    places["record"] = _UNKNOWN if first is None else first + np.arange(len(places))
    places["offset"], places["length"] = offsets[:-1], np.diff(offsets) - HEAD
    places["checksum"] = checksums
    return places


def sound_part(shard: Shard, offsets_file: bytes, first: int | None) -> PartReport:
    """The report on a part that was read whole, given the .idx file built from it."""
    table = idx.parse(offsets_file, shard)
    assert table is not None
    return PartReport(shard.name, shard.checksummed, _places(table, first))


def check_by_table(search: FrameSearch, name: str, table: Table, first: int | None) -> PartReport:
    """Keep just the records that the .idx lists, wherever they now lie."""
    report = PartReport(name, search.checksummed)
    places, offsets = _places(table, first), table[0]
    problems: dict[int, str] = {}
    for number, place in enumerate(places):
        record, offset, length, listed = place.item()
        end = offset + HEAD + length
        message = search.message(offset, end)
        checksum = message and _checksum(message, search.checksummed)
        if end > search.size:
            problems[number] = "the part was cut short"
        elif length > limits.record_bytes and search.claimed_end(offset) == end:
            problems[number] = (
                f"the size is over recordio.limits.record_bytes ({limits.record_bytes:,}), and may "
                "be no damage; raise that limit in Python to read it"
            )
        elif message is None:
            problems[number] = "the bytes are damaged"
        elif not _differ_by_a_byte_at_most(int(checksum or 0), listed):
            problems[number] = "the checksum is not the one in the .idx file"
        elif checksum != listed:
            places["checksum"][number] = checksum
            problem = f"the entry of {_record_name(record, offset)} is damaged"
            report.damage.append(Damage(name + idx.SUFFIX, problem))
        elif search.claimed_end(offset) != end:
            report.add(f"{_record_name(record, offset)} has a damaged length, but is intact")

    if moved := _find_moved(search, table, list(problems)):
        report.add(f"it has {counted(len(moved), 'intact record')} elsewhere than the .idx says")
    for number, (offset, length) in moved.items():
        places["offset"][number], places["length"][number] = offset, length
        del problems[number]
    for run in _runs(problems):
        lost = _record_name(int(places["record"][run[0]]), int(offsets[run[0]]))
        lost += f" and the {len(run) - 1:,} after it are" if len(run) > 1 else " is"
        report.add(f"{lost} lost: {problems[run[0]]}", len(run))
    report.places = np.delete(places, list(problems))
    return report


def _differ_by_a_byte_at_most(first: int, second: int) -> bool:
    # Another record comes this close once in four million times, so the .idx is at fault.
    return (first ^ second).to_bytes(4, "little").count(0) >= 3


def _runs(problems: dict[int, str]) -> Iterator[list[int]]:
    """Consecutive numbers with the same problem."""
    pairs = enumerate(problems)
    for _, run in itertools.groupby(pairs, lambda pair: (pair[1] - pair[0], problems[pair[1]])):
        yield [number for _, number in run]


def _find_moved(search: FrameSearch, table: Table, lost: list[int]) -> dict[int, tuple[int, int]]:
    """Lost records' offsets and lengths, from the bytes that no intact record accounts for."""
    offsets, checksums = table
    wanted = defaultdict(list)
    for number in reversed(lost):
        wanted[int(checksums[number])].append(number)
    moved, resume = {}, 0
    for run in _runs(dict.fromkeys(lost, "")):
        stop = search.size if run[-1] == len(checksums) - 1 else int(offsets[run[-1] + 1])
        for offset in search.candidates(int(offsets[run[0]]), min(stop, search.size)):
            end = search.claimed_end(offset)
            message = search.message(offset, end) if offset >= resume else None
            if message and (numbers := wanted.get(_checksum(message, search.checksummed))):
                moved[numbers.pop()], resume = (offset, len(message)), end
    return moved


def check_by_walking(search: FrameSearch, name: str, first: int | None) -> PartReport:
    """Keep every intact frame, as no .idx says what to expect."""
    report = PartReport(name, search.checksummed)

    def intact() -> Iterator[tuple[int, int, int, int]]:
        record = _UNKNOWN if first is None else first
        for found in search.walk():
            label = _record_name(record, found.offset)
            if not isinstance(found, Gap):
                length = len(found.message)
                if search.claimed_end(found.offset) != found.offset + HEAD + length:
                    report.add(f"{label} has a damaged length, but is intact")
                yield record, found.offset, length, _checksum(found.message, search.checksummed)
            elif not found.is_one_frame:
                size = counted(found.end - found.offset, "byte")
                report.add(f"no intact record lies in the {size} from offset {found.offset}", 1)
                record = _UNKNOWN
            elif search.claimed_end(found.offset) > found.end == search.size:
                report.add(f"{label} is lost: the part was cut short", 1)
            else:
                report.add(f"{label} is lost: the bytes are damaged", 1)
            record += record != _UNKNOWN

    report.places = np.fromiter(intact(), _PLACE)
    if not search.size:
        report.add("it is empty", 1)
    return report
