"""Which of a table's columns hold the paths and the labels."""

from __future__ import annotations

import itertools
import re
import statistics
from collections.abc import Iterable

from recordio import RecordError

from .image_paths import Evidence, ImagePaths
from .table_formats import Row
from .text_file import column_key

NO_LABEL = "none"
SAMPLE_ROWS = 200
ID_NAMES = ("id", "ids", "name", "names")

_PATH_NAME = re.compile(
    r"(relative|rel|full)?(image|img|photo|picture|file|path)s?(file)?(name|path|id)?s?|fname"
)
_ROW_NUMBER_NAME = re.compile(r"|unnamed\d+|index|level0|indexlevel\d")  # As pandas and R write it.
# The first that a table has is its label.
_LABEL_NAMES = (
    *("label", "classlabel", "class", "labels", "labelid", "classid", "classindex", "classidx"),
    *("category", "categoryid", "target", "labelname", "classname", "categoryname"),
)
_PROSE_NAMES = ("caption", "text", "description", "prompt")


def is_path_name(name: str) -> bool:
    return bool(_PATH_NAME.fullmatch(column_key(name)))


def is_row_number(name: str) -> bool:
    return bool(_ROW_NUMBER_NAME.fullmatch(column_key(name)))


def is_heading(name: str) -> bool:
    return is_path_name(name) or column_key(name) in (*_LABEL_NAMES, *ID_NAMES)


def named_label(names: list[str]) -> int | None:
    keys = list(map(column_key, names))
    return next((keys.index(name) for name in _LABEL_NAMES if name in keys), None)


def listed(names: list[str], columns: Iterable[int]) -> str:
    return ", ".join(names[n][:40] or str(n + 1) for n in itertools.islice(columns, 30))


def chosen_column(file: str, names: list[str], wanted: str | None, *, is_label: bool) -> int | None:
    """The column that a flag gives by its name, or else by its number."""
    if wanted is None:
        return None
    for spellings in (names, [str(n + 1) for n in range(len(names))]):
        for key in (str, column_key):
            if key(wanted) in (keys := list(map(key, spellings))):
                return keys.index(key(wanted))
    if is_label and column_key(wanted) == NO_LABEL:
        return None
    others = (n for n, name in enumerate(names) if not (is_label and is_path_name(name)))
    raise RecordError(f"{file} has no column {wanted!r}. Choose from: {listed(names, others)}.")


def path_column(
    file: str, names: list[str], sample: list[Row], label: int | None, paths: ImagePaths
) -> int:
    """The column that betters every other, by its cells or its heading, and loses by neither."""
    columns = itertools.zip_longest(*(cells[: len(names)] for _, cells in sample))
    cells = {n: column for n, column in enumerate(columns) if n != label}
    evidence = {n: list(map(paths.evidence, column)) for n, column in cells.items()}
    rank = {n: max(statistics.median_high(e), Evidence.HINT) for n, e in evidence.items() if any(e)}
    if not rank:
        raise no_images(file, paths)
    files = {n: list(map(paths.file_of, cells[n])) for n in rank}
    counters = {n for n in rank if any(names) and is_row_number(names[n])}
    varied = {n for n in rank if len(set(map(str, cells[n]))) > 0.75 * len(sample)}

    def merits(n: int) -> tuple[int, bool]:
        is_id = column_key(names[n]) in ID_NAMES if any(names) else n == min(rank)
        if rank[n] == Evidence.HINT:  # The numbers of any column may name images.
            is_id = (is_id or len(names) == 2) and varied - counters == {n}
        return rank[n], is_id or is_path_name(names[n])

    def betters(a: int, b: int) -> bool:
        # Numbers that agree at first may part at a gap further down.
        if files[a] == files[b] and (rank[a] > Evidence.HINT or len(sample) < SAMPLE_ROWS):
            return (merits(a), -a) > (merits(b), -b)
        return merits(a) != merits(b) and all(map(int.__ge__, merits(a), merits(b)))

    best = max(rank, key=merits)
    if any(files[best]):
        is_doubtful = best in counters and rank[best] == Evidence.HINT and len(cells) > 1
    else:
        is_doubtful = any(map(any, files.values()))
    if is_doubtful or not all(betters(best, n) for n in rank if n != best):
        raise RecordError(
            f"{file}: it is not clear which column names the images. Choose one of "
            f"{listed(names, rank if len(rank) > 1 else cells)} with --path-column."
        )
    return best


def label_column(file: str, names: list[str], path: int) -> int | None:
    others = [n for n in range(len(names)) if n != path]
    if (named := named_label(names)) in others:
        return named
    keys = list(map(column_key, names))
    if any(names):
        # After the paths, a column called index holds the index of a class.
        others = [
            n for n in others if not is_row_number(names[n]) or (n > path and keys[n] == "index")
        ]
        others = [n for n in others if keys[n] not in _PROSE_NAMES]
    elif others and path == 0:
        return 1
    if len(others) > 1:
        raise RecordError(
            f"{file}: it is not clear which column holds the labels. Choose one of "
            f"{listed(names, others)} with --label-column, or keep them all as fields with "
            f"--label-column {NO_LABEL}."
        )
    return others[0] if others else None


def no_images(file: str, paths: ImagePaths) -> RecordError:
    return RecordError(
        f"{file}: none of its first rows names an image in {paths.root}. Give each row a path "
        "that starts from that folder, or name the column with --path-column."
    )
