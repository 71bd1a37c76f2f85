"""Sorts more names than memory should hold."""

import contextlib
import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from recordio import StorageError


def sorted_by_path(entries: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """In the order in which a walk meets the paths. What goes with each must be JSON."""
    rows = (
        (entry[0].replace("/", "\0").encode(errors="surrogatepass"), json.dumps(entry))
        for entry in entries
    )
    try:
        with contextlib.closing(sqlite3.connect("")) as database:  # A temporary file.
            database.execute("create table entries (path blob, entry text)")
            database.executemany("insert into entries values (?, ?)", rows)
            for (text,) in database.execute("select entry from entries order by path, rowid"):
                yield tuple(json.loads(text))
    except sqlite3.OperationalError as error:
        raise StorageError(
            f"cannot sort the names in {tempfile.gettempdir()}: {error}. Set TMPDIR to a folder "
            "with more room."
        ) from None
