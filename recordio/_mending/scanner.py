"""Finds all the damage in a dataset, with whatever sidecars are left. It writes nothing."""

import contextlib
from collections.abc import Iterator

from recordio._common import CorruptRecordError, StorageError, counted, with_bar
from recordio._format import (
    DamagedIndexError,
    FieldSurvey,
    Index,
    Shard,
    col,
    idx,
    load_index,
    refuse_later_release,
)
from recordio._mending.frame_search import FrameSearch, holds_checksums
from recordio._mending.part_damage import (
    Damage,
    PartReport,
    check_by_table,
    check_by_walking,
    sound_part,
)
from recordio._mending.surveying import PartSurvey, survey_part
from recordio._reading import (
    dataset_folder,
    gaps_in,
    has_unfinished_pack,
    sorted_parts,
    unindexed_parts,
)
from recordio._storage import Location, Options


class Scanner:
    """`damage` is that of the folder as a whole, and `parts` gives the rest."""

    def __init__(self, location: Location, storage_options: Options) -> None:
        self.folder, index_name = dataset_folder(location, storage_options)
        self.index: Index | None = None
        self.damage: list[Damage] = []
        self._surveys: dict[str, PartSurvey | None] = {}
        self._files = self._list_files(index_name)
        self._names = sorted_parts({name.removesuffix(idx.SUFFIX) for name in self._files})
        self._expects_sidecars = True
        try:
            self.index = load_index(self.folder, index_name)
        except FileNotFoundError:
            self._note_missing_index(index_name)
        except DamagedIndexError as error:
            if not self._names:
                raise
            self.damage.append(Damage(index_name, error.cause))
        if self.index is None:
            for name, skipped in gaps_in(self.folder, self._names):
                problem = f"the numbers skip {counted(len(skipped), 'part')} before it"
                self.damage.append(Damage(name, problem, len(skipped)))
        elif self._files and not has_unfinished_pack(self.folder):
            listed = {shard.name for shard in self.index.shards}
            for name in self._names:
                if name in self._files and name not in listed:
                    self.damage.append(Damage(name, f"{index_name} does not list it"))

    def _list_files(self, index_name: str) -> set[str]:
        try:
            return set(self.folder.names())
        except StorageError:  # A web server has no listing, and a bucket may forbid one.
            if not self._exists(index_name):
                raise
            return set()

    def _note_missing_index(self, index_name: str) -> None:
        if not self._names:
            unindexed_parts(self.folder)  # Says why this is no dataset.
        if has_unfinished_pack(self.folder):
            problem = "it is missing, as the pack is unfinished; run it again to get the rest"
            self.damage.append(Damage(index_name, problem))
        elif any(name + idx.SUFFIX in self._files for name in self._names) or (
            self._holds_checksums(self._names[0])
        ):
            self.damage.append(Damage(index_name, "it is missing"))
        else:
            self._expects_sidecars = False

    def parts(self, progress: bool) -> Iterator[PartReport]:
        """The report on each shard in turn."""
        listed = self.index.shards if self.index else []
        names = [shard.name for shard in listed] if self.index else self._names
        first: int | None = None if any(damage.lost for damage in self.damage) else 0
        for number, name in enumerate(with_bar(names, "shards", progress)):
            offsets_file = self.folder.read_if_there(name + idx.SUFFIX)
            if self.index:
                shard: Shard | None = listed[number]
                first = self.index.starts[number]
            else:
                shard = idx.described_shard(offsets_file, name, True)
            report = self._check(name, shard, offsets_file, first)
            if offsets_file is None and self._expects_sidecars:
                report.damage.append(Damage(name + idx.SUFFIX, "it is missing"))
            yield report
            is_counted = first is not None and not any(damage.lost for damage in report.damage)
            first = (first or 0) + len(report.places) if is_counted else None

    def _exists(self, name: str) -> bool:
        return self.folder.read_if_there(name, 1) is not None

    def _columns_file(self, name: str) -> bytes | None:
        """A dataset need not have one, and a bucket that is not listed may not say so."""
        is_listed = name + col.SUFFIX in self._files
        with contextlib.nullcontext() if is_listed else contextlib.suppress(StorageError):
            return self.folder.read_if_there(name + col.SUFFIX)
        return None

    def _holds_checksums(self, name: str) -> bool:
        with self.folder.open(name) as part:
            return holds_checksums(part)

    def _survey(self, name: str) -> PartSurvey | None:
        if name not in self._surveys and self._exists(name):
            self._surveys[name] = None
            with contextlib.suppress(CorruptRecordError):
                survey = survey_part(self.folder, name, 0, FieldSurvey())
                self._surveys[name] = survey._replace(first_message=b"")  # It may be large.
        return self._surveys.setdefault(name, None)

    def _holder_of(self, shard: Shard) -> PartSurvey | None:
        """The file with exactly this shard's bytes, under its own name or another."""
        others = self._names if self.index else []
        surveys = map(self._survey, [shard.name, *others])
        return next((s for s in surveys if s and s.shard.sha256 == shard.sha256), None)

    def _check(
        self, name: str, shard: Shard | None, offsets_file: bytes | None, first: int | None
    ) -> PartReport:
        if survey := self._holder_of(shard) if shard else self._survey(name):
            report = sound_part(survey.shard, survey.sidecars[idx.SUFFIX], first)
            if survey.shard.name != name:
                problem = f"its records are in the file {survey.shard.name}; rename that"
                report.damage.append(Damage(name, problem))
            if offsets_file not in (None, survey.sidecars[idx.SUFFIX]):
                report.damage.append(_foreign(name + idx.SUFFIX))
            if self._columns_file(name) not in (None, survey.sidecars.get(col.SUFFIX)):
                report.damage.append(_foreign(name + col.SUFFIX))
        elif self._exists(name):
            report = self._check_damaged(name, shard, offsets_file, first)
            for record, _, message in report.messages(self.folder):
                refuse_later_release(message, f"{record} of {self.folder.locate(name)}")
        else:
            report = PartReport(name)
            held = f", with its {counted(shard.records, 'record')}" if shard else ""
            report.add(f"it is missing{held}", shard.records if shard else 1)
        return report

    def _check_damaged(
        self, name: str, shard: Shard | None, offsets_file: bytes | None, first: int | None
    ) -> PartReport:
        checksummed = shard.checksummed if shard and self.index else self._holds_checksums(name)
        table = idx.parse(offsets_file or b"", shard) if shard else None
        described = idx.described_shard(offsets_file, name, checksummed)
        has_right_header = bool(shard and described and described.sha256 == shard.sha256)
        with self.folder.open(name) as part:
            search = FrameSearch(part, checksummed)
            report = check_by_table(search, name, table, first) if table else None
            # An .idx is believed if index.json vouches for it, or the part bears it out.
            if report is None or not (len(report.places) or (self.index and has_right_header)):
                report = self._check_without_table(search, name, shard, first)
                has_right_header = False
                shard = shard if self.index else None
        if offsets_file is not None and not has_right_header:
            report.damage.append(_foreign(name + idx.SUFFIX))
        if shard and search.size != shard.bytes:
            report.add(f"it has {search.size:,} bytes, not {shard.bytes:,}")
        elif shard and all(damage.file != name for damage in report.damage):
            report.add("its SHA-256 is not the one on record, so it has changed")
        return report

    def _check_without_table(
        self, search: FrameSearch, name: str, shard: Shard | None, first: int | None
    ) -> PartReport:
        if shard is None or self.index is None:
            return check_by_walking(search, name, first)
        # A sound part with other bytes is another shard, whose records must not be saved here.
        survey = self._survey(name)
        if survey and (
            (shard.checksummed and search.size >= shard.bytes)
            or survey.shard.sha256 in {other.sha256 for other in self.index.shards}
        ):
            report = PartReport(name)
            report.add("it holds other records than those in the index", shard.records)
            return report
        report = check_by_walking(search, name, first)
        absent = shard.records - len(report.places) - sum(damage.lost for damage in report.damage)
        if absent > 0:
            report.add(
                f"it lacks {counted(absent, 'further record')} of its {shard.records:,}", absent
            )
        elif len(report.places) > shard.records:
            report.add(f"it has more frames than its {shard.records:,} records, so some are strays")
        return report


def _foreign(sidecar: str) -> Damage:
    return Damage(sidecar, "it is damaged, or belongs to another shard")
