"""Tables whose rows become records: Parquet, Arrow, CSV, JSON Lines and xlsx."""

from .groups import Table
from .opening import Rows, is_text_table, open_tables
from .reshaping import Edited, Reshaped, Stack, parse_stack
from .text import TextFlags
