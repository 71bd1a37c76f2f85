"""Reader, and the readers of shards under it."""

from recordio._reading.arrow import ARROW_ERRORS, arrow_column, arrow_table, in_arrow_unit
from recordio._reading.cached import CachedShards
from recordio._reading.columns import MixedRanksError, shapes_of, stored_columns, values_of
from recordio._reading.derived import MOST_BASES, DerivedStore, open_store
from recordio._reading.gathering import Gatherer, Target
from recordio._reading.handles import HANDLE_TYPES, array_of, file_of, handle_kind
from recordio._reading.locating import (
    dataset_folder,
    has_unfinished_pack,
    require_finished,
    unindexed_parts,
    work_files,
)
from recordio._reading.needs import Need, worth_fetching
from recordio._reading.parts import find_parts, gaps_in, read_part, sample_parts, sorted_parts
from recordio._reading.pieces import copy_pieces
from recordio._reading.prefetch import Prefetcher
from recordio._reading.reader import Reader, record_number, require_index
from recordio._reading.scanning import scan
from recordio._reading.store import Layer, Store
