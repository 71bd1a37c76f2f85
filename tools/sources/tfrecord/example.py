"""TensorFlow's Example and SequenceExample messages, as fields of one type each."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf import unknown_fields
from google.protobuf.message import DecodeError

from recordio import RecordError
from recordio._image import formats
from recordio.tf_example_pb2 import Example, Feature

from ..recode import Recoder

_NO_TEXT = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff]")  # Controls, and what is not UTF-8.

Key = tuple[str, bool]  # A feature's name, and whether it is a sequence.
Steps = Sequence[Feature]  # One for a plain feature, one a step for a sequence.


def parse_example(payload: bytes) -> dict[Key, Steps]:
    features: dict[Key, Steps] = {}
    try:
        example = Example.FromString(payload)
        parts = (example, example.features, example.sequences)
        features |= {(e.key.decode(), False): [e.value] for e in example.features.entries}
        features |= {(e.key.decode(), True): e.value.steps for e in example.sequences.entries}
    except (DecodeError, UnicodeDecodeError):
        features = {}
    if not features or any(len(unknown_fields.UnknownFieldSet(part)) for part in parts):
        raise RecordError("it is not a tf.train.Example or SequenceExample with features")
    return features


def _values(feature: Feature) -> Sequence[Any]:
    kind = feature.WhichOneof("kind")
    return getattr(feature, kind).value if kind else ()


@dataclass
class FeatureType:
    """Learns a feature's type from all its values, then converts each."""

    name: str
    is_sequence: bool
    keep_bytes: bool
    recode: Recoder
    records: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    lengths: set[int] = field(default_factory=set)  # Two long ones tell as much as all would.
    images: int = 0
    other_bytes: int = 0
    is_text: bool = True
    is_optional: bool = False

    def see(self, steps: Steps) -> None:
        self.records += 1
        for step in steps:
            values = _values(step)
            if len(self.lengths) < 4:
                self.lengths.add(len(values))
            if kind := step.WhichOneof("kind"):
                self.kinds[kind] += bool(values)
            for value in filter(None, values) if kind == "bytes" else ():
                is_image = formats.is_image(value)
                self.images += is_image
                self.other_bytes += not is_image
                self.is_text &= not is_image
                if self.is_text and _NO_TEXT.search(value.decode(errors="surrogateescape")):
                    self.is_text = False

    @functools.cached_property
    def kind(self) -> str:
        return self.kinds.most_common(1)[0][0] if self.kinds else "bytes"

    def fields(self, steps: Steps, name: str) -> dict[str, object]:
        """As in TensorFlow, a feature that a record lacks counts as an empty one."""
        values: list[object] = []
        for step in steps:
            if (kind := step.WhichOneof("kind")) != self.kind and _values(step):
                raise RecordError(f"feature {self.name!r} is {kind} here, {self.kind} elsewhere")
            values += _values(step)
        if not self.is_sequence:
            return {name: self._plain(values)}
        items, width = self._items(values), max(self.lengths, default=1)
        if len(self.lengths) > 1 or (self.kind == "bytes" and width != 1):
            lengths = np.array([len(_values(step)) for step in steps], np.int64)
            return {name: items, f"{name}/lengths": lengths}
        return {name: items if self.kind == "bytes" else items.reshape(len(steps), width)}

    def _plain(self, values: list[Any]) -> object:
        at_most_one = max(self.lengths) <= 1
        if self.kind == "bytes" and self.keep_bytes and at_most_one:
            return b"".join(values)
        # The Object Detection API gives these a value for each object, even if that is always one.
        is_per_object = "object/" in self.name
        # Where every value is empty, only the customary name tells that images are missing.
        is_image = self.images >= max(self.other_bytes, self.name != "image/encoded")
        if self.kind == "bytes" and is_image and at_most_one and not is_per_object:
            if not any(values):
                raise RecordError(
                    f"the image in {self.name!r} is empty or missing (--keep-bytes {self.name} "
                    "stores such a field as it is)"
                )
            try:
                return self.recode(values[0])
            except RecordError as error:
                raise type(error)(f"field {self.name!r}: {error}") from None
        items = self._items(values)
        if self.lengths != {1} or self.is_optional or is_per_object:
            return items
        return int(items[0]) if self.kind == "int64" else items[0]

    def _items(self, values: list[Any]) -> Any:
        if self.kind != "bytes":
            return np.array(values, self.kind)
        as_text = self.is_text and not self.keep_bytes
        return [value.decode() for value in values] if as_text else values
