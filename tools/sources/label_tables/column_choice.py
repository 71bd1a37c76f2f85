"""Which of a table's columns hold the paths and the labels."""

from __future__ import annotations

from itertools import islice

from recordio import RecordError

from ..table_file import SAMPLE_ROWS
from .headings import ID, LABEL, PATH, PROSE, ROW_NUMBER, column_key, columns_called
from .image_paths import is_image_name
from .layout import NONE, LabelTable


def choose_columns(table: LabelTable) -> tuple[int, int | None]:
    label = _flagged(table, table.flags.label_column, is_label=True)
    path = _flagged(table, table.flags.path_column, is_label=False)
    if path is None:
        path = _path_column(table, label)
    if path == label:
        raise RecordError("--path-column and --label-column name one column. Choose two.")
    return path, _label_column(table, path) if table.flags.label_column is None else label


def _flagged(table: LabelTable, wanted: str | None, *, is_label: bool) -> int | None:
    """The column that a flag gives by its name, or else by its number."""
    if wanted is None:
        return None
    columns = range(len(table.names))
    for spellings in (table.names, [str(n + 1) for n in columns]):
        for key in (str, column_key):
            if key(wanted) in (keys := list(map(key, spellings))):
                return keys.index(key(wanted))
    if is_label and column_key(wanted) == NONE:
        return None
    unfit = columns_called(PATH, table.names) if is_label else ()
    choices = table.listed(n for n in columns if n not in unfit)
    raise RecordError(f"{table.file} has no column {wanted!r}. Choose from: {choices}.")


def _path_column(table: LabelTable, label: int | None) -> int:
    """The column that names images. Of several, the one with image suffixes or a path's heading."""
    names, file_of = table.names, table.paths.file_of
    columns = list(zip(*(cells for _, cells in islice(table.rows(), SAMPLE_ROWS)), strict=True))
    others = {*range(len(columns))} - {label} - columns_called(LABEL, names)
    found = {n for n in others if any(map(file_of, columns[n]))}
    suffixed = {n for n in others if 2 * sum(map(is_image_name, columns[n])) >= len(columns[n])}
    if not (candidates := found or suffixed):
        raise table.no_images()

    # Any column of numbers may name images by chance, and one called `id` may only count rows.
    numbers = {n for n in found if all(str(c).isdigit() for c in filter(file_of, columns[n]))}
    counters = numbers & columns_called(ROW_NUMBER, names) if table.header else set()
    has_first_id = not table.header or column_key(names[0]).endswith("id")
    ids = columns_called(ID, names) | ({0} if has_first_id else set())
    headed = columns_called(PATH, names) | (ids - numbers)
    best = candidates & suffixed & headed or candidates & (suffixed | headed) or candidates
    varied = {n for n in best - counters if len({*map(str, columns[n])}) > 0.75 * len(columns[n])}
    if varied and varied <= ids:  # The others mostly repeat, as a fold or an age does.
        best = varied

    path: int = min(best & suffixed or best - counters or best)
    is_chance = (path in counters and len(others) > 1) or (path in numbers and suffixed)
    rows = table.rows() if len(best) > 1 else ()  # Columns that always agree count as one.
    if is_chance or any(len({file_of(cells[n]) for n in best}) > 1 for _, cells in rows):
        raise RecordError(
            f"{table.file}: it is not clear which column names the images. Choose one of "
            f"{table.listed(sorted(found if len(found) > 1 else others))} with --path-column."
        )
    return path


def _label_column(table: LabelTable, path: int) -> int | None:
    """The column with a label's heading, else the only other, else the second with no header."""
    names = table.names
    others = {n: column_key(name) for n, name in enumerate(names) if n != path}
    if named := [n for key in LABEL.split("|") for n in others if others[n] == key]:
        return named[0]
    if any(names):
        unfit = columns_called(f"{ROW_NUMBER}|{PROSE}", names)
        # After the paths, a column called index holds the index of a class.
        others = {n: k for n, k in others.items() if n not in unfit or (n > path and k == "index")}
    elif others and path == 0:
        if len(others) > 1:
            table.warn(f"no header says what the {len(names)} columns are. See --label-column.")
        return 1
    if len(others) > 1:
        raise RecordError(
            f"{table.file}: it is not clear which column holds the labels. Choose one of "
            f"{table.listed(others)} with --label-column, or keep them all as fields with "
            f"--label-column {NONE}."
        )
    return next(iter(others), None)
