"""What all pack commands share: their options, the pack itself and its summary."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import click

import recordio
from recordio._common import counted
from recordio._format import SKIPPED_NAME, Index, load_index
from recordio._reading import Store
from recordio._storage import open_folder
from recordio._writing import DEFAULT_SHARD_SIZE

from ..contents import field_in_class_order
from ..sources import Scratch, image_notes
from .options import storage_option, to_size
from .terminal import format_size, say

Command = Callable[..., None]

_MAX_DEFAULT_WORKERS = 16  # One process writes the shards, and more than these outrun it.
_CLASSES_SHOWN = 20


@dataclasses.dataclass(frozen=True)
class PackOptions:
    """Each field is the value of the parameter that has its name."""

    out: str
    shard_size: int | None
    shards: int | None
    compress: str | None
    shuffle: bool
    seed: int
    workers: int
    ray: str | None
    on_error: str
    overwrite: bool
    append: bool
    progress: bool
    storage_options: dict[str, Any] | None
    oneflow: bool = False
    started: float = dataclasses.field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.shard_size and self.shards:
            raise click.UsageError("give --shard-size or --shards, not both")
        if self.overwrite and self.append:
            raise click.UsageError("give --overwrite or --append, not both")
        if self.oneflow and self.compress:
            raise click.UsageError("OneFlow cannot decode compressed fields; drop --compress")
        if not self.out or os.path.isfile(self.out):
            raise click.UsageError(f"OUT, the last argument, must be a folder, not {self.out!r}")

    @property
    def keep_going(self) -> bool:
        return self.on_error == "skip"

    def scratch(self, *, is_for_workers: bool = True) -> Scratch:
        """Opens input files. Ray's workers may be on machines that do not see its downloads."""
        return Scratch(self.storage_options, self.ray is None or not is_for_workers, self.progress)

    def appended_to(self) -> Index | None:
        """The dataset that --append adds to, if there is one."""
        if not self.append:
            return None
        try:
            return load_index(open_folder(self.out, self.storage_options))
        except FileNotFoundError:
            return None

    def pack(
        self,
        source: recordio.Source,
        source_id: str | None = None,
        *,
        class_map: Sequence[tuple[int, str]] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        """Write the dataset, and print a summary that ends with the classes and `notes`."""
        result = recordio.pack(
            source,
            self.out,
            shard_size=self.shard_size,
            shards=self.shards,
            compression=self.compress,
            oneflow=self.oneflow,
            shuffle=self.shuffle,
            seed=self.seed,
            num_workers=self.workers,
            ray=self.ray is not None and (self.ray or True),
            on_error=self.on_error,
            overwrite=self.overwrite,
            append=self.append,
            source_id=source_id,
            progress=self.progress,
            storage_options=self.storage_options,
        )
        if class_map is None:
            class_map = list(enumerate(getattr(source, "classes", ())))
        say(*self._summary(result, len(source)), *_class_lines(class_map), *notes)
        say(*image_notes(source), *self._order_warning())

    def _order_warning(self) -> list[str]:
        if self.shuffle and not self.append:
            return []
        try:
            field = field_in_class_order(Store(self.out, True, self.storage_options))
        except recordio.StorageError as error:  # The pack itself has succeeded.
            return [f"Could not check whether the classes are mixed: {error}"]
        if field is None:
            return []
        remedy = "pack again with --shuffle --overwrite"
        if self.append:
            remedy = "copy it with recordio.pack(recordio.Reader(OLD), NEW, shuffle=True)"
        return [
            f"Warning: the records are grouped by {field}, so a RecordStream's batches will hold "
            f"few classes, even with shuffle=True. To train from a stream, {remedy}. A shuffled "
            "RecordDataset is not affected."
        ]

    def _summary(self, result: recordio.PackResult, samples: int) -> list[str]:
        folder = open_folder(self.out, self.storage_options)
        fields = load_index(folder).fields
        lines = [
            f"Packed {counted(samples - result.skipped, 'record')} in "
            f"{time.monotonic() - self.started:.1f} s.",
            f"{folder.locate()} holds {counted(result.records, 'record')} in "
            f"{counted(result.shards, 'shard')}, {format_size(result.bytes)}.",
            "Fields: " + ", ".join(f"{name} ({kind})" for name, kind in fields.items()),
        ]
        if result.reused_shards:
            lines.append(f"Resumed, keeping {counted(result.reused_shards, 'finished shard')}.")
        if result.skipped:
            report = folder.locate(SKIPPED_NAME)
            lines.append(f"Skipped {counted(result.skipped, 'sample')}, listed in {report}.")
        return lines


def _class_lines(class_map: Sequence[tuple[int, str]]) -> list[str]:
    if not class_map:
        return []
    width = len(str(class_map[-1][0]))
    lines = [f"  {label:>{width}}  {name}" for label, name in class_map]
    if len(lines) > _CLASSES_SHOWN:
        lines[10:-5] = [f"  ... {len(lines) - 15:,} more"]
    return [f"{counted(len(class_map), 'class', 'classes')}:", *lines]


def _default_workers() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    cores = len(usable(0)) if usable else os.cpu_count() or 1
    return min(cores, _MAX_DEFAULT_WORKERS) if cores > 1 else 0


oneflow_option = click.option(
    "--oneflow", is_flag=True, help="Write only what the real OneFlow's decoders accept."
)


def pack_options(*, shuffle: bool) -> Callable[[Command], Command]:
    """Adds OUT and the shared options to a command, which gets them as `options`."""
    parameters = [
        click.argument("out"),
        click.option(
            "--shard-size",
            metavar="SIZE",
            callback=to_size,
            help=f"A shard's largest size, such as 64MB or 1GiB. [default: {DEFAULT_SHARD_SIZE}]",
        ),
        click.option(
            "--shards", type=click.IntRange(1), help="Cut into this many equal shards instead."
        ),
        click.option("--compress", type=click.Choice(["lz4"]), help="Compress each field."),
        click.option(
            "--shuffle/--no-shuffle",
            default=shuffle,
            show_default=True,
            help="Mix the samples, so that a stream's batches mix the classes.",
        ),
        click.option("--seed", default=0, show_default=True, help="Chooses the shuffled order."),
        click.option(
            "--workers",
            type=click.IntRange(0),
            default=_default_workers,
            show_default=f"the usable cores, up to {_MAX_DEFAULT_WORKERS}",
            help="Worker processes. Any number gives the same bytes.",
        ),
        click.option(
            "--ray",
            metavar="[ADDRESS]",
            is_flag=False,
            flag_value="",
            help="Pack on Ray, one task a shard. Without ADDRESS, Ray finds or starts a cluster.",
        ),
        click.option(
            "--on-error",
            type=click.Choice(["raise", "skip"]),
            default="raise",
            show_default=True,
            help=f"Stop at a bad sample, or leave it out and list it in OUT/{SKIPPED_NAME}.",
        ),
        click.option("--overwrite", is_flag=True, help="Replace the dataset in OUT."),
        click.option("--append", is_flag=True, help="Add shards to the dataset in OUT."),
        click.option(
            "--progress/--no-progress",
            default=lambda: sys.stderr.isatty(),
            help="Show a bar on stderr. [default: if it is a terminal]",
        ),
        storage_option,
    ]

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def command(**values: Any) -> None:
            shared = values.keys() & {field.name for field in dataclasses.fields(PackOptions)}
            options = PackOptions(**{name: values.pop(name) for name in shared})
            function(options=options, **values)

        decorated: Command = command
        for parameter in reversed(parameters):
            decorated = parameter(decorated)
        return decorated

    return decorate
