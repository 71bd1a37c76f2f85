"""Which epoch comes next, for objects that a user may pass over directly or through a loader."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from loader._common import whole_number


class OldEpoch(int):
    """An epoch that release 0.1.0 began, and that therefore ends in that release's order.

    The next one, being a sum, is a plain int.
    """


class EpochCounter:
    """Counts direct passes. A DataLoader keeps its own count, but follows `set_epoch`."""

    epoch = 0
    _request: list[int] | None = None  # A new object for each call, so that repeats show.

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. Without this call, epochs advance by themselves."""
        self.epoch = whole_number("epoch", epoch)
        self._request = [self.epoch]

    def _take_epoch(self) -> int:
        self.epoch += 1
        return self.epoch - 1


def epoch_holder(source: Any) -> Any:
    """The innermost of a sampler and those that it wraps to have `set_epoch`, if any has."""
    inner = getattr(source, "sampler", None)
    holder = None if inner is None else epoch_holder(inner)
    return source if holder is None and hasattr(source, "set_epoch") else holder


def set_epoch_within(source: Any, epoch: int) -> None:
    if hasattr(source, "set_epoch"):
        source.set_epoch(epoch)
    elif (inner := getattr(source, "sampler", None)) is not None:
        set_epoch_within(inner, epoch)


class EpochWatch:
    """Notices when the user calls `set_epoch` on a loader's sampler or stream."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._holder = epoch_holder(source)
        self._seen: Any = None if isinstance(self._holder, EpochCounter) else 0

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
