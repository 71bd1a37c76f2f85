"""What a dataset is, and how the loader reads one."""

from loader._sources.base import (
    BuiltinDataset,
    Columns,
    Dataset,
    StreamDataset,
    column_list,
    fetch,
    fetch_columns,
    in_range,
    is_stream,
)
from loader._sources.transformed import TransformedDataset, spatial_order

__all__ = [
    "BuiltinDataset",
    "Columns",
    "Dataset",
    "StreamDataset",
    "TransformedDataset",
    "column_list",
    "fetch",
    "fetch_columns",
    "in_range",
    "is_stream",
    "spatial_order",
]
