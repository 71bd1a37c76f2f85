"""Writer: a dataset from records given one at a time, or as columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from recordio._common import Indices, RecordError, Value
from recordio._format import Encoder
from recordio._storage import Location, Options, open_folder
from recordio._writing.builder import Builder, checked_classes
from recordio._writing.columns import by_position, frame_of, frames_of_columns, rows_in
from recordio._writing.cutting import DEFAULT_SHARD_SIZE, Cutter, parse_size
from recordio._writing.output import Output


class Writer:
    """Writes a dataset to the folder or URL `path`, which must be empty unless told otherwise.

    The dataset exists only once `close` has run, as a `with` block that ends without an error
    does. Until then the folder does not open, or opens as the dataset that it held before.
    A shard holds at most `shard_size` bytes, or one larger record. `compression` is None or
    "lz4". `classes` names the labels, in order.
    """

    def __init__(
        self,
        path: Location,
        *,
        shard_size: int | str = DEFAULT_SHARD_SIZE,
        compression: str | None = None,
        classes: Sequence[str] | None = None,
        overwrite: bool = False,
        append: bool = False,
        storage_options: Options = None,
    ) -> None:
        self._encoder = Encoder(compression)
        cutter = Cutter(parse_size(shard_size))
        job = {
            "source": None,
            "shard_size": cutter.shard_size,
            "compression": compression,
            "classes": checked_classes(classes),
        }
        self._output = Output(open_folder(path, storage_options), job, overwrite, append)
        self._builder = Builder(self._output, cutter)
        self._count = 0
        self._is_open = True

    def write(self, record: Mapping[str, object]) -> None:
        """Add a record. One that is refused leaves the writer as it was.

        Values are str, bytes, bool, int, float, None, NumPy arrays and scalars, `Image`, Pillow's
        images, and lists and dicts of these. Every record has the field names of the first, and
        each field keeps one type, apart from None. Shapes may differ.
        """
        self._require_open()
        frame, self._builder.fields = frame_of(
            self._encoder, record, self._builder.fields, self._count
        )
        self._add(frame, None)

    def write_batch(self, columns: Mapping[str, Value]) -> None:
        """Add a record for each row of these columns, which are arrays or lists of one length.

        It is far quicker than `write` where all are NumPy arrays of numbers. If a row is refused,
        none is added.
        """
        self._require_open()
        if rows_in(columns):
            columns = {name: by_position(column) for name, column in columns.items()}
            builder = self._builder
            runs, builder.fields = frames_of_columns(
                self._encoder, columns, builder.fields, self._count
            )
            for run in runs:
                self._add(*run)

    def _require_open(self) -> None:
        if not self._is_open:
            raise RecordError(f"the writer of {self._output.folder.locate()} is closed")

    def _add(self, frames: bytes, sizes: Indices | None) -> None:
        try:
            self._builder.add(self._count, frames, sizes)
        except BaseException:
            self._release()  # The shard in hand may be half written.
            raise
        self._count += 1 if sizes is None else len(sizes)

    def close(self) -> None:
        """Commit the dataset."""
        if self._is_open:
            try:
                self._builder.commit(self._count)
            finally:
                self._release()
        elif self._output.committed is None:
            raise RecordError(
                f"{self._output.folder.locate()} was not completed, because of an earlier error. "
                "Write it again."
            )

    def _release(self) -> None:
        self._is_open = False
        self._builder.close()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        elif self._is_open:
            self._release()
