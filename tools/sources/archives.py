"""What TFRecord, WebDataset and MXNet input share: files of many samples, scanned first."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from recordio import RecordError
from recordio._common import with_bar

from .files import InputFile
from .listing import ListedSource, Row

MAX_FIELDS = 10_000


@dataclass
class ArchiveSource(ListedSource[Row]):
    """The scan sees every sample, so that each field gets one type that fits them all."""

    names_are_paths = False

    files: Sequence[InputFile]
    keep_bytes: Collection[str]  # Fields that stay bytes, and are empty where a sample lacks them.

    def scan(self, progress: bool) -> None:
        for number in with_bar(range(len(self.files)), "files scanned", progress):
            self.scan_file(number, self.files[number])
        if not len(self):
            raise RecordError(f"there are no samples in {self.files[0].name}. Check the input.")
        names = self.settle_fields()
        if unknown := sorted({*self.keep_bytes} - {*names}):
            raise RecordError(
                f"--keep-bytes: the input has no {unknown[0]!r}. Choose from {sorted(names)}."
            )
        self.depends_on([file.stamp for file in self.files], sorted({*self.keep_bytes}))

    @abstractmethod
    def scan_file(self, number: int, file: InputFile) -> None:
        """Set the file's decompressor, and add its samples."""

    @abstractmethod
    def settle_fields(self) -> Collection[str]:
        """Decide each field's type, and return the names that `keep_bytes` may hold."""
