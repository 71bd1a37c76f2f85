"""The saved state of a DataLoader: a small dict that JSON can hold."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from loader._common import DETAILS
from loader._order.bookmark import Cursor
from loader._order.epochs import OldEpoch

_VERSION = 1
_ORDERS = 2  # A state without this key was saved by 0.1.0, whose mixes had another order.
_LARGEST = 2**62
_MOST_RANKS = 1 << 20


class State(NamedTuple):
    dataset: str
    order: str
    seed: int
    order_seed: int
    cursor: Cursor
    at_end: bool  # The cursor is after its epoch's last batch.

    def check(self, dataset: str, order: str) -> None:
        saved, own = (name.partition(DETAILS) for name in (self.dataset, dataset))
        if saved[0] == own[0] and saved != own:
            raise ValueError(
                f"this state was saved with {saved[2] or 'whole records'}, but the loader has "
                f"{own[2] or 'whole records'}. Pack the rows in the same way, or start afresh."
            )
        if self.dataset != dataset:
            raise ValueError(
                "this state was saved from another dataset, or the dataset has changed since. "
                "Open the same data, or start afresh, with set_epoch to keep the epoch."
            )
        if self.order != order:
            raise ValueError(
                f"this state was saved with {self.order}, but the loader has {order}. "
                "Sample in the same way, or start afresh."
            )

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": _VERSION,
            "dataset": self.dataset,
            "order": self.order,
            "seed": self.seed,
            "order_seed": self.order_seed,
            "epoch": int(self.cursor.epoch),
            "taken": [list(pair) for pair in self.cursor.taken],
            "trace": self.cursor.trace and list(self.cursor.trace),
            "at_end": self.at_end,
            **({} if isinstance(self.cursor.epoch, OldEpoch) else {"orders": _ORDERS}),
        }


def parse_state(saved: object) -> State:
    try:
        if not isinstance(saved, Mapping):
            raise TypeError(f"it is a {type(saved).__name__}")
        if _count(saved["version"], 1) > _VERSION:
            raise ValueError(f"it has version {saved['version']}, so upgrade recordio-loader")
        taken = tuple((_count(ranks, 1, _MOST_RANKS), _count(n)) for ranks, n in saved["taken"])
        trace = None
        if saved["trace"] is not None:
            rank, checksum = saved["trace"]
            trace = _count(rank), _count(checksum)
        types = {"dataset": str, "order": str, "seed": int, "order_seed": int, "at_end": bool}
        for name, kind in types.items():
            if type(saved[name]) is not kind:
                raise TypeError(f"its {name} is not a {kind.__name__}")
        if _count(saved.get("orders", 1), 1) > _ORDERS:
            raise ValueError("a later release saved it, so upgrade recordio-loader")
        epoch = _count(saved["epoch"], 0, 2**40)
        cursor = Cursor(OldEpoch(epoch) if taken and "orders" not in saved else epoch, taken, trace)
        return State(cursor=cursor, **{name: saved[name] for name in types})
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"cannot load this loader state: {cause}. Pass what state_dict() returned, unchanged."
        ) from None


def _count(value: object, least: int = 0, most: int = _LARGEST) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError(f"{value!r:.40} is not a possible count")
    return value
