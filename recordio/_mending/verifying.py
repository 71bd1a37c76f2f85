"""verify: lists all the damage in a dataset."""

from collections.abc import Iterator
from dataclasses import dataclass

from recordio._common import ImageError
from recordio._format import MALFORMED, decode_value, features_in, leaves_of, refuse_later_release
from recordio._image import Image, formats
from recordio._mending.part_damage import Damage, PartReport
from recordio._mending.scanner import Scanner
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

    Damage is returned, not raised: the result is false, and its `damage` lists each problem.
    Nothing is written. A path that holds no dataset or cannot be read raises RecordError.
    """
    scanner = Scanner(path, storage_options)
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
        for name, feature in features_in(message).items():
            try:
                value = decode_value(feature, "bytes")
                for leaf in leaves_of(value):
                    if isinstance(leaf, Image):
                        leaf.decode()
                if type(value) is bytes and not report.checksummed and formats.is_image(value):
                    formats.check(value, formats.read_header(value))
            except (ImageError, *MALFORMED) as error:
                location = f"{record} of {folder.locate(report.name)}"
                refuse_later_release(message, location)
                yield Damage(report.name, f"field {name!r} of {record} does not decode: {error}")
