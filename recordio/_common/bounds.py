"""Sizes above which input is refused before any memory is allocated for it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(slots=True)
class Limits:
    """The size limits in force. Assign to a field to change it; worker processes inherit it."""

    record_bytes: int = 1 << 30
    image_pixels: int = 1 << 28

    def adopt(self, other: Limits) -> None:
        """Take on the limits of another process."""
        self.record_bytes = other.record_bytes
        self.image_pixels = other.image_pixels


limits = Limits()
