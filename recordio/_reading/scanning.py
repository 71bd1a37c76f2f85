"""Goes through all the records in runs, and narrows a failure down to one record."""

from collections.abc import Iterator

import numpy as np

from recordio._common import Indices, RecordError, StorageError
from recordio._reading.shards import Shards
from recordio._storage import RemoteFolder

Run = tuple[Indices, list[bytes] | RecordError]  # Records and their messages, or one and its error.


def scan(shards: Shards, step: int, largest_step: int) -> Iterator[Run]:
    """Runs start small, as a caller may want only the first record."""
    start, total = 0, shards.index.records
    while start < total:
        yield from _runs(shards, np.arange(start, min(start + step, total)))
        start, step = start + step, min(2 * step, largest_step)


def _runs(shards: Shards, records: Indices) -> Iterator[Run]:
    try:
        found: list[bytes] | RecordError = shards.messages(records)
    except RecordError as error:
        if isinstance(error, StorageError) and isinstance(shards.folder, RemoteFolder):
            raise  # Asking again would multiply the retries that a server has already been given.
        found = error
    if isinstance(found, list) or len(records) == 1:
        yield records, found
    else:
        for half in np.array_split(records, 2):
            yield from _runs(shards, half)
