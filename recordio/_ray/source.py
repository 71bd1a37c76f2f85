"""The Ray Data source behind `read_ray`. Importing this imports Ray."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow
from ray.data.block import BlockAccessor, BlockMetadata
from ray.data.datasource import Datasource, ReadTask

from recordio._common import Limits, RecordError, Value, limits
from recordio._format import version_for
from recordio._reading import ARROW_ERRORS, Store, arrow_column, in_arrow_unit

_BLOCK_BYTES, _BLOCK_RECORDS = 16 << 20, 16384


class RecordSource(Datasource):
    def __init__(self, store: Store, fields: tuple[str, ...]) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._store, self._fields = store, fields

    def estimate_inmemory_data_size(self) -> int:
        return self._store.index.bytes

    def get_read_tasks(self, parallelism: int, *hints: object, **named: object) -> list[ReadTask]:
        index = self._store.index
        count = max(min(parallelism, index.records), 1)
        record_bytes = index.bytes / max(index.records, 1)
        step = max(min(int(_BLOCK_BYTES / max(record_bytes, 1)), _BLOCK_RECORDS), 1)
        tasks = []
        for start, stop in itertools.pairwise(index.records * n // count for n in range(count + 1)):
            size, store = int(record_bytes * (stop - start)), self._store.narrowed(start, stop)
            metadata = BlockMetadata(
                num_rows=stop - start, size_bytes=size, input_files=None, exec_stats=None
            )
            read = functools.update_wrapper(
                functools.partial(_blocks, store, self._fields, limits, start, stop, step), _blocks
            )
            tasks.append(ReadTask(read, metadata))
        return tasks


def _blocks(
    store: Store, fields: tuple[str, ...], driver_limits: Limits, start: int, stop: int, step: int
) -> Iterator[pyarrow.Table]:
    limits.adopt(driver_limits)
    decoder, index = store.decoder(fields), store.index
    for first in range(start, stop, step):
        last = min(first + step, stop) - 1
        rows, columns = store.rows(np.arange(first, last + 1), decoder), {}
        for name, values in zip(fields, zip(*rows, strict=True), strict=True):
            try:
                columns[name] = _column(list(values), index.fields[name])
            except ARROW_ERRORS as error:
                raise RecordError(
                    f"{store.folder.locate()}: field {name!r} of records {first} to {last} does "
                    f"not fit an Arrow column: {error}. Leave it out with `fields`."
                ) from None
        yield pyarrow.table(columns)


def _column(values: list[Value], kind: str) -> pyarrow.Array:
    """Arrays become Ray's tensors, where those can hold them."""
    is_numpy = kind.startswith(("array", "scalar")) and version_for({"": kind}) == 1
    if not is_numpy:
        return arrow_column(values, kind)
    if "datetime" in kind or "timedelta" in kind:
        values = list(map(in_arrow_unit, values))
    block = BlockAccessor.batch_to_block({"values": values})
    return BlockAccessor.for_block(block).to_arrow().column("values")
