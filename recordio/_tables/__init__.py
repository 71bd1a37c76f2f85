"""Arrow's tables to records' values, and back. Nothing here imports pyarrow until it is used."""

from recordio._tables.cells import Cells, cells_of
from recordio._tables.exact import Survey, arrow_array
from recordio._tables.forms import JSON, Form, classes_in, forms_in, is_list, pyarrow, schema_for
from recordio._tables.tagged_json import dumps as exact_json
