"""Dicts, and lists that no one of OneFlow's lists can hold, as trees of features."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from recordio._common import RecordError, Value, limits
from recordio._format.codec import Codec, stored_values
from recordio._format.codec_plain import to_bytes, to_text
from recordio._format.field_types import NESTED_LIST
from recordio.ofrecord_pb2 import Encoding, Entry, Feature

MOST_LEVELS = 32


class NestedCodec(Codec):
    """Each item is a serialised Entry, which in a list has no key."""

    types: tuple[type, ...]
    fits_lists = False

    def __init__(
        self,
        container: type,
        encode_item: Callable[[object, Feature], None],
        decode_leaf: Callable[[Feature], Value],
    ) -> None:
        self._encode_item, self._decode_leaf = encode_item, decode_leaf
        self.kind, self.name = Encoding.LIST, NESTED_LIST
        self.types = (list,)
        if container is dict:
            self.kind, self.name, self.types = Encoding.DICT, "dict", (dict, Mapping)

    def encode(self, values: Sequence[Value], feature: Feature, oneflow: bool) -> None:
        (value,) = values
        feature.bytes_list.SetInParent()
        is_dict = self.kind == Encoding.DICT
        for key, item in value.items() if is_dict else enumerate(value):
            if is_dict and not isinstance(key, str):
                raise RecordError(f"a dict's keys must be str, not {key!r:.60}")
            entry = Entry(key=to_bytes(key) if isinstance(key, str) else None)
            try:
                self._encode_item(item, entry.value)
            except RecordError as error:
                raise type(error)(f"at {key!r:.60}: {error}") from None
            feature.bytes_list.value.append(entry.SerializeToString())

    def decode(self, feature: Feature, encoding: Encoding) -> list[Value]:
        return [self._tree(feature, encoding.kind, 1)]

    def _tree(self, feature: Feature, kind: int, level: int) -> Value:
        if level > MOST_LEVELS:
            raise ValueError(f"a value is nested over {MOST_LEVELS} levels deep")
        keys, items = [], []
        for entry in entries_in(feature):
            inner = entry.value.encoding
            if not inner.kind or inner.HasField("lz4_size"):
                raise ValueError("a nested value has no encoding, or is compressed on its own")
            keys.append(to_text(entry.key))
            if inner.kind in (Encoding.DICT, Encoding.LIST):
                items.append(self._tree(entry.value, inner.kind, level + 1))
            else:
                items.append(self._decode_leaf(entry.value))
        return dict(zip(keys, items, strict=True)) if kind == Encoding.DICT else items


def entries_in(feature: Feature) -> Iterable[Entry]:
    return map(Entry.FromString, stored_values(feature, "bytes_list"))


def check_nesting(value: object) -> None:
    """Goes level by level, so that a container which recurs is looked at once in each."""
    level, times, items = {id(value): value}, Counter([id(value)]), 0
    for _ in range(MOST_LEVELS):
        inner_level, inner_times = {}, Counter[int]()
        for identity, container in level.items():
            items += times[identity] * len(_items_of(container))
            for item in _containers_in(container):
                inner_level[id(item)] = item
                inner_times[id(item)] += times[identity]
        if not inner_level:
            break
        level, times = inner_level, inner_times
    else:
        raise RecordError(f"it holds itself, or is nested over {MOST_LEVELS} levels; flatten it")
    if items > limits.record_bytes:
        raise RecordError(f"its {items:,} items are over recordio.limits.record_bytes; split it")


def _items_of(container: object) -> Sequence[object]:
    if isinstance(container, Mapping):
        return list(container.values())
    return container if isinstance(container, list) else ()


def _containers_in(container: object) -> list[object]:
    items = _items_of(container)
    kinds = {kind for kind in set(map(type, items)) if issubclass(kind, list | Mapping)}
    return [item for item in items if type(item) in kinds] if kinds else []


def leaves_of(value: Value) -> Iterable[Value]:
    if not isinstance(value, list | dict):
        return [value]
    return (leaf for item in _items_of(value) for leaf in leaves_of(item))


def with_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    if isinstance(value, dict):
        return {key: with_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_leaves(item, change) for item in value]
    return change(value)
