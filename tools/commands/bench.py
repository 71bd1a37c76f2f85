"""`recordio bench`: how fast a dataset loads on this machine, and which stage is slowest."""

from __future__ import annotations

import json
from time import perf_counter

import click

from loader import Collator, DataLoader, RecordDataset, RecordStream, transform
from recordio import RecordError
from recordio._common import counted, native
from recordio._reading import open_store
from recordio._storage import Options

from ..contents import as_image
from .options import storage_option, usable_cores
from .terminal import say

_ADVICE = {
    "read": "Try --stream, more workers, or a faster disk.",
    "decode": "Try more workers or --reduced-decode, or pack with --max-side or --raw.",
    "transform": "Try more workers, or a smaller --size.",
    "collate": "Try more workers, or fewer fields.",
}


@click.command()
@click.argument("dataset")
@click.option("--field", "fields", metavar="NAME", multiple=True, help="[default: all] Repeatable.")
@click.option("--workers", type=click.IntRange(0), help="[default: one a core]")
@click.option("--worker-type", type=click.Choice(["auto", "thread", "process"]), default="auto")
@click.option("--batch-size", type=click.IntRange(1), default=64, show_default=True)
@click.option("--size", type=click.IntRange(1, 4096), default=224, help="Crop side. [default: 224]")
@click.option("--antialias", is_flag=True, help="Resize as Pillow does.")
@click.option("--reduced-decode", is_flag=True, help="Decode large JPEGs at a reduced scale.")
@click.option("--stream", is_flag=True, help="Read as a shuffled stream, not by random access.")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=10, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@storage_option
def bench(
    dataset: str,
    fields: tuple[str, ...],
    workers: int | None,
    worker_type: str,
    batch_size: int,
    size: int,
    antialias: bool,
    reduced_decode: bool,
    stream: bool,
    seconds: float,
    as_json: bool,
    storage_options: Options,
) -> None:
    """Load DATASET as training would, and show the rate and the slowest stage.

    Images are cropped at random, flipped and normalised. Other fields are collated as they are.
    """
    store = open_store(dataset, True, storage_options)
    names = store.decoder(fields or None).names
    first = next(iter(store), None)
    if first is None:
        raise RecordError(f"{store.folder.locate()} has no records to load.")
    image = next((name for name in names if as_image(first.get(name))), None)
    names = tuple(sorted(names, key=lambda name: name != image))  # Transforms take the first.
    kind = RecordStream if stream or store.plain_parts else RecordDataset
    source = kind(dataset, names, reduced_decode=reduced_decode, storage_options=storage_options)

    def run(collator: Collator) -> None:
        with DataLoader(
            source,
            transform=_training_transform(size, antialias) if image else None,
            collator=collator,
            num_workers=usable_cores() if workers is None else workers,
            batch_size=batch_size,
            shuffle=True,
            worker_type=worker_type,
        ) as batches:
            title = f"{store.folder.locate()} as a shuffled {kind.__name__}"
            _report(batches, _load_for(seconds, batches), None if as_json else title)

    try:
        run(Collator())
    except (ValueError, TypeError):  # Some field varies in shape.
        run(Collator(dict.fromkeys(range(bool(image), len(names)), "list")))


def _training_transform(size: int, antialias: bool) -> transform.Compose:
    crop = transform.RandomResizedCrop(size, antialias=antialias)
    finish = transform.Normalize(mean=116, std=58), transform.ToMode("CHW")
    return transform.Compose([crop, transform.RandomHorizontalFlip(), *finish])


def _load_for(seconds: float, batches: DataLoader) -> float:
    """Start-up is left in, as leaving it out would count batches made before the clock began."""
    start, elapsed = perf_counter(), 0.0
    while elapsed < seconds:
        for _ in batches:
            if (elapsed := perf_counter() - start) >= seconds:
                break
    return elapsed


def _report(batches: DataLoader, seconds: float, title: str | None) -> None:
    """As JSON where there is no title."""
    stats = batches.stats()
    samples = stats["samples"]
    stages = {name: total / samples for name, total in stats["stage_seconds"].items()}
    slowest = max(stages, key=stages.__getitem__)
    if title is None:
        result = {
            "samples": samples,
            "seconds": seconds,
            "samples_per_second": samples / seconds,
            "workers": batches.num_workers,
            "worker_type": batches.worker_type,
            "stage_seconds_per_sample": stages,
            "slowest_stage": slowest,
        }
        click.echo(json.dumps(result, indent=2))
        return
    workers = counted(batches.num_workers, f"{batches.worker_type} worker")
    rate = f"{samples / seconds:,.0f} samples a second"
    say(title, f"{rate} ({samples:,} in {seconds:.1f} s, {workers})")
    for name, each in stages.items():
        say(f"  {name:<10}{each * 1e6:>10,.1f} us a sample {each / sum(stages.values()):>5.0%}")
    say(f"The slowest stage is {slowest}. {_ADVICE[slowest]}", native.status)
