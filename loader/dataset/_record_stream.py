"""Packed records, in an order that reads the shards from start to end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from loader._common import (
    Draws,
    WholeStreamDraws,
    WorkerInfo,
    flag,
    get_worker_info,
    optional_seed,
    scope,
    whole_number,
)
from loader._order import (
    EpochCounter,
    Lookup,
    Order,
    Run,
    Share,
    World,
    given_world,
    job_world,
    permute_windows,
)
from loader._pixels import rendered
from loader._sources import StreamDataset, stream_order
from loader._trainers import Dealer, accelerates_dealer
from loader.dataset._records import Records
from recordio import RecordError
from recordio._common import Indices, derive_key
from recordio._reading import Store
from recordio._storage import Location, Options, cache_at
from recordio._writing import parse_size


class RecordStream(EpochCounter, StreamDataset):
    """Streams the packed dataset, or the plain OneFlow folder, at `path`.

    With `shuffle`, each epoch takes the shards in a new order and mixes their records within
    windows of `window` records, by default about two shards' worth. Every record comes exactly
    once an epoch. Each rank reads one run of it, and all ranks' runs are equally long: a short one
    repeats its last record.

    From a URL, shards are downloaded ahead into `cache_dir`, by default ~/.cache/recordio, which a
    machine's ranks share. It exceeds `cache_size` by no more than the shards in use. The other
    arguments are RecordDataset's.
    """

    # Those of the process which pickled this copy.
    _senders_job = World(1, 0)
    _senders_dealer: Dealer | None = None
    _reading: Draws | None = None  # Stands for the pass of the loader that last read this stream.

    def __init__(
        self,
        path: Location,
        fields: Sequence[str] | None = None,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        window: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        color: str | Mapping[str, str] = "RGB",
        decode: bool = True,
        reduced_decode: bool = False,
        transform: Any = None,
        target_transform: Any = None,
        verify: bool = True,
        storage_options: Options = None,
        cache_dir: Location | None = None,
        cache_size: int | str = "20GB",
    ) -> None:
        cache = cache_at(cache_dir, parse_size(cache_size))
        self._store = Store(path, verify, storage_options, cache)
        self._records = Records(
            self._store, fields, color, decode, reduced_decode, transform, target_transform
        )
        self.fields = self._records.fields
        self.order = self._records.order
        self.classes = self._records.classes
        self.shuffle = flag("shuffle", shuffle)
        self.seed = optional_seed(seed)
        self._window = None if window is None else whole_number("window", window, 1)
        self._given_world = given_world(world_size, rank)
        self._firsts: dict[int, int] = {}  # For each of a loader's epochs, the first of ours in it.

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_senders_job": job_world(), "_senders_dealer": accelerates_dealer()}

    def _job(self) -> World:
        job = job_world()
        # A spawned worker has not joined its rank's process group.
        return self._senders_job if job.size == 1 and get_worker_info() else job

    def _world(self) -> World:
        return self._given_world or self._job()

    @property
    def fingerprint(self) -> str:
        return self._records.fingerprint

    def _order(self, shuffle: bool) -> Order:
        return stream_order(self._store, self._window, shuffle)

    def __iter__(self) -> Iterator[Any]:
        """This rank's samples. In a worker of torch's DataLoader, that worker's part of them."""
        order, world, worker = self._order(self.shuffle), self._world(), get_worker_info()
        dealer = accelerates_dealer() or (worker and self._senders_dealer)
        portion, ranks_must_agree = None, world.size > 1
        if dealer:
            self._check_dealing(dealer, order.size, worker.num_workers if worker else 1)
        if dealer and self._job().size > 1:
            world, portion, ranks_must_agree = (
                World(1, 0),
                dealer.portion,
                dealer.reads_on_every_rank,
            )
        if isinstance(scope.draws, WholeStreamDraws):
            self._refuse_own_split("The loader")
            world = World(1, 0)
        share = Share(order.size, (), world, contiguous=True)
        part = _workers_part(share.length, worker, portion)
        seed, epoch = self.seed or 0, self._take_epoch()
        # torch's workers get a fresh copy each epoch, whose count would stay at 0.
        is_uncounted = worker is not None and self._request is None
        if worker and is_uncounted and not ranks_must_agree:
            seed = derive_key(seed, (worker._first_seed or worker.seed) - worker.id)
        lookup = order.lookup(seed, epoch)
        if worker and is_uncounted and world.size > 1 and self.shuffle and not worker._first_seed:
            lookup = _remixed(lookup, order, share, part, worker.seed)
        batches = order.batches(Run(lookup, share, part, self._store.records_per_read))
        return (sample for indices, _, _ in batches for sample in self._samples(indices))

    def _take_epoch(self) -> int:
        """Within a user's stream that does not pass `set_epoch` on, keep up with the loader."""
        reading = scope.draws
        if reading and reading.epoch is not None and reading is not self._reading:
            self._reading = reading
            if self._request is None:
                self.epoch = self._firsts.setdefault(reading.epoch, max(self.epoch, reading.epoch))
        return super()._take_epoch()

    def _refuse_own_split(self, splitter: str) -> None:
        if self._given_world and self._given_world.size > 1:
            raise ValueError(
                f"{splitter} splits this stream among the ranks, and so do its own world_size and "
                "rank, which would lose samples. Leave those two out."
            )

    def _check_dealing(self, dealer: Dealer, size: int, workers: int) -> None:
        if self._job().size > 1:
            self._refuse_own_split("Accelerate")
        # On one rank, each worker may end with a short batch.
        batches = -(-size // dealer.portion) + (workers - 1) * (self._job().size == 1)
        if dealer.portions_skipped > batches + -batches % self._job().size:
            raise ValueError(
                "more batches are to be skipped than an epoch of this stream has, as when the "
                "Trainer resumes a stream after its first epoch; it would repeat samples. "
                "Give the RecordStream itself to a Trainer that has loader.TrainerMixin."
            )

    def _samples(self, indices: Indices) -> Iterator[Any]:
        try:
            stored = self._records._stored(indices)
        except RecordError:  # Those before the damaged one are still delivered.
            stored = map(self._records._sample, indices.tolist())
        transform = self._records._own_transform()
        return map(rendered, map(transform, stored) if transform else stored)


def _workers_part(length: int, worker: WorkerInfo | None, portion: int | None) -> range:
    """With `portion`, each part is whole portions, but for the one that is taken last."""
    if worker is None:
        return range(length)
    count, number = worker.num_workers, worker.id
    if portion is None:
        return range(number * length // count, (number + 1) * length // count)
    portions = -(-length // portion)
    sizes = [len(range(n, portions, count)) * portion for n in range(count)]
    sizes[(portions - 1) % count] -= portions * portion - length
    return range(sum(sizes[:number]), sum(sizes[: number + 1]))


def _remixed(lookup: Lookup, order: Order, share: Share, part: range, key: int) -> Lookup:
    """A new order for a worker's own records, for which ranks need not agree on the epoch."""
    positions, _ = share.positions(part.start, part.start + 1)
    last, _ = share.positions(max(part.stop - 1, 0), part.stop or 1)
    span = range(int(positions[0]), int(last[0]) + 1)
    return lambda positions: lookup(permute_windows(positions, order.window, span, key))
