"""verify: lists all the damage in a dataset."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recordio._common import ImageError, Indices, RecordError, StorageError, record_bar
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
from recordio._reading import Store, open_store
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
    total, step, damage = store.index.records, store.records_per_scan, list[Damage]()
    with record_bar(0, total, progress) as bar:
        for start in range(0, total, step):
            damage += _damage_in(
                store, records := np.arange(start, min(start + step, total)), decode
            )
            bar.update(len(records))
    lost = sum(each.lost for each in damage)
    return VerifyResult(total - lost, len(store.index.shards), tuple(damage), True)


def _damage_in(store: Store, records: Indices, decode: bool) -> Iterator[Damage]:
    folder, checksummed = store.folder.locate(), store.index.shards[0].checksummed
    try:
        messages = store.shards.messages(records)
    except StorageError:
        raise
    except RecordError as error:
        if len(records) == 1:
            yield Damage(folder, f"record {records[0]} is lost: {error}", 1)
        for half in np.array_split(records, 2) if len(records) > 1 else ():
            yield from _damage_in(store, half, decode)
        return
    for record, message in zip(records, messages if decode else (), strict=False):
        for problem in _problems(message, f"record {record}", folder, checksummed):
            yield Damage(folder, problem)
