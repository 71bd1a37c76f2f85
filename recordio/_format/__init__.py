"""The format, from a value up to index.json."""

from recordio._format import blocks, col, framing, idx, records, wire
from recordio._format.batches import Frames, Numbers, frames_of_arrays
from recordio._format.blocks import BLOCK, Piece
from recordio._format.codec_nested import leaves_of, with_leaves
from recordio._format.codec_plain import to_bytes, to_text
from recordio._format.columns import Column, column_of, joined_columns, taken
from recordio._format.derivation import (
    OWN_FILE,
    Base,
    DamagedDerivationError,
    Derivation,
    OwnColumn,
    derivation_from,
    numbers_file,
    read_numbers,
)
from recordio._format.dtypes import (
    NARROW_FLOATS,
    DType,
    as_array,
    checked_text,
    dtype_of,
    is_number,
    text_of,
)
from recordio._format.encoder import Encoder, check_size, size_with_classes, with_classes
from recordio._format.field_types import (
    NESTED_LIST,
    NONE,
    Fields,
    can_join,
    is_bulky,
    joined_fields,
    joined_type,
    present_type,
    version_for,
)
from recordio._format.field_view import Allocate, FieldView, field_views, places_of
from recordio._format.framing import crc32c
from recordio._format.index import (
    INDEX_NAME,
    PART_NAME,
    SHARD_SUFFIXES,
    SKIPPED_NAME,
    WORK_FOLDER,
    DamagedIndexError,
    DerivedDatasetError,
    Index,
    Shard,
    load_index,
    not_a_dataset,
    parse_index,
    part_name,
    part_of,
)
from recordio._format.labels import BOX_LABELS, LABEL, LABEL_FIELDS, hot_labels, multi_hot
from recordio._format.records import (
    MALFORMED,
    Decoder,
    FieldSurvey,
    features_in,
    is_checksummed,
    later_classes,
    refuse_later_release,
    types_in,
)
from recordio._format.values import UNSTACKED_TYPES, decode_value, encode_value, fixed_layout
