"""Tables of labels and lists of classes, in the forms in which people save them."""

from . import json_rows
from .class_list import MAX_NUMBERED_CLASSES, read_classes
from .column import Column, is_missing
from .column_choice import choose_columns
from .formats import DELIMITERS, SAMPLE_ROWS, TableFile
from .json_rows import INDEX
from .layout import NONE, Table, TableFlags
from .multi_label import gather_labels
