"""What the commands that derive a dataset work out: which records, and which new values."""

from .annotation import Annotation
from .copies import Copies, find_copies
from .keys import RECORD, text_fields
from .lists import listed_records
from .splitting import split_records
from .where import records_where
from .whole_table import all_columns, renamed
