"""Which part of a RecordStream one reader takes, where our DataLoader does not drive it."""

from __future__ import annotations

from typing import NamedTuple

from loader._order import Lookup, Order, Share, permute_windows
from loader._trainers import Dealer
from loader.dataset._ranked_stream import StreamsReader
from recordio._common import derive_key


class StreamPart(NamedTuple):
    order: Order
    reader: StreamsReader

    def take(
        self, seed: int, epoch: int, is_told_epoch: bool, shuffle: bool
    ) -> tuple[Lookup, Share]:
        if self.reader.dealer:
            self._check_skipping(self.reader.dealer)
        world, worker = self.reader.world(), self.reader.worker
        share = self.order.share(world)
        share.places = self._places(share.length)
        if worker is None or is_told_epoch:
            return self.order.lookup(seed, epoch), share
        # torch's workers get a fresh copy each epoch, whose count stays at 0. Their seed is new,
        # but differs by rank, so it may choose the order only where no other rank reads it.
        if world.size == 1 and not (self.reader.dealer and self.reader.dealer.reads_on_every_rank):
            seed = derive_key(seed, (worker._first_seed or worker.seed) - worker.id)
        lookup = self.order.lookup(seed, epoch)
        if world.size == 1 or not shuffle or not share.places or worker._first_seed:
            return lookup, share
        # A new order for a worker's own records, for which ranks need not agree on the epoch.
        ends = share.places[0], share.places[-1]
        first, last = (int(share.positions(place, 1)[0][0]) for place in ends)
        span, key = range(first, last + 1), worker.seed
        return lambda at: lookup(permute_windows(at, self.order.window, span, key)), share

    def _places(self, length: int) -> range:
        if self.reader.worker is None:
            return range(length)
        count, number = self.reader.worker.num_workers, self.reader.worker.id
        if not (self.reader.dealer and self.reader.is_dealt):
            return range(number * length // count, (number + 1) * length // count)
        # Accelerate loses or repeats samples at a short batch, unless that is the very last.
        portion = self.reader.dealer.portion
        portions = -(-length // portion)
        sizes = [len(range(n, portions, count)) * portion for n in range(count)]
        sizes[(portions - 1) % count] -= portions * portion - length
        return range(sum(sizes[:number]), sum(sizes[: number + 1]))

    def _check_skipping(self, dealer: Dealer) -> None:
        batches = -(-self.order.size // dealer.portion)
        if (worker := self.reader.worker) and not self.reader.is_dealt:
            batches += worker.num_workers - 1  # Each may end with a short batch.
        if dealer.portions_skipped > batches + -batches % self.reader.job.size:
            raise ValueError(
                "more batches are to be skipped than an epoch of this stream has, as when the "
                "Trainer resumes a stream after its first epoch; it would repeat samples. "
                "Give the RecordStream itself to a Trainer that has loader.TrainerMixin."
            )
