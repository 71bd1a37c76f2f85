"""Builds index.json and the sidecars from the parts."""

import contextlib
import json

from recordio._common import RecordError, counted, with_bar
from recordio._format import (
    WORK_FOLDER,
    DamagedIndexError,
    FieldSurvey,
    Index,
    Shard,
    can_join,
    idx,
    later_classes,
    load_index,
    types_in,
)
from recordio._mending.surveying import survey_part
from recordio._reading import find_parts, require_finished, unindexed_parts
from recordio._storage import Folder


def rebuild_index(folder: Folder, index_name: str, progress: bool) -> tuple[Index, int]:
    """The index of the parts as they are, and how many files had to be written for it."""
    require_finished(folder)
    if not folder.read_if_there(index_name):
        unindexed_parts(folder)  # Before the lock, which would create a mistyped folder.
    with folder.lock(WORK_FOLDER):
        require_finished(folder)
        rebuilt, files = _rebuild(folder, index_name, progress)
        written = 0
        # Only now that every part has passed, and index.json last.
        for name, data in {**files, index_name: rebuilt.to_json().encode()}.items():
            if folder.read_if_there(name) != data:
                folder.write(name, data)
                written += 1
    return rebuilt, written


def _sound_index(folder: Folder, name: str) -> Index | None:
    with contextlib.suppress(FileNotFoundError, DamagedIndexError):
        return load_index(folder, name)
    text = folder.read_if_there(name) or b""
    if b'"recordio"' not in text and b'"checksummed"' not in text:
        with contextlib.suppress(ValueError, RecursionError):
            json.loads(text)
            raise RecordError(
                f"{folder.locate(name)} is another program's file. Move it away, and try again."
            )
    return None


def _rebuild(folder: Folder, index_name: str, progress: bool) -> tuple[Index, dict[str, bytes]]:
    """The index, and the sidecars that differ from those in the folder."""
    known = _sound_index(folder, index_name)
    names = _part_names(folder, known)
    survey = FieldSurvey()
    shards: list[Shard] = []
    classes: list[str] = []
    files, kinds, records = {}, [], 0
    for number, name in enumerate(with_bar(names, "shards", progress)):
        shard, sidecars, first = survey_part(folder, name, records, survey, every=not known)
        stored = folder.read_if_there(name + idx.SUFFIX)
        if known:
            _require_same(folder, shard, known.shards[number], index_name)
        else:
            described = idx.described_shard(stored, name, shard.checksummed)
            _require_same(folder, shard, described or shard, name + idx.SUFFIX)
        for suffix, data in sidecars.items():
            if folder.read_if_there(name + suffix) != data:
                files[name + suffix] = data
        classes = later_classes(classes, first, folder.locate(name))
        kinds.append(types_in(first) if shard.checksummed else {})
        if known is None and not can_join(kinds[-1], survey.fields if kinds[0] else {}):
            raise RecordError(
                f"{folder.locate(name)} is of another dataset than {names[0]}: their fields or "
                "checksums differ. Give each dataset a folder of its own."
            )
        shards.append(shard)
        records += shard.records
    return known or Index(survey.fields, classes, shards), files


def _part_names(folder: Folder, known: Index | None) -> list[str]:
    files = folder.names()
    if known is None:
        # An .idx file is the only trace of a missing last part.
        names = {name.removesuffix(idx.SUFFIX) for name in files}
        return find_parts(folder, names) or unindexed_parts(folder)
    listed = [shard.name for shard in known.shards]
    if extra := set(find_parts(folder, {*files, *listed})) - set(listed):
        raise RecordError(
            f"{folder.locate(min(extra))} is not in the index. Move it away or, if it belongs to "
            "the dataset, delete index.json and try again."
        )
    return listed


def _require_same(folder: Folder, found: Shard, expected: Shard, witness: str) -> None:
    if found == expected:
        return
    difference = "it has other contents"
    if found.records != expected.records:
        difference = f"it has {counted(found.records, 'record')}, not {expected.records:,}"
    raise RecordError(
        f"{folder.locate(found.name)} is not the part that {witness} describes: {difference}. "
        "Restore it from a copy, or save the intact records with `recordio repair`. If the parts "
        "are as they should be, delete index.json and the .idx files and try again."
    )
