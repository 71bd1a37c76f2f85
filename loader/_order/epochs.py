"""Which epoch comes next, for objects that a user may pass over directly or through a loader."""

from __future__ import annotations

from collections.abc import Iterator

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


def layers(source: object) -> Iterator[object]:
    """A sampler or stream, then each sampler within it."""
    while source is not None:
        yield source
        source = getattr(source, "sampler", None)


def set_epoch_within(source: object, epoch: int) -> None:
    for layer in layers(source):
        if hasattr(layer, "set_epoch"):
            layer.set_epoch(epoch)
            return
