from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OFRecord(_message.Message):
    __slots__ = ("feature", "classes", "block_checksums", "checksum")
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    BLOCK_CHECKSUMS_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    feature: _containers.RepeatedCompositeFieldContainer[Entry]
    classes: Classes
    block_checksums: bytes
    checksum: int
    def __init__(self, feature: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., classes: _Optional[_Union[Classes, _Mapping]] = ..., block_checksums: _Optional[bytes] = ..., checksum: _Optional[int] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ("key", "value")
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    value: Feature
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[_Union[Feature, _Mapping]] = ...) -> None: ...

class Feature(_message.Message):
    __slots__ = ("bytes_list", "float_list", "double_list", "int32_list", "int64_list", "encoding")
    BYTES_LIST_FIELD_NUMBER: _ClassVar[int]
    FLOAT_LIST_FIELD_NUMBER: _ClassVar[int]
    DOUBLE_LIST_FIELD_NUMBER: _ClassVar[int]
    INT32_LIST_FIELD_NUMBER: _ClassVar[int]
    INT64_LIST_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    bytes_list: BytesList
    float_list: FloatList
    double_list: DoubleList
    int32_list: Int32List
    int64_list: Int64List
    encoding: Encoding
    def __init__(self, bytes_list: _Optional[_Union[BytesList, _Mapping]] = ..., float_list: _Optional[_Union[FloatList, _Mapping]] = ..., double_list: _Optional[_Union[DoubleList, _Mapping]] = ..., int32_list: _Optional[_Union[Int32List, _Mapping]] = ..., int64_list: _Optional[_Union[Int64List, _Mapping]] = ..., encoding: _Optional[_Union[Encoding, _Mapping]] = ...) -> None: ...

class BytesList(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, value: _Optional[_Iterable[bytes]] = ...) -> None: ...

class FloatList(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, value: _Optional[_Iterable[float]] = ...) -> None: ...

class DoubleList(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, value: _Optional[_Iterable[float]] = ...) -> None: ...

class Int32List(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, value: _Optional[_Iterable[int]] = ...) -> None: ...

class Int64List(_message.Message):
    __slots__ = ("value",)
    VALUE_FIELD_NUMBER: _ClassVar[int]
    value: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, value: _Optional[_Iterable[int]] = ...) -> None: ...

class Encoding(_message.Message):
    __slots__ = ("kind", "is_list", "dtype", "shape", "lz4_size", "seek_table")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[Encoding.Kind]
        STR: _ClassVar[Encoding.Kind]
        BYTES: _ClassVar[Encoding.Kind]
        BOOL: _ClassVar[Encoding.Kind]
        INT: _ClassVar[Encoding.Kind]
        FLOAT: _ClassVar[Encoding.Kind]
        SCALAR: _ClassVar[Encoding.Kind]
        ARRAY: _ClassVar[Encoding.Kind]
        IMAGE: _ClassVar[Encoding.Kind]
        NONE: _ClassVar[Encoding.Kind]
        DICT: _ClassVar[Encoding.Kind]
        LIST: _ClassVar[Encoding.Kind]
    UNKNOWN: Encoding.Kind
    STR: Encoding.Kind
    BYTES: Encoding.Kind
    BOOL: Encoding.Kind
    INT: Encoding.Kind
    FLOAT: Encoding.Kind
    SCALAR: Encoding.Kind
    ARRAY: Encoding.Kind
    IMAGE: Encoding.Kind
    NONE: Encoding.Kind
    DICT: Encoding.Kind
    LIST: Encoding.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    IS_LIST_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    LZ4_SIZE_FIELD_NUMBER: _ClassVar[int]
    SEEK_TABLE_FIELD_NUMBER: _ClassVar[int]
    kind: int
    is_list: bool
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    lz4_size: int
    seek_table: bytes
    def __init__(self, kind: _Optional[int] = ..., is_list: bool = ..., dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., lz4_size: _Optional[int] = ..., seek_table: _Optional[bytes] = ...) -> None: ...

class Classes(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, name: _Optional[_Iterable[bytes]] = ...) -> None: ...
