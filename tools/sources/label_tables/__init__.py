"""Tables that label images, and lists of classes, in the forms in which people save them."""

from .class_list import MAX_NUMBERED_CLASSES, read_classes
from .column_choice import choose_columns
from .json_rows import INDEX
from .layout import NONE, LabelFlags, LabelTable
from .multi_label import gather_labels
