"""verify: lists all the damage in a dataset."""

from collections.abc import Iterator
from dataclasses import dataclass

from recordio._common import ImageError, RecordError, StorageError, record_bar
from recordio._format import (
    MALFORMED,
    DamagedDerivationError,
    DerivedDatasetError,
    decode_value,
    features_in,
    leaves_of,
    refuse_later_release,
)
from recordio._image import Image, formats
from recordio._mending.part_damage import Damage, PartReport
from recordio._mending.scanner import Scanner
from recordio._reading import open_store, scan
from recordio._storage import Folder, Location, Options


@dataclass(frozen=True)
class VerifyResult:
    """True only where there is no damage."""

    records: int  # Those whose bytes are intact.
    shards: int
    damage: tuple[Damage, ...]
    checksummed: bool  # False for plain OneFlow parts, of which only the structure is checked.

    def __bool__(self) -> bool:
        return not self.damage


def verify(
    path: Location, *, decode: bool = False, progress: bool = False, storage_options: Options = None
) -> VerifyResult:
    """Check every byte of the dataset at `path`, and with `decode` every value and image too.

    Of a derived dataset, its own files and the records that it selects are checked.
    Damage is returned, not raised: the result is false, and its `damage` lists each problem.
    Nothing is written. A path that holds no dataset or cannot be read raises RecordError.
    """
    try:
        scanner = Scanner(path, storage_options)
    except DerivedDatasetError:
        return _verify_derived(path, decode, progress, storage_options)
    damage = list(scanner.damage)
    records = shards = 0
    checksummed = True
    for report in scanner.parts(progress):
        damage += report.damage
        if decode:
            damage += _undecodable(scanner.folder, report)
        records += len(report.places)
        shards += 1
        checksummed &= report.checksummed
    return VerifyResult(records, shards, tuple(damage), checksummed or scanner.index is not None)


def _undecodable(folder: Folder, report: PartReport) -> Iterator[Damage]:
    for record, _, message in report.messages(folder):
        for problem in _problems(message, record, folder.locate(report.name), report.checksummed):
            yield Damage(report.name, problem)


def _problems(message: bytes, record: str, file: str, checksummed: bool) -> Iterator[str]:
    for name, feature in features_in(message).items():
        try:
            value = decode_value(feature, "bytes")
            for leaf in leaves_of(value):
                if isinstance(leaf, Image):
                    leaf.decode()
            if type(value) is bytes and not checksummed and formats.is_image(value):
                formats.check(value, formats.read_header(value))
        except (ImageError, *MALFORMED) as error:
            refuse_later_release(message, f"{record} of {file}")
            yield f"field {name!r} of {record} does not decode: {error}"


def _verify_derived(path: Location, decode: bool, progress: bool, options: Options) -> VerifyResult:
    try:
        store = open_store(path, True, options)
    except DamagedDerivationError as error:
        return VerifyResult(0, 0, (Damage(error.location, error.cause),), True)
    folder, index, damage = store.folder.locate(), store.index, list[Damage]()
    checksummed = any(shard.checksummed for shard in index.shards[:1])
    with record_bar(0, index.records, progress) as bar:
        for records, found in scan(store.shards, store.records_per_scan, store.records_per_scan):
            if isinstance(found, StorageError):
                raise found
            if isinstance(found, RecordError):
                damage.append(Damage(folder, f"record {records[0]} is lost: {found}", 1))
            elif decode:
                for record, message in zip(records, found, strict=True):
                    problems = _problems(message, f"record {record}", folder, checksummed)
                    damage += (Damage(folder, problem) for problem in problems)
            bar.update(len(records))
    lost = sum(each.lost for each in damage)
    return VerifyResult(index.records - lost, len(index.shards), tuple(damage), True)
