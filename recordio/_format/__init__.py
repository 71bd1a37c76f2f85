"""The format, from a value up to index.json."""

from recordio._format import framing, idx, records
from recordio._format.codec_array import checked_text
from recordio._format.codec_plain import to_bytes
from recordio._format.framing import crc32c
from recordio._format.index import (
    FORMAT_VERSION,
    INDEX_NAME,
    PART_NAME,
    SKIPPED_NAME,
    WORK_FOLDER,
    DamagedIndexError,
    Index,
    Shard,
    load_index,
    not_a_dataset,
    parse_index,
    part_name,
)
from recordio._format.labels import BOX_LABELS, LABEL, hot_labels, multi_hot
from recordio._format.records import (
    MALFORMED,
    Decoder,
    Encoder,
    Fields,
    FieldSurvey,
    check_fields,
    check_size,
    features_in,
    is_checksummed,
    later_classes,
    refuse_later_release,
    types_in,
    with_classes,
)
from recordio._format.values import UNSTACKED_TYPES, decode_value, fixed_layout
