"""What a dataset holds, in forms for people: counts, a contact sheet and ordinary files."""

from .balance import Balance, class_balance
from .class_order import field_in_class_order
from .contact_sheet import sheet_of
from .output_tree import write_file
from .parquet import export_parquet
from .plots import plot_of
from .preview import preview_of
from .sizes import SizeRange, size_ranges
from .statistics import Statistics, statistics_of
from .unpacking import unpack_into
from .values import LABEL_NAMES, as_image, as_label, class_name, label_field, to_json
