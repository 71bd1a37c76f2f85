"""What Accelerate is doing with a loader or a stream."""

from __future__ import annotations

from types import FrameType
from typing import Any, NamedTuple

from loader._trainers.stack import frames_in

_ACCELERATE = "accelerate.data_loader"


class Dealer(NamedTuple):
    """Accelerate, as it deals the whole of a stream out among the ranks."""

    reads_on_every_rank: bool  # Otherwise rank 0 alone reads.
    portion: int  # How many samples it takes from one worker at a time.
    portions_skipped: int


def accelerates_dealer() -> Dealer | None:
    for frame in frames_in(_ACCELERATE):
        caller: Any = frame.f_locals.get("self")
        if type(caller).__name__ == "IterableDatasetShard":
            ranks = 1 if caller.split_batches else caller.num_processes
            return Dealer(True, caller.batch_size * ranks, 0)
        if type(caller).__name__ == "DataLoaderDispatcher":
            ranks = 1 if caller.split_batches else caller.state.num_processes
            return Dealer(False, caller.batch_size or 1, caller.skip_batches * ranks)
    return None


def is_skip_first_batches(callee: FrameType | None) -> bool:
    caller = callee and callee.f_back
    return (
        caller is not None
        and caller.f_globals.get("__name__") == _ACCELERATE
        and any(frame.f_code.co_name == "skip_first_batches" for frame in frames_in(_ACCELERATE))
    )
