"""Where a loader is in its epochs, and so where its next pass starts."""

from __future__ import annotations

from dataclasses import dataclass, field

from loader._order.epochs import EpochWatch
from loader._order.schedule import Cursor


@dataclass
class Progress:
    """How far a pass has come. Only delivered batches count."""

    cursor: Cursor = field(default_factory=Cursor)
    at_end: bool = False  # The cursor is after its epoch's last batch.
    is_claimed: bool = False  # A pass has started from here, so another starts a new epoch.
    before: Cursor | None = None  # The cursor before the last delivered batch.


class Bookmark:
    """`set_epoch` during a pass chooses the next one, while this one goes on being counted."""

    def __init__(self) -> None:
        self.upcoming = Progress()  # Decides where the next pass starts.
        self.latest = self.upcoming  # What a saved state holds.
        self.watch = EpochWatch(None)  # On the sampler or stream, which has a set_epoch too.
        self._loaded: Cursor | None = None
        self._is_read_ahead = False  # The last delivered batch waits in a trainer, unused.

    def load(self, cursor: Cursor, at_end: bool) -> None:
        self.watch.requested()
        self.upcoming = self.latest = Progress(cursor, at_end)
        self._loaded = cursor

    def catch_up(self) -> None:
        if (epoch := self.watch.requested()) is not None:
            self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        self.watch.requested()  # This call outdates any made on the sampler.
        cursor = self.upcoming.cursor
        keeps_place = cursor.epoch == epoch and (self.is_loaded or not self.upcoming.is_claimed)
        self.upcoming = self.latest = Progress(cursor if keeps_place else Cursor(epoch))

    def go_on(self) -> None:
        """Make the next pass go on where the last one stopped."""
        self.watch.requested()
        self.upcoming.is_claimed = False

    @property
    def is_being_read_ahead(self) -> bool:
        return self._is_read_ahead and self.upcoming.is_claimed

    def place(self) -> tuple[Cursor, bool]:
        """The cursor to save, and whether it is after its epoch's last batch."""
        return self._used(self.latest)

    def _used(self, progress: Progress) -> tuple[Cursor, bool]:
        if self._is_read_ahead and progress.before is not None:
            return progress.before, False
        return progress.cursor, progress.at_end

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
        return self.upcoming.is_claimed and not self.upcoming.at_end and not self.is_resuming

    def start(self) -> Cursor:
        """Where a pass would start now."""
        cursor, at_end = self._used(self.upcoming)
        return Cursor(cursor.epoch + 1) if at_end or self.was_left_early else cursor

    def claim(self, cursor: Cursor, is_read_ahead: bool = False) -> Progress:
        self._is_read_ahead = is_read_ahead
        self.upcoming = self.latest = Progress(cursor, is_claimed=True)
        return self.upcoming

    def finish(self, progress: Progress) -> None:
        if progress is self.upcoming:
            self.upcoming = Progress(Cursor(progress.cursor.epoch + 1))
        self.latest = self.upcoming
