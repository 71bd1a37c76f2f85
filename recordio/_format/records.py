"""Records to OFRecord messages, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from recordio._common import LaterReleaseError, RecordError, kernels, limits
from recordio._format import framing
from recordio._format.codec_array import decode_raw_array
from recordio._format.codec_plain import to_bytes, to_text
from recordio._format.values import decode_value, encode_value, type_of, unknown_form
from recordio._image import stored_image
from recordio.ofrecord_pb2 import Feature, OFRecord

Fields = dict[str, str]  # Each field's name and type, in order.

# What parsing and decoding raise for a message that is not what it claims to be.
MALFORMED = (DecodeError, ValueError, TypeError, OverflowError)


@dataclass(frozen=True)
class Encoder:
    """Turns records into frames."""

    compression: str | None = None
    oneflow: bool = False

    def __post_init__(self) -> None:
        if self.compression not in (None, "lz4"):
            raise ValueError(f"compression must be None or 'lz4', not {self.compression!r}")
        if self.compression and self.oneflow:
            raise ValueError("OneFlow cannot decode compressed fields; drop the compression")

    def encode(self, record: Mapping[str, Any]) -> tuple[bytes, Fields]:
        if not isinstance(record, Mapping) or not record:
            raise RecordError(f"a record is a dict with at least one field, not {record!r:.60}")
        message = OFRecord()
        fields = {}
        inflation = 0
        for name, value in record.items():
            if not isinstance(name, str) or not name:
                raise RecordError(f"a field's name must be a non-empty str, not {name!r}")
            feature = message.feature.add(key=to_bytes(name)).value
            try:
                _check_size(getattr(value, "nbytes", len(value) if type(value) is bytes else 0))
                encode_value(value, feature, compress=bool(self.compression), oneflow=self.oneflow)
            except RecordError as error:
                raise type(error)(f"field {name!r}: {error}") from None
            fields[name] = type_of(feature)
            if self.compression and feature.encoding.HasField("lz4_size"):
                inflation += feature.encoding.lz4_size - len(feature.bytes_list.value[0])
        body = message.SerializeToString()
        _check_size(len(body) + framing.TRAILER_SIZE + inflation)
        return framing.frame(body), fields


def _check_size(size: int) -> None:
    if size > limits.record_bytes:
        raise RecordError(
            f"{size:,} bytes is over the limit of {limits.record_bytes:,} for a record; "
            "split it, or raise recordio.limits.record_bytes"
        )
    if size >= 2**31:
        raise RecordError(f"{size:,} bytes is over protobuf's limit of 2 GiB a record; split it")


def check_fields(found: Fields, expected: Fields) -> None:
    """Refuse a record whose fields differ from the dataset's."""
    if found == expected:
        return
    problems = [f"field {name!r} is missing" for name in expected if name not in found]
    for name, kind in found.items():
        if name not in expected:
            problems.append(f"field {name!r} is not one of the dataset's")
        elif kind != expected[name]:
            problems.append(f"field {name!r} is {kind}, not {expected[name]}")
    raise RecordError(
        f"{'; '.join(problems)}. Give every record the fields of the first: {expected}"
    )


def with_classes(frame: bytes, classes: Sequence[str]) -> bytes:
    """The same frame, also carrying the class names."""
    extra = OFRecord()
    extra.classes.name.extend(map(to_bytes, classes))
    body = framing.body_of(frame) + extra.SerializeToString()
    try:
        _check_size(len(body) + framing.TRAILER_SIZE)
    except RecordError as error:
        raise RecordError(f"the first record, with the class names: {error}") from None
    return framing.frame(body)


def classes_in(message: bytes) -> list[str] | None:
    record = OFRecord.FromString(message)
    return list(map(to_text, record.classes.name)) if record.HasField("classes") else None


def features_in(message: bytes) -> dict[str, Feature]:
    """A message's features by name; of a repeated name the last wins, as in OneFlow."""
    return {_name_of(entry.key): entry.value for entry in OFRecord.FromString(message).feature}


def refuse_later_release(message: bytes, location: str) -> None:
    """Raise for an intact record with a value that this release does not know."""
    try:
        forms = [
            (entry.key, form)
            for entry in OFRecord.FromString(message).feature
            if (form := unknown_form(entry.value))
        ]
    except MALFORMED:
        return
    if forms and framing.has_valid_checksum(message):
        key, form = forms[0]
        raise LaterReleaseError(
            f"{location}: field {_name_of(key)!r} holds {form} that this release does not know. "
            "The record is intact, so a later release wrote it. Upgrade recordio-loader."
        ) from None


def _name_of(key: bytes) -> str:
    try:
        return to_text(key)
    except UnicodeDecodeError:  # OneFlow accepts any bytes.
        return key.decode("utf-8", "surrogateescape")


def _decode_feature(serialized: bytes) -> Any:
    return decode_value(Feature.FromString(serialized), None)


_NATIVE_BUILDERS = (stored_image, decode_raw_array, _decode_feature)


class Decoder:
    """Takes the values of some fields out of messages."""

    def __init__(self, names: Sequence[str], types: Fields) -> None:
        self.names = tuple(names)
        self._types = types
        self._keys = tuple(map(to_bytes, names))

    def values(self, message: bytes) -> list[Any]:
        """The values in the order of `names`. Raises one of MALFORMED, or KeyError."""
        if kernels is not None:
            values: list[Any] | None = kernels.parse_record(message, self._keys, _NATIVE_BUILDERS)
            if values is not None:
                return values
        features = features_in(message)
        inflated = sum(features[name].encoding.lz4_size for name in set(self.names))
        if inflated > limits.record_bytes:
            raise ValueError(
                f"its lz4 fields claim to hold {inflated:,} bytes, which is over "
                f"recordio.limits.record_bytes ({limits.record_bytes:,})"
            )
        return [decode_value(features[name], self._types.get(name)) for name in self.names]
