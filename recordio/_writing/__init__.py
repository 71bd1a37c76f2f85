"""Writing datasets: encoding, cutting into shards, and committing them safely."""

from recordio._writing.cutting import DEFAULT_SHARD_SIZE, parse_size
from recordio._writing.deriving import derive, staged
from recordio._writing.encoding import failure
from recordio._writing.files import check_size, read_whole, regular_file
from recordio._writing.own_columns import Partly
from recordio._writing.packed_list import PackedList
from recordio._writing.packing import PackResult, pack
from recordio._writing.source import Deferred, Source, length_of, refused
from recordio._writing.tables import ArrowSource, TableSource, with_index
from recordio._writing.wrappers import holders, record_of, shared_classes
from recordio._writing.writer import Writer
