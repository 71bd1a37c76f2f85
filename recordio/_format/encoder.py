"""Records to frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from recordio._common import (
    RecordError,
    limits,
)
from recordio._format import blocks, framing, wire
from recordio._format.blocks import Piece
from recordio._format.codec_plain import to_bytes
from recordio._format.field_types import Fields
from recordio._format.values import (
    encode_raw,
    encode_value,
    type_of,
)
from recordio.ofrecord_pb2 import OFRecord


@dataclass(frozen=True)
class Encoder:
    compression: str | None = None
    oneflow: bool = False

    def __post_init__(self) -> None:
        if self.compression not in (None, "lz4"):
            raise ValueError(f"compression must be None or 'lz4', not {self.compression!r}")
        if self.compression and self.oneflow:
            raise ValueError("OneFlow cannot decode compressed fields; drop the compression")

    def encode(self, record: Mapping[str, object]) -> tuple[bytes, Fields]:
        if not isinstance(record, Mapping) or not record:
            raise RecordError(f"a record is a dict with at least one field, not {record!r:.60}")
        message, body, fields, inflation = OFRecord(), list[Piece](), {}, 0
        for name, value in record.items():
            if not isinstance(name, str) or not name:
                raise RecordError(f"a field's name must be a non-empty str, not {name!r}")
            feature = message.feature.add(key=to_bytes(name)).value
            try:
                size = getattr(value, "nbytes", len(value) if type(value) is bytes else 0)
                check_size(len(value) if type(value) is str else size)
                is_large = size >= blocks.LARGE and not (self.compression or self.oneflow)
                if is_large and (data := encode_raw(value, feature)):
                    body += _with_last_value(message, data)
                    message = OFRecord()
                else:
                    encode_value(
                        value, feature, compress=bool(self.compression), oneflow=self.oneflow
                    )
            except RecordError as error:
                raise type(error)(f"field {name!r}: {error}") from None
            fields[name] = type_of(feature)
            if self.compression and feature.encoding.HasField("lz4_size"):
                inflation += feature.encoding.lz4_size - len(feature.bytes_list.value[0])
        body.append(message.SerializeToString())
        check_size(framing.message_size(sum(map(len, body))) + inflation)
        return framing.frame(*body), fields


def _with_last_value(message: OFRecord, data: Piece) -> list[Piece]:
    """The serialised message, as if its last feature held `data`, which is not copied."""
    *before, last = message.feature
    value = wire.delimited(1, *wire.delimited(1, data))
    feature = wire.delimited(2, *value, last.value.SerializeToString())
    entry = wire.delimited(1, *wire.delimited(1, last.key), *feature)
    return [OFRecord(feature=before).SerializeToString(), *entry]


def check_size(size: int) -> None:
    if size > limits.record_bytes:
        raise RecordError(
            f"{size:,} bytes is over the limit of {limits.record_bytes:,} for a record; "
            "split it, or raise recordio.limits.record_bytes"
        )
    if size >= 2**31:
        raise RecordError(f"{size:,} bytes is over protobuf's limit of 2 GiB a record; split it")


def _serialised_classes(classes: Sequence[str]) -> bytes:
    extra = OFRecord()
    extra.classes.name.extend(map(to_bytes, classes))
    return extra.SerializeToString()


def size_with_classes(frame_size: int, classes: Sequence[str]) -> int:
    body_size = framing.body_size(frame_size) + len(_serialised_classes(classes))
    return framing.LENGTH.size + framing.message_size(body_size)


def with_classes(frame: Piece, classes: Sequence[str]) -> bytes:
    """The same frame, also carrying the class names."""
    try:
        check_size(size_with_classes(len(frame), classes) - framing.LENGTH.size)
    except RecordError as error:
        raise RecordError(f"the first record, with the class names: {error}") from None
    body = memoryview(frame)[framing.LENGTH.size :][: framing.body_size(len(frame))]
    return framing.frame(body, _serialised_classes(classes))
