"""Columns give the very files that their rows would."""

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from shard_files import exact, files_in, read_all, write

import recordio
from recordio._common import kernels

DTYPES = ["?", "i1", "u1", "i2", ">i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "M8[s]", "U2"]


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@st.composite
def batches(draw):
    count, shapes = draw(st.integers(1, 30)), st.sampled_from([(), (), (0,), (3,), (2, 40)])
    dtypes = st.sampled_from([*DTYPES, np.dtype("i2,f4")])
    arrays = numpy_strategies.arrays(dtypes, shapes.map(lambda shape: (count, *shape)))
    return draw(st.dictionaries(st.text(min_size=1, max_size=3), arrays, min_size=1, max_size=3))


@settings(max_examples=80)
@given(batches(), st.sampled_from([1, 300, 10**6]), st.sampled_from([None, ["a"]]))
def test_a_batch_gives_the_bytes_of_its_rows(tmp_path_factory, columns, shard_size, classes):
    one, other = tmp_path_factory.mktemp("rows"), tmp_path_factory.mktemp("batch")
    shard_size = max(shard_size, sum(column.nbytes for column in columns.values()) // 2)
    write(one, rows_of(columns) * 2, shard_size=shard_size, classes=classes)
    with recordio.Writer(other, shard_size=shard_size, classes=classes) as writer:
        writer.write_batch(columns)
        writer.write_batch({name: np.asfortranarray(column) for name, column in columns.items()})
    assert files_in(one) == files_in(other)


def test_lists_and_series_are_taken_by_position(tmp_path):
    with recordio.Writer(tmp_path) as writer:
        writer.write_batch({"a": [None, "x"], "b": pandas.Series([5, 6], index=[1, 0])})
        writer.write_batch({"a": [], "b": []})
    assert read_all(tmp_path) == [{"a": None, "b": 5}, {"a": "x", "b": 6}]


def test_gaps_in_pandas_and_masked_columns_become_none(tmp_path):
    frame = pandas.DataFrame({"id": pandas.array([2**53 + 1, None]), "name": ["a", None]})
    with recordio.Writer(tmp_path) as writer:
        writer.write_batch({**frame, "score": np.ma.array([1.5, 0], mask=[0, 1])})
    first = {"id": 2**53 + 1, "name": "a", "score": np.float64(1.5)}
    assert exact(read_all(tmp_path)) == exact([first, dict.fromkeys(first)])


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"a": [2, "3"]}, "record 2: field 'a' is str, not int"),
        ({"a": np.zeros(2)}, r"record 1: field 'a' is scalar\[float64\]"),
        ({"a": [1], "b": [1, 2]}, "lengths differ: {'a': 1, 'b': 2}"),
        ({"a": "text"}, "column 'a' is a str"),
        ({}, "at least one column"),
    ],
)
def test_a_refused_batch_adds_no_row(tmp_path, columns, cause):
    with recordio.Writer(tmp_path) as writer:
        writer.write({"a": 1})
        with pytest.raises(recordio.RecordError, match=cause):
            writer.write_batch(columns)
    assert read_all(tmp_path) == [{"a": 1}]


class Table:
    columns = {"x": np.arange(9000, dtype="f4").reshape(-1, 3), "y": np.arange(-9, 2991)}  # noqa: RUF012

    def __len__(self):
        return 3000

    def __getitem__(self, index):
        raise AssertionError("the columns will do")

    def as_columns(self, indices):
        return {name: column[indices] for name, column in self.columns.items()}


@pytest.mark.parametrize(
    "options", [{"shards": 7, "num_workers": 2}, {"shard_size": 50_000, "shuffle": True}]
)
def test_a_source_of_columns_packs_as_its_rows_do(tmp_path, options):
    if kernels is None:
        pytest.skip("only the extension packs columns")
    recordio.pack(rows_of(Table.columns), tmp_path / "rows", **options)
    recordio.pack(Table(), tmp_path / "columns", **options)
    assert files_in(tmp_path / "rows") == files_in(tmp_path / "columns")
