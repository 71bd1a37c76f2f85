"""Finding damage, saving what is intact, joining datasets and rebuilding an index."""

from recordio._mending.indexing import rebuild_index
from recordio._mending.merging import merge
from recordio._mending.repairing import NothingIntactError, repair
from recordio._mending.verifying import verify
