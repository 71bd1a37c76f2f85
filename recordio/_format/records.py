"""What an OFRecord message holds: its values, their types and its class names."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError

from recordio._common import (
    CorruptRecordError,
    LaterReleaseError,
    RecordError,
    Value,
    kernels,
    limits,
)
from recordio._format import framing
from recordio._format.codec import stored_values
from recordio._format.codec_array import decode_raw_array
from recordio._format.codec_plain import to_bytes, to_text
from recordio._format.field_types import Fields, joined_type
from recordio._format.values import (
    decode_value,
    plain_type_of,
    type_of,
    unknown_form,
)
from recordio._image import stored_image
from recordio.ofrecord_pb2 import Feature, OFRecord

# What parsing and decoding raise for a message that is not what it claims to be.
MALFORMED = (DecodeError, ValueError, TypeError, OverflowError)


def is_checksummed(message: bytes) -> bool:
    # Two signs, so that damage to one does not let our record pass as a plain one.
    try:
        record = OFRecord.FromString(message)
    except MALFORMED:
        return True
    return record.HasField("checksum") or any(
        entry.value.HasField("encoding") for entry in record.feature
    )


def later_classes(known: list[str], message: bytes, location: str) -> list[str]:
    """The class names after the part that this message opens. An append can only add to them."""
    record = OFRecord.FromString(message)
    carried = list(map(to_text, record.classes.name)) if record.HasField("classes") else known
    if carried[: len(known)] != known:
        raise RecordError(
            f"{location} has other class names than the parts before it, so its labels mean "
            "something else. Give each dataset a folder of its own, then use `recordio merge`."
        )
    return carried


def features_in(message: bytes) -> dict[str, Feature]:
    """A message's features by name; of a repeated name the last wins, as in OneFlow."""
    return {_name_of(entry.key): entry.value for entry in OFRecord.FromString(message).feature}


def types_in(message: bytes) -> Fields:
    """A record's field names and, if it is one of ours, their types."""
    return {name: type_of(feature) for name, feature in features_in(message).items()}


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


def decode_feature(serialized: bytes) -> Value:
    return decode_value(Feature.FromString(serialized), None)


NATIVE_BUILDERS = (stored_image, decode_raw_array, decode_feature)


class Decoder:
    """Takes the values of some fields out of messages."""

    def __init__(self, names: Sequence[str], types: Fields) -> None:
        self.names = tuple(names)
        self._types = types
        self._keys = tuple(map(to_bytes, names))

    def values(self, message: bytes) -> list[Value]:
        """The values in the order of `names`. Raises one of MALFORMED, or KeyError."""
        if kernels is not None:
            values: list[Value] | None = kernels.parse_record(message, self._keys, NATIVE_BUILDERS)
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


class FieldSurvey:
    """Works out field types from records. A plain field is a single value if it always is."""

    def __init__(self) -> None:
        self._types: dict[str, str | Feature] = {}  # For a plain field, an example.
        self._multiple: set[str] = set()

    def add(self, message: bytes, location: str, record: int, offset: int) -> None:
        try:
            features = features_in(message)
            if not features:
                raise ValueError("it has no fields")
            for name, feature in features.items():
                found = type_of(feature) if feature.HasField("encoding") else feature
                known = self._types.setdefault(name, found)
                if isinstance(known, str) and isinstance(found, str):
                    self._types[name] = joined_type(known, found) or known
                elif len(stored_values(feature)) != 1:
                    self._multiple.add(name)
        except MALFORMED as error:
            refuse_later_release(message, f"the record at offset {offset} of {location}")
            raise CorruptRecordError(location, record, offset, str(error)) from None

    @property
    def fields(self) -> Fields:
        return {
            name: kind if isinstance(kind, str) else plain_type_of(kind, name not in self._multiple)
            for name, kind in self._types.items()
        }
