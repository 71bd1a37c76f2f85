"""Where a loader is in its epochs, and so where its next pass starts."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

from loader._order.epochs import EpochCounter, layers, set_epoch_within
from loader._order.share import Taken


class Cursor(NamedTuple):
    """A point between two batches."""

    epoch: int = 0
    taken: Taken = ()
    # The rank, and a checksum of a user's sampler's indices, or stream's first samples, there.
    trace: tuple[int, int] | None = None


@dataclass
class Progress:
    """How far a pass has come. Only delivered batches count."""

    cursor: Cursor
    at_end: bool = False  # The cursor is after its epoch's last batch.
    is_claimed: bool = False  # A pass has started from here, so another starts a new epoch.
    is_read_ahead: bool = False  # The last delivered batch waits in a trainer, unused.
    before: Cursor | None = None  # The cursor before the last delivered batch.

    def used(self) -> tuple[Cursor, bool]:
        """The cursor after the batches that were trained on, and whether it ends its epoch."""
        if self.is_read_ahead and self.before is not None:
            return self.before, False
        return self.cursor, self.at_end


class Bookmark:
    """`set_epoch` during a pass chooses the next one, while this one goes on being counted."""

    def __init__(self) -> None:
        self.upcoming = Progress(Cursor())  # Decides where the next pass starts.
        self.latest = self.upcoming  # What a saved state holds.
        self.watch = EpochWatch(None)  # On the sampler or stream, which has a set_epoch too.
        self.resumed_by: object = None  # The key of the trainer's run that loaded a state.
        self.runs_on = False  # Each pass goes on where the last stopped, whatever epoch is set.
        self._loaded: Cursor | None = None

    def load(self, cursor: Cursor, at_end: bool, by: object) -> None:
        self.watch.requested()
        self.upcoming = self.latest = Progress(cursor, at_end)
        self._loaded, self.resumed_by = cursor, by

    def catch_up(self) -> None:
        if (epoch := self.watch.requested()) is not None:
            self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        self.watch.requested()  # This call outdates any made on the sampler.
        if self.runs_on:
            return
        cursor = self.upcoming.cursor
        keeps_place = cursor.epoch == epoch and (self.is_loaded or not self.upcoming.is_claimed)
        self.upcoming = self.latest = Progress(cursor if keeps_place else Cursor(epoch))

    @property
    def is_loaded(self) -> bool:
        """Whether no batch has come since a state was loaded."""
        return self.upcoming.cursor is self._loaded

    @property
    def is_resuming(self) -> bool:
        """Whether the next pass goes on with an epoch that a loaded state had begun."""
        return self.is_loaded and bool(self.upcoming.cursor.taken) and not self.upcoming.at_end

    @property
    def was_left_early(self) -> bool:
        is_unfinished = self.upcoming.is_claimed and not self.upcoming.at_end
        return is_unfinished and not (self.is_resuming or self.runs_on)

    def start(self) -> Cursor:
        """Where a pass would start now."""
        cursor, at_end = self.upcoming.used()
        return Cursor(cursor.epoch + 1) if at_end or self.was_left_early else cursor

    def claim(self, cursor: Cursor, is_read_ahead: bool = False) -> Progress:
        self.upcoming = self.latest = Progress(cursor, False, True, is_read_ahead)
        return self.upcoming

    def finish(self, progress: Progress) -> None:
        if progress is self.upcoming:
            self.upcoming = Progress(Cursor(progress.cursor.epoch + 1))
        self.latest = self.upcoming


class EpochWatch:
    """Notices when the user calls `set_epoch` on a loader's sampler or stream."""

    def __init__(self, source: object) -> None:
        self._source = source
        holders = [layer for layer in layers(source) if hasattr(layer, "set_epoch")]
        self._holder = holders[-1] if holders else None  # Wrappers pass the epoch on to this one.
        self._seen: object = None if isinstance(self._holder, EpochCounter) else 0

    def requested(self) -> int | None:
        """The epoch asked for since the last call, if one was."""
        if isinstance(self._holder, EpochCounter):
            request = self._holder._request
            is_new, self._seen = request is not self._seen, request
            return request[0] if request and is_new else None
        epoch = getattr(self._holder, "epoch", getattr(self._holder, "_epoch", None))
        is_new, self._seen = epoch != self._seen, epoch
        return int(epoch) if is_new and isinstance(epoch, Integral) and int(epoch) >= 0 else None

    def tell(self, epoch: int) -> None:
        """Set the epoch of a source that the loader is about to iterate."""
        request = getattr(self._holder, "_request", None)
        set_epoch_within(self._source, epoch)
        if isinstance(self._holder, EpochCounter):
            self._holder._request = request  # Other loaders must not take this for the user's.
        self.settle()

    def settle(self) -> None:
        """Forget changes that the source made by itself."""
        if not isinstance(self._holder, EpochCounter):
            self.requested()
