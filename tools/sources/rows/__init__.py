"""Tables whose rows become records: Parquet, Arrow, CSV, JSON Lines and xlsx."""

from .opening import open_tables
from .reshaping import Reshaped, Stack, parse_stack
from .text import TextFlags
