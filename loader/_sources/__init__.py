"""What a dataset is, and how the loader reads one."""

from loader._sources.base import (
    BuiltinDataset,
    Dataset,
    StreamDataset,
    Traversable,
    has_traversal,
    is_stream,
)
from loader._sources.combined import Combined, ConcatDataset
from loader._sources.reading import (
    Columns,
    Drawing,
    Request,
    Views,
    batch_reader,
    in_range,
    read_columns,
    read_drawn,
    read_samples,
    read_views,
)
from loader._sources.stored import Stored, by_store, measured, stored_in
from loader._sources.stream_order import Units, downloads, shards_shuffled, stream_order
from loader._sources.transformed import TransformedDataset, spatial_order
from loader._sources.wrapped import Subset, WrappedDataset, random_split
