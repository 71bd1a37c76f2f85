"""Any value as JSON. What JSON lacks becomes an object that holds the value as a record would."""

import base64
import json
import math
import re

from recordio._common import Value
from recordio._format import decode_value, encode_value, with_leaves
from recordio._image import Image
from recordio.ofrecord_pb2 import Feature

_TAG = "__recordio__"
_SURROGATE = re.compile("[\ud800-\udfff]")


def is_unicode(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def dumps(value: Value) -> str:
    return json.dumps(_tagged(value), ensure_ascii=False)


def _tagged(value: Value) -> Value:
    kind = type(value)
    if kind is list:
        return list(map(_tagged, value))
    if kind is dict and _TAG not in value and all(map(is_unicode, value)):
        return {key: _tagged(item) for key, item in value.items()}
    is_number = (kind is float and math.isfinite(value)) or (kind is int and abs(value) < 10**999)
    if is_number or value is None or kind is bool or (kind is str and is_unicode(value)):
        return value
    encode_value(value, feature := Feature(), compress=False, oneflow=False)
    return {_TAG: base64.b64encode(feature.SerializeToString()).decode()}


def loads(text: str) -> Value:
    return json.loads(text, object_hook=_untagged)


def _untagged(entries: dict[str, Value]) -> Value:
    if list(entries) != [_TAG]:
        return entries
    value = decode_value(Feature.FromString(base64.b64decode(entries[_TAG])), None)
    # An image is to be checked as any other file is.
    return with_leaves(value, lambda leaf: Image(leaf.data) if isinstance(leaf, Image) else leaf)
