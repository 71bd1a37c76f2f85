"""Tables of labels and lists of classes, in the forms in which people save them."""

from .class_list import MAX_NUMBERED_CLASSES, read_classes
from .column import Column
from .column_choice import choose_columns
from .formats import Row
from .json_rows import INDEX
from .layout import NO_LABEL, Flags, Table, table_in
from .multi_label import NO_SEPARATOR, distinct_labels, gather_labels
from .text_file import ERROR_CELLS, composed, folded, whole_number
