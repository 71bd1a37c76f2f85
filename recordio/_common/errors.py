"""The errors that recordio raises."""


class RecordError(Exception):
    """Base of every error about a dataset, a record or a value in one."""


class CorruptRecordError(RecordError):
    """Stored bytes are damaged.

    `shard` is the part file, `record` the record's number in the dataset, and `offset` the
    position of its frame in the part.
    """

    def __init__(self, shard: str, record: int, offset: int, cause: str) -> None:
        super().__init__(shard, record, offset, cause)
        self.shard, self.record, self.offset, self.cause = self.args

    def __str__(self) -> str:
        return (
            f"{self.shard}: record {self.record} at offset {self.offset} is damaged: {self.cause}. "
            "Restore the dataset from a copy, or save its intact records with `recordio repair`."
        )


class ImageError(RecordError):
    """An image is damaged, too large, or of a kind that cannot be decoded faithfully."""


class StorageError(RecordError):
    """A file or URL cannot be read or written, which says nothing about the data in it."""


class LaterReleaseError(StorageError):
    """Sound data that only a later release can read. Like any StorageError, it is never skipped."""
