"""A DataLoader's arguments, checked, with one spelling for each."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from multiprocessing.context import BaseContext
from typing import Any, TypedDict

from loader._common import SeededGenerator, flag, one_of, optional_seed, whole_number
from loader._order import given_world
from loader._pipeline import as_callable
from loader.collator import Collator
from loader.sampler import StreamSampler


class OtherLoadersKeywords(TypedDict, total=False):
    generator: SeededGenerator | None
    multiprocessing_context: BaseContext | str | None
    worker_init_fn: Callable[[int], None] | None
    persistent_workers: bool
    prefetch_factor: int | None
    parallel_stream: bool
    preload: bool


class Settings:
    def __init__(self, given: dict[str, Any], others: OtherLoadersKeywords) -> None:
        """`given` has the DataLoader's own parameters by name."""
        for name in others.keys() - OtherLoadersKeywords.__optional_keys__:
            raise TypeError(f"DataLoader got an unexpected keyword argument {name!r}")
        if isinstance(given["sampler"], numbers.Integral) and given["batch_size"] is None:
            # PyTorch's order of arguments: DataLoader(dataset, batch_size, shuffle).
            given = given | {"batch_size": int(given["sampler"]), "sampler": None}
            if isinstance(given["transform"], bool):
                given |= {"shuffle": given["transform"], "transform": None}
        self._take_sampling(given, others)
        self._take_stages(given)
        self._take_workers(given, others)
        self.validity_mask = flag("validity_mask", given["validity_mask"])
        self.pin_memory, self.device = given["pin_memory"], given["device"]
        output = one_of("output", given["output"], "numpy", "torch")
        self.is_torch = output == "torch" or self.pin_memory or self.device is not None

    def _take_sampling(self, given: dict[str, Any], others: OtherLoadersKeywords) -> None:
        self.dataset, sampler, size = given["dataset"], given["sampler"], given["batch_size"]
        if given["batch_sampler"] is not None:
            # A batch size of 1 is PyTorch's default, which callers pass along.
            if sampler is not None or size not in (None, 1) or given["drop_last"]:
                raise ValueError("batch_sampler goes without sampler, batch_size and drop_last")
            sampler, size = given["batch_sampler"], None
        if isinstance(sampler, type):  # MegEngine takes a sampler's class.
            sampler = sampler(*() if issubclass(sampler, StreamSampler) else [self.dataset])
        self.sampler, self.shuffle = sampler, bool(given["shuffle"])
        self.batch_size = None if size is None else whole_number("batch_size", size, 1)
        self.drop_last = flag("drop_last", given["drop_last"])
        self.seed = optional_seed(given["seed"], others.get("generator"))
        self.world = given_world(given["world_size"], given["rank"])

    def _take_stages(self, given: dict[str, Any]) -> None:
        if given["collator"] is not None and given["collate_fn"] is not None:
            raise ValueError("give collator or collate_fn, not both")
        self.transform, self.batch_transform = given["transform"], given["batch_transform"]
        self.collator = given["collator"] or given["collate_fn"] or Collator()
        for stage in (self.transform, self.collator, self.batch_transform):
            if stage is not None:
                as_callable(stage)
        self.skips = one_of("on_error", given["on_error"], "raise", "skip") == "skip"
        self.max_skipped = whole_number("max_skipped", given["max_skipped"])

    def _take_workers(self, given: dict[str, Any], others: OtherLoadersKeywords) -> None:
        if given["timeout"] < 0:
            raise ValueError(f"timeout must not be negative, not {given['timeout']!r}")
        self.timeout: float | None = given["timeout"] or None
        self.num_workers = whole_number("num_workers", given["num_workers"])
        self._worker_type = one_of("worker_type", given["worker_type"], "auto", "thread", "process")
        prefetch = others.get("prefetch_factor") or given["prefetch"]
        self.prefetch = whole_number("prefetch", prefetch, 1)
        self.parallel_stream = bool(self.num_workers and others.get("parallel_stream"))
        self.context = others.get("multiprocessing_context")
        self.worker_setup = others.get("worker_init_fn")
        # A setup is written to run on a fresh copy of the dataset, each epoch.
        self.keeps_workers = others.get("persistent_workers", self.worker_setup is None)

    def worker_type_for(self, is_all_ours: bool, is_parallel_stream: bool) -> str:
        if is_parallel_stream:
            one_of("with parallel_stream, worker_type", self._worker_type, "auto", "process")
            return "process"
        if self._worker_type != "auto":
            return self._worker_type
        return "thread" if is_all_ours and not (self.context or self.worker_setup) else "process"
