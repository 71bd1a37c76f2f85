"""What TFRecord and WebDataset input share: files of many samples, scanned before the pack."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from recordio import RecordError

from .files import InputFile, RangeReader, Scratch, decompressor_of
from .listing import ListedSource, Listing
from .recode import Recoder

MAX_FIELDS = 10_000


class ArchiveSource(ListedSource):
    """The scan sees every sample, so that each field gets one type that fits them all.

    The fields named in `keep_bytes` are not interpreted, and are empty where a sample lacks them.
    """

    def __init__(
        self, files: Sequence[InputFile], keep_bytes: Collection[str], keep_going: bool
    ) -> None:
        self.files = files
        for file in files:
            file.decompressor = self.decompressor_of(file.start())
        self.keep_bytes = frozenset(keep_bytes)
        self.listing = Listing(keep_going)
        self.notes: list[str] = []
        self.reader = RangeReader()
        self.recode = Recoder()

    def decompressor_of(self, start: bytes) -> Any:
        return decompressor_of(start)

    def scan(self, progress: bool) -> None:
        from tqdm import tqdm

        numbers = range(len(self.files))
        for number in tqdm(numbers, "Scanning", unit=" files", leave=False, disable=not progress):
            self.scan_file(number)
        if not len(self.listing):
            raise RecordError(f"there are no samples in {self.files[0].name}. Check the input.")
        names = self.settle_fields()
        if unknown := sorted(self.keep_bytes - set(names)):
            raise RecordError(
                f"--keep-bytes: the input has no {unknown[0]!r}. Choose from {sorted(names)}."
            )

    @abstractmethod
    def scan_file(self, number: int) -> None:
        """Add the file's samples to the listing."""

    @abstractmethod
    def settle_fields(self) -> Collection[str]:
        """Decide each field's type, and return the names that `keep_bytes` may hold."""

    def make_seekable(self, scratch: Scratch) -> None:
        for file in self.files:
            file.make_seekable(scratch)

    def source_id(self) -> str:
        stamps = [file.stamp for file in self.files]
        return self.listing.source_id(stamps, sorted(self.keep_bytes), self.recode)

    def close(self) -> None:
        self.reader.close()
