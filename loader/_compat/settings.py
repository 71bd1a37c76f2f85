"""A DataLoader's arguments, checked, with one spelling for each."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from loader._common import SeededGenerator, Stage, flag, one_of, optional_seed, whole_number
from loader._order import World, given_world
from loader._pipeline import as_callable
from loader.collator import Collator
from loader.sampler import StreamSampler


class OtherLoadersKeywords(TypedDict, total=False):
    generator: SeededGenerator | None
    multiprocessing_context: Any
    worker_init_fn: Callable[[int], None] | None
    persistent_workers: bool
    prefetch_factor: int | None
    parallel_stream: bool
    preload: bool


@dataclass(frozen=True)
class Settings:
    dataset: Any
    sampler: Any
    batch_size: int | None
    shuffle: bool | None
    drop_last: bool
    seed: int | None
    world: World | None
    parallel_stream: bool

    transform: Stage | None
    collator: Any
    batch_transform: Callable[[Any], Any] | None
    skips: bool
    max_skipped: int

    num_workers: int
    worker_type: str
    prefetch: int
    timeout: float | None
    context: Any
    worker_setup: Callable[[int], None] | None
    keeps_workers: bool

    validity_mask: bool
    is_torch: bool
    pin_memory: bool
    device: Any

    def worker_type_for(self, is_all_ours: bool, is_parallel_stream: bool) -> str:
        if is_parallel_stream:
            one_of("with parallel_stream, worker_type", self.worker_type, "auto", "process")
            return "process"
        if self.worker_type != "auto":
            return self.worker_type
        return "thread" if is_all_ours and not (self.context or self.worker_setup) else "process"


def settings_of(given: dict[str, Any], others: OtherLoadersKeywords) -> Settings:
    """`given` has the DataLoader's own parameters by name."""
    for name in others.keys() - OtherLoadersKeywords.__optional_keys__:
        raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}")
    transform, batch_size, shuffle = given["transform"], given["batch_size"], given["shuffle"]
    sampler, timeout = given["sampler"], given["timeout"]
    if isinstance(sampler, numbers.Integral) and batch_size is None:
        # PyTorch's order of arguments: DataLoader(dataset, batch_size, shuffle).
        batch_size, sampler = int(sampler), None
        if isinstance(transform, bool):
            shuffle, transform = transform, None
    if given["batch_sampler"] is not None:
        # A batch size of 1 is PyTorch's default, which callers pass along.
        if sampler is not None or batch_size not in (None, 1) or given["drop_last"]:
            raise ValueError("batch_sampler goes without sampler, batch_size and drop_last")
        sampler, batch_size = given["batch_sampler"], None
    if isinstance(sampler, type):  # MegEngine takes a sampler's class.
        sampler = sampler(*() if issubclass(sampler, StreamSampler) else [given["dataset"]])
    if given["collator"] is not None and given["collate_fn"] is not None:
        raise ValueError("give collator or collate_fn, not both")
    if timeout < 0:
        raise ValueError(f"timeout must not be negative, not {timeout!r}")
    collator = given["collator"] or given["collate_fn"] or Collator()
    for stage in (transform, collator, given["batch_transform"]):
        if stage is not None:
            as_callable(stage)
    setup, workers = others.get("worker_init_fn"), whole_number("num_workers", given["num_workers"])
    is_torch = one_of("output", given["output"], "numpy", "torch") == "torch"
    return Settings(
        dataset=given["dataset"],
        sampler=sampler,
        batch_size=None if batch_size is None else whole_number("batch_size", batch_size, 1),
        shuffle=shuffle,
        drop_last=flag("drop_last", given["drop_last"]),
        seed=optional_seed(given["seed"], others.get("generator")),
        world=given_world(given["world_size"], given["rank"]),
        parallel_stream=bool(workers and others.get("parallel_stream")),
        transform=transform,
        collator=collator,
        batch_transform=given["batch_transform"],
        skips=one_of("on_error", given["on_error"], "raise", "skip") == "skip",
        max_skipped=whole_number("max_skipped", given["max_skipped"]),
        num_workers=workers,
        worker_type=one_of("worker_type", given["worker_type"], "auto", "thread", "process"),
        prefetch=whole_number("prefetch", others.get("prefetch_factor") or given["prefetch"], 1),
        timeout=timeout or None,
        context=others.get("multiprocessing_context"),
        worker_setup=setup,
        # A setup is written to run on a fresh copy of the dataset, each epoch.
        keeps_workers=others.get("persistent_workers", setup is None),
        validity_mask=flag("validity_mask", given["validity_mask"]),
        is_torch=is_torch or given["pin_memory"] or given["device"] is not None,
        pin_memory=given["pin_memory"],
        device=given["device"],
    )
