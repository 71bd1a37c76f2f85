"""Who reads one of our streams, where our DataLoader does not drive it."""

from __future__ import annotations

from typing import NamedTuple

from loader._common import WholeStreamDraws, WorkerInfo, get_worker_info, scope
from loader._order import World, job_world
from loader._sources import StreamDataset
from loader._trainers import Dealer, accelerates_dealer


class StreamsReader(NamedTuple):
    """A rank of `job`, or one of its workers. `dealer` is Accelerate, if that is at work."""

    given_world: World | None
    job: World
    worker: WorkerInfo | None
    dealer: Dealer | None

    @property
    def is_dealt(self) -> bool:
        return self.dealer is not None and self.job.size > 1

    def world(self) -> World:
        """A stream that something else splits among the ranks gives it every record."""
        if not (self.is_dealt or isinstance(scope.draws, WholeStreamDraws)):
            return self.given_world or self.job
        if self.given_world and self.given_world.size > 1:
            raise ValueError(
                f"{'Accelerate' if self.is_dealt else 'The loader'} splits this stream among the "
                "ranks, and so do its own world_size and rank, which would lose samples. Leave "
                "those two out."
            )
        return World(1, 0)


class RankedStream(StreamDataset):
    """A stream that splits itself among the ranks."""

    _given_world: World | None
    # Those of the process which pickled this copy.
    _senders_job = World(1, 0)
    _senders_dealer: Dealer | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_senders_job": job_world(), "_senders_dealer": accelerates_dealer()}

    def _job(self) -> World:
        job = job_world()
        # A spawned worker has not joined its rank's process group.
        return self._senders_job if job.size == 1 and get_worker_info() else job

    def _world(self) -> World:
        return self._given_world or self._job()

    def _reader(self) -> StreamsReader:
        worker = get_worker_info()
        dealer = accelerates_dealer() or (self._senders_dealer if worker else None)
        return StreamsReader(self._given_world, self._job(), worker, dealer)
