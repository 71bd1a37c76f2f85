"""Our DataLoader in the Trainer of Hugging Face Transformers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from loader._common import Batch
from loader._compat import is_our_stream
from loader._sources import has_traversal, is_stream
from loader.dataloader import DataLoader
from loader.dataset import PackedSequences
from loader.sampler import SequentialSampler

if TYPE_CHECKING:
    _Trainer = Any
else:
    _Trainer = object


def _is_users_stream(dataset: object) -> bool:
    """The Trainer reads such a one on rank 0 alone, since ranks may not see it in one order."""
    return dataset is not None and is_stream(dataset) and not is_our_stream(dataset)


def _has_rows(dataset: object) -> bool:
    members = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    inner = (member for member in members if member is not None and member is not dataset)
    return isinstance(dataset, PackedSequences) or any(map(_has_rows, inner))


class TrainerMixin(_Trainer):  # type: ignore[misc]
    """Makes a Trainer load with our DataLoader: `class MyTrainer(TrainerMixin, Trainer)`.

    Its arguments and `data_collator` decide the batches, as before. A resumed run goes on with
    the very next sample, at any batch size and world size. Evaluation sees each sample once, in
    the dataset's order.
    """

    def __init__(self, *args: object, **keywords: object) -> None:
        # The Trainer refuses a stream without max_steps, but its loader will have a length.
        dataset = keywords.get("train_dataset")
        is_sized_stream = has_traversal(dataset) and is_stream(dataset)
        stream = keywords.pop("train_dataset") if is_sized_stream else None
        super().__init__(*args, **keywords)
        if stream is not None:
            self.train_dataset = stream
        self._place = import_module("loader._trainer_place").Place()
        self.add_callback(self._place)

    def train(
        self, resume_from_checkpoint: Any = None, *args: object, **keywords: object
    ) -> object:
        self._place.read(None if self.args.ignore_data_skip else resume_from_checkpoint, self.args)
        return super().train(resume_from_checkpoint, *args, **keywords)

    def set_initial_training_values(self, args: Any, dataloader: object) -> object:
        return self._place.begin(
            super().set_initial_training_values(args, dataloader), dataloader, args
        )

    def get_resumed_dataloader(self, dataloader: object, *args: object) -> object:
        if self._place.is_resumed:
            return dataloader
        return super().get_resumed_dataloader(dataloader, *args)

    def save_model(self, *args: object, **keywords: object) -> None:
        # A checkpoint begins with this call, and ends by saving the Trainer's state.
        self._place.write(self.state)
        super().save_model(*args, **keywords)

    def get_train_dataloader(self) -> object:
        if _is_users_stream(self.train_dataset):
            return super().get_train_dataloader()
        order = getattr(self.args, "train_sampling_strategy", "random")
        if order not in ("random", "sequential") or getattr(self.args, "group_by_length", False):
            raise ValueError(
                "TrainerMixin samples at random or in order. To group by length, return a "
                "DataLoader with a BucketSampler from get_train_dataloader."
            )
        dataset, options = self._parts_of(super().get_train_dataloader())
        return DataLoader(dataset, shuffle=order == "random" and not is_stream(dataset), **options)

    def evaluation_loop(self, dataloader: object, *args: object, **keywords: object) -> object:
        # These two options need a loader that Accelerate has prepared, which is exact too.
        needs_stock = self.args.batch_eval_metrics or self.args.eval_use_gather_object
        if needs_stock or not hasattr(dataloader, "base_dataloader"):
            return super().evaluation_loop(dataloader, *args, **keywords)
        dataset, options = self._parts_of(dataloader)
        if _is_users_stream(dataset):
            return super().evaluation_loop(dataloader, *args, **keywords)
        # A stream would give each rank one run of the records, and the results in another order.
        dataset = dataset._traversal(False).source if has_traversal(dataset) else dataset
        with DataLoader(dataset, SequentialSampler, validity_mask=True, **options) as loader:
            batches = _Evaluation(loader, self.accelerator)
            self.gather_function: Any = functools.partial(batches.gather, self.gather_function)
            try:
                return super().evaluation_loop(batches, *args, **keywords)
            finally:
                self.gather_function = self.accelerator.gather_for_metrics

    def _parts_of(self, stock: Any) -> tuple[Any, dict[str, Any]]:
        """The dataset of the Trainer's own loader, and the options for one of ours like it."""
        args, dataset = self.args, stock.dataset
        batch_size = stock.batch_size or stock.batch_sampler.batch_size
        ranks = self.get_total_train_batch_size(args) // args.gradient_accumulation_steps
        if self.accelerator.split_batches or ranks // args.train_batch_size < args.world_size:
            raise ValueError(
                "TrainerMixin gives each rank batches of its own, so it goes with neither "
                "split_batches nor tensor, context or sequence parallelism"
            )
        if isinstance(dataset, import_module("accelerate.data_loader").IterableDatasetShard):
            dataset = dataset.dataset
        if hasattr(self.data_collator, "tokenizer") and _has_rows(dataset):
            raise ValueError(
                f"{type(self.data_collator).__name__} adds an attention mask, with which the "
                "documents of a packed row would see each other. Give the Trainer "
                "data_collator=loader.Collator()."
            )
        return dataset, {
            "batch_size": batch_size,
            "collate_fn": stock.collate_fn,
            "drop_last": args.dataloader_drop_last,
            "num_workers": stock.num_workers,
            "prefetch_factor": stock.prefetch_factor,
            "multiprocessing_context": stock.multiprocessing_context,
            "seed": args.seed if args.data_seed is None else args.data_seed,
            "world_size": args.world_size,
            "rank": args.process_index,
            "device": args.device,
        }


class _Evaluation:
    """A loader's batches, and the gathering of their results without the ranks' repeats."""

    def __init__(self, loader: DataLoader, accelerator: Any) -> None:
        self._loader = loader
        self._accelerator = accelerator
        self.dataset = loader.dataset

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        for batch, valid in self._loader:
            self._valid = self._accelerator.gather(valid).reshape(-1, len(valid))  # A row a rank.
            yield batch

    def gather(self, gather: Callable[[Batch], Batch], results: Batch) -> Batch:
        def in_order(gathered: Batch) -> Batch:
            ranks, size = self._valid.shape
            by_rank = gathered.unflatten(0, (ranks, -1))
            if by_rank.shape[1] < size:  # It has no row for each sample.
                return gathered
            return by_rank[:, :size].transpose(0, 1)[self._valid.T]

        return import_module("accelerate.utils").recursively_apply(in_order, gather(results))
