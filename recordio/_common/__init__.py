"""What every folder needs: errors, limits, extras, the extension and keyed randomness."""

from recordio._common import native
from recordio._common.aliases import Array, Indices, Record, Value
from recordio._common.bounds import Limits, limits
from recordio._common.errors import (
    CorruptRecordError,
    ImageError,
    LaterReleaseError,
    RecordError,
    StorageError,
)
from recordio._common.extras import require
from recordio._common.native import kernels
from recordio._common.reporting import counted, printable, record_bar, with_bar
from recordio._common.shuffle import (
    GOLDEN_GAMMA,
    Keys,
    derive_key,
    keys_at,
    mix,
    permute,
    permute_rounds,
)
