"""Memory-mapped shards that are read once each, in turn."""

from recordio._common import Indices
from recordio._format import Index
from recordio._reading.mapped import MappedShards
from recordio._storage import Folder

# Page tables take 2 MB for each GB that was read, and stay until it is unmapped.
_MAPPED_BYTES = 32 << 30
_LEAST_MAPPED_SHARDS = 8  # More than a batch that spans two default windows touches.
_MOST_MAPPED_SHARDS = 8192  # However small they are, since the process has one budget of mappings.


class StreamedShards(MappedShards):
    """Lets go of the shards behind it, so that memory does not grow with the bytes streamed."""

    def __init__(self, folder: Folder, index: Index, verify: bool) -> None:
        super().__init__(folder, index, verify)
        fitting = _MAPPED_BYTES * len(index.shards) // max(index.bytes, 1)
        self._most_mapped = min(max(fitting, _LEAST_MAPPED_SHARDS), _MOST_MAPPED_SHARDS)

    def _table_with(self, records: Indices) -> object:
        if len(self._state[1]) >= self._most_mapped:
            self.close()
        return super()._table_with(records)
