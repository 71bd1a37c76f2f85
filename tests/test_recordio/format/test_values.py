import enum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from image_files import noise, save
from shard_files import exact, read_all, write

import recordio

compressions = pytest.mark.parametrize("compression", [None, "lz4"])
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
EDGES = [
    sign * 2**bits + step for bits in (24, 31, 53, 63) for sign in (1, -1) for step in (-1, 0, 1)
]


def stored(folder, values, **options):
    write(folder, [{"value": value} for value in values], **options)
    return [record["value"] for record in read_all(folder)]


@compressions
@pytest.mark.parametrize(
    "values",
    [
        ["", "plain", "图\x00\n", "caf\udce9.jpg", "long " * 500],
        [b"", b"\x00\xff", bytes(5000)],
        [True, False],
        [0, -1, *EDGES, 2**64, -(10**5000)],
        [0.1, -0.0, 5e-324, float("inf"), float("nan")],
        [[], [1], EDGES, [1, 2**80], [True, False], [0.5] * 500, ["", "a"], [b"", b"b"], [""]],
    ],
    ids=["str", "bytes", "bool", "int", "float", "list"],
)
def test_python_values_come_back_exactly(tmp_path, values, compression):
    assert exact(stored(tmp_path, values, compression=compression)) == exact(values)


@compressions
@pytest.mark.parametrize("dtype", [*DTYPES, "g", "U3", "S3", "M8[ns]", "m8[15s]"])
def test_arrays_keep_dtype_and_shape(tmp_path, dtype, compression):
    shapes = [(), (0,), (1,), (2, 0, 3), (2, 3), (1, 1, 2, 1, 2), (600,)]
    arrays = [(noise(*shape, 1)[..., 0] % 3).astype(dtype) for shape in shapes]
    arrays = [np.asarray(array, dtype) for array in arrays]
    found = stored(tmp_path, arrays, compression=compression)
    for array, original in zip(found, arrays, strict=True):
        assert type(array) is np.ndarray and array.flags.writeable and array.flags.aligned
        np.testing.assert_array_equal(array, original, strict=True)


@pytest.mark.parametrize("dtype", [*DTYPES, "M8[D]", "m8[ns]"])
def test_numpy_scalars_keep_their_type_and_bits(tmp_path, dtype):
    size = np.dtype(dtype).itemsize
    patterns = [bytes(size), b"\x01" + bytes(size - 1)]
    if dtype != "?":
        patterns += [b"\xff" * size, bytes(size - 1) + b"\x80", b"\xff" * (size - 1) + b"\x7f"]
    scalars = [np.frombuffer(pattern, dtype)[0] for pattern in patterns]
    assert exact(stored(tmp_path, scalars)) == exact(scalars)


def test_memory_layout_and_byte_order_do_not_change_the_values(tmp_path):
    array = np.arange(24, dtype="<i4").reshape(2, 3, 4)
    layouts = [np.asfortranarray(array), array[::-1, :, ::2], array.T, array.astype(">i4")]
    expected = [np.ascontiguousarray(layout, "<i4") for layout in layouts]
    assert exact(stored(tmp_path, layouts)) == exact(expected)


_leaves = [st.text(), st.binary(), st.booleans(), st.integers(), st.floats()]
_arrays = numpy_strategies.arrays(
    st.sampled_from(DTYPES), numpy_strategies.array_shapes(min_dims=0, min_side=0)
)
_values = st.one_of(*_leaves, *map(st.lists, _leaves), _arrays)


@settings(max_examples=60)
@given(st.dictionaries(st.text(min_size=1), _values, min_size=1), st.sampled_from([None, "lz4"]))
def test_any_record_comes_back_exactly(tmp_path_factory, record, compression):
    folder = write(tmp_path_factory.mktemp("record"), [record], compression=compression)
    assert exact(read_all(folder)) == exact([record])


def test_oneflow_lists_keep_dtype_and_shape(tmp_path):
    record = {
        f"{dtype} {shape}": np.full(shape, np.iinfo(dtype).max if dtype[0] in "iu" else 0.1, dtype)
        for dtype in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8"]
        for shape in [(), (0, 2), (2, 3)]
    }
    recordio.pack([record], tmp_path / "out", oneflow=True)
    assert exact(read_all(tmp_path / "out")) == exact([record])


@compressions
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_images_keep_their_bytes(tmp_path, format, compression):
    data = save(noise(1, 90, 3).repeat(70, axis=0), format)
    (image,) = stored(tmp_path, [recordio.Image(data)], compression=compression)
    assert (type(image), bytes(image), image.width, image.height) == (recordio.Image, data, 90, 70)
    assert exact(image.decode()) == exact(recordio.Image(data).decode())


class Size(enum.IntEnum):
    LARGE = 3


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"abc")[::2], b"ac"),
        (np.str_("a"), "a"),
        (Size.LARGE, 3),
        ([np.int64(2**53 + 1), 2], [2**53 + 1, 2]),
        ([np.float32(0.5)], [0.5]),
    ],
)
def test_a_close_relative_becomes_the_plain_type(tmp_path, value, expected):
    assert exact(stored(tmp_path, [value])) == exact([expected])


class Unconvertible:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("it is on another device")


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ((1, 2), "tuple"),
        (1j, "complex"),
        ([{"a": [0, (1, 2)]}], "at 0: at 'a': at 1: cannot store a tuple"),
        ({1: 2}, "keys must be str"),
        (np.array([{}]), "object"),
        (np.zeros(2, "i4,O"), "object"),
        (np.zeros(2, "V4"), "dtype"),
        (np.ndarray(3, "S0"), "dtype"),
        (np.ma.array([1], mask=[True]), "mask"),
        (Unconvertible(), "another device"),
    ],
)
def test_a_value_that_would_not_come_back_is_refused(tmp_path, value, cause):
    with pytest.raises(recordio.RecordError, match=f"record 0: field 'value': .*{cause}"):
        stored(tmp_path, [value])


def test_lz4_shrinks_what_it_can_and_leaves_the_rest(tmp_path):
    def part(name, value, compression):
        folder = write(tmp_path / name, [{"value": value}], compression=compression)
        return (folder / "part-00000").read_bytes()

    assert len(part("zeros", np.zeros(100_000, np.uint8), "lz4")) < 1000
    assert part("noise", noise(5000), "lz4") == part("plain", noise(5000), None)


def test_an_images_data_is_a_read_only_view_that_outlives_its_reader(tmp_path):
    file = b"P5\n2 1\n255\nab"
    recordio.pack([{"photo": recordio.Image(file)}], tmp_path)
    with recordio.Reader(tmp_path) as reader:
        photo = reader[0]["photo"]
    with photo.data as view:
        assert view == file and view.readonly
    assert bytes(photo) == file
