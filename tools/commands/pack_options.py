"""What all pack commands share: their options, the pack itself and its summary."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import click

import recordio
from recordio._common import counted
from recordio._format import LABEL, SKIPPED_NAME, Index, load_index
from recordio._reading import Store
from recordio._storage import Options, open_folder, shown

from ..contents import field_in_class_order
from ..sources import Labeller, ListedSource, Scratch, image_notes, read_classes
from . import options
from .options import Command, usable_cores
from .terminal import abridged, format_size, say

_MAX_DEFAULT_WORKERS = 16  # One process writes the shards, and more than these outrun it.


@dataclass
class PackOptions:
    """Apart from the first and the last, each field is a keyword of `recordio.pack`."""

    out: str
    shard_size: int | None
    shards: int | None
    compression: str | None
    shuffle: bool
    seed: int
    num_workers: int
    ray: bool | str
    on_error: str
    overwrite: bool
    append: bool
    progress: bool
    storage_options: Options
    oneflow: bool = False
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.shard_size and self.shards:
            raise click.UsageError("give --shard-size or --shards, not both")
        if self.overwrite and self.append:
            raise click.UsageError("give --overwrite or --append, not both")
        if self.oneflow and self.compression:
            raise click.UsageError("OneFlow cannot decode compressed fields; drop --compress")
        if not self.out or os.path.isfile(self.out):
            raise click.UsageError(f"OUT, the last argument, must be a folder, not {self.out!r}")

    @property
    def keep_going(self) -> bool:
        return self.on_error == "skip"

    def scratch(self, *, is_for_workers: bool = True) -> Scratch:
        """Opens input files. Ray's workers may be on machines that do not see its downloads."""
        return Scratch(self.storage_options, not (self.ray and is_for_workers), self.progress)

    def appended_to(self) -> Index | None:
        """The dataset that --append adds to, if there is one."""
        try:
            return load_index(open_folder(self.out, self.storage_options)) if self.append else None
        except FileNotFoundError:
            return None

    def labeller(self, classes_from: str | None, encoding: str | None) -> Labeller:
        """It knows the classes of --classes-from, or else those that --append adds to."""
        if classes_from is not None:
            known = read_classes(classes_from, self.storage_options, encoding)
            return Labeller(known, closed_by=shown(classes_from))
        base = self.appended_to()
        return Labeller(base.classes if base and LABEL in base.fields else None)

    def pack(
        self,
        source: recordio.Source,
        source_id: str | None = None,
        classes: Mapping[int, str] | None = None,
    ) -> None:
        """Write the dataset and print a summary, which lists `classes` or else the source's."""
        keywords = {name: v for name, v in vars(self).items() if name not in ("out", "started")}
        result = recordio.pack(source, self.out, source_id=source_id, **keywords)
        say(*self._summary(result, len(source)))
        if classes := classes or dict(enumerate(getattr(source, "classes", ()))):
            width = len(str(max(classes)))
            lines = [f"  {label:>{width}}  {name}" for label, name in classes.items()]
            say(f"{counted(len(classes), 'class', 'classes')}:", *abridged(lines))
        say(*getattr(source, "notes", ()))
        if isinstance(source, ListedSource):
            say(*image_notes(source))
        if self.append or not self.shuffle:
            self._check_order()

    def _summary(self, result: recordio.PackResult, samples: int) -> Iterator[str]:
        folder = open_folder(self.out, self.storage_options)
        size = f"{counted(result.records, 'record')} in {counted(result.shards, 'shard')}"
        fields, seconds = load_index(folder).fields, time.monotonic() - self.started
        yield f"Packed {counted(samples - result.skipped, 'record')} in {seconds:.1f} s."
        yield f"{folder.locate()} holds {size}, {format_size(result.bytes)}."
        yield "Fields: " + ", ".join(f"{name} ({kind})" for name, kind in fields.items())
        if result.reused_shards:
            yield f"Resumed, keeping {counted(result.reused_shards, 'finished shard')}."
        if result.skipped:
            report = folder.locate(SKIPPED_NAME)
            yield f"Skipped {counted(result.skipped, 'sample')}, listed in {report}."

    def _check_order(self) -> None:
        remedy = "pack again with --shuffle --overwrite"
        if self.append:
            remedy = "copy it with recordio.pack(recordio.Reader(OLD), NEW, shuffle=True)"
        try:
            if name := field_in_class_order(Store(self.out, True, self.storage_options)):
                say(
                    f"Warning: the records are grouped by {name}, so a RecordStream's batches will "
                    f"hold few classes, even with shuffle=True. To train from a stream, {remedy}. "
                    "A shuffled RecordDataset is not affected."
                )
        except recordio.StorageError as error:  # The pack itself has succeeded.
            say(f"Could not check whether the classes are mixed: {error}")


def pack_options(*, shuffle: bool) -> Callable[[Command], Command]:
    """Adds OUT and the shared options to a command, which gets them as a `PackOptions`."""
    parameters: list[Callable[[Command], Command]] = [
        click.argument("out"),
        options.shard_size_option,
        click.option("--shards", type=click.IntRange(1), help="Cut into this many equal shards."),
        click.option(
            "--compress", "compression", type=click.Choice(["lz4"]), help="Compress each field."
        ),
        click.option(
            "--shuffle/--no-shuffle",
            default=shuffle,
            show_default=True,
            help="Mix the samples, so that a stream's batches mix the classes.",
        ),
        click.option("--seed", default=0, show_default=True, help="Chooses the shuffled order."),
        click.option(
            "--workers",
            "num_workers",
            type=click.IntRange(0),
            default=lambda: min(usable_cores(), _MAX_DEFAULT_WORKERS) if usable_cores() > 1 else 0,
            show_default=f"the usable cores, up to {_MAX_DEFAULT_WORKERS}",
            help="Worker processes. Any number gives the same bytes.",
        ),
        click.option(
            "--ray",
            metavar="[ADDRESS]",
            is_flag=False,
            flag_value="",
            callback=lambda context, option, address: address is not None and (address or True),
            help="Pack on Ray, one task a shard. Without ADDRESS, Ray finds or starts a cluster.",
        ),
        options.on_error_option,
        options.overwrite_option,
        click.option("--append", is_flag=True, help="Add shards to the dataset in OUT."),
        click.option(
            "--progress/--no-progress",
            default=lambda: sys.stderr.isatty(),
            help="Show a bar on stderr. [default: if it is a terminal]",
        ),
        options.storage_option,
    ]
    return options.together(*parameters, options.gathered)
