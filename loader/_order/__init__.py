"""Which samples come next: an order, a rank's share of it, a cursor, and the saved state."""

from loader._order.bookmark import Bookmark, Cursor, Progress
from loader._order.buckets import Buckets, BucketSchedule
from loader._order.epochs import EpochCounter, OldEpoch, layers, set_epoch_within
from loader._order.interleaving import Interleaving
from loader._order.mixing import Member, MixSchedule
from loader._order.order import BLOCK, Lookup, Order, ReadAhead, Traversal, permute_windows
from loader._order.replayed import ParallelStreamSchedule, SamplerSchedule, StreamSchedule
from loader._order.schedule import (
    AddressedSchedule,
    OrderSchedule,
    Schedule,
    Task,
    Tasks,
    batch_count,
)
from loader._order.share import Share, World, given_world, group_world, job_world
from loader._order.state import State, parse_state
