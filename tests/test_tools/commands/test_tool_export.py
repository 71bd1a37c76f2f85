"""`recordio export` writes Parquet that others open, and that packs back to equal records."""

import ml_dtypes
import numpy as np
import pandas
import pyarrow.parquet as pq
import pytest
from cli_runner import fail, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from pack_inputs import classes, pack, picture, records
from released_samples import VALUES, version_2_values
from shard_files import exact, flip

import recordio

PHOTO = recordio.Image(picture("a"))
ODD = PHOTO, "\udcff", np.ones(2, ml_dtypes.bfloat16), {"__recordio__": "a"}


def there_and_back(folder, rows, **options):
    recordio.pack(rows, folder / "data", **options)
    succeed("export", folder / "data", folder / "a.parquet")
    pack("table", folder / "a.parquet", folder / "again")
    assert exact(records(folder / "again")) == exact(records(folder / "data"))


@pytest.mark.parametrize("rows", [VALUES, version_2_values()], ids=["1", "2"])
def test_every_kind_of_value_comes_back(tmp_path, rows):
    there_and_back(tmp_path, rows, classes=["crane", "crane"])
    assert classes(tmp_path / "again") == ["crane", "crane"]


dtypes = st.sampled_from(["?", "i1", "u8", "f2", "f4", "c8", "M8[s]", "M8[ns]", "M8[D]", "m8[us]"])
shapes = numpy_strategies.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=2)
leaves = st.sampled_from(
    [st.booleans(), st.integers(), st.floats(), st.binary(), st.text(), *map(st.just, ODD)]
) | dtypes.flatmap(
    lambda dtype: st.sampled_from(
        [numpy_strategies.arrays(dtype, shapes), numpy_strategies.from_dtype(np.dtype(dtype))]
    )
)
# Each is a strategy for the values of one field.
fields = st.recursive(
    leaves,
    lambda inner: (
        inner.map(lambda items: st.lists(st.none() | items, max_size=3))
        | st.tuples(inner, inner).map(lambda two: st.lists(two[0] | two[1], max_size=2))
        | st.tuples(inner, inner).map(lambda two: st.fixed_dictionaries({"a": two[0], "": two[1]}))
        | inner.map(lambda items: st.dictionaries(st.sampled_from("ab"), st.none() | items))
    ),
    max_leaves=3,
)


@settings(max_examples=150)
@given(fields.flatmap(lambda values: st.lists(st.none() | values, min_size=1, max_size=4)))
def test_any_field_comes_back(tmp_path_factory, values):
    there_and_back(tmp_path_factory.mktemp("export"), [{"v": value} for value in values])


def test_pandas_sees_plain_columns(tmp_path):
    boxes = np.ones((2, 4), "f4")
    rows = [{"image": PHOTO, "boxes": boxes[:n], "tags": {"a": n}, "odd": [n, "a"]} for n in (2, 0)]
    there_and_back(tmp_path, rows)
    first = pandas.read_parquet(tmp_path / "a.parquet").iloc[0]
    assert first["image"] == {"bytes": bytes(PHOTO), "path": None} and first["tags"] == {"a": 2}
    assert exact(np.stack(first["boxes"])) == exact(boxes) and list(first["odd"]) == ["2", '"a"']


def test_a_column_that_was_changed_since_is_taken_as_it_is(tmp_path):
    there_and_back(tmp_path, [{"x": np.uint8(1)}])
    table = pq.read_table(tmp_path / "a.parquet")
    pq.write_table(table.set_column(0, "x", [[300.5]]), tmp_path / "b.parquet")
    pack("table", tmp_path / "b.parquet", tmp_path / "changed")
    assert records(tmp_path / "changed") == [{"x": 300.5}]


def test_plain_oneflow_parts_are_exported(tmp_path, golden):
    succeed("export", golden / "ofrecord", tmp_path / "a.parquet")
    pack("table", tmp_path / "a.parquet", tmp_path / "again")
    assert exact(records(tmp_path / "again")) == exact(records(golden / "ofrecord"))


def test_a_failed_export_leaves_the_old_file_and_no_other(tmp_path):
    there_and_back(tmp_path, [{"data": bytes(99)}])
    before = sorted(tmp_path.iterdir()), (tmp_path / "a.parquet").read_bytes()
    assert "--overwrite" in fail("export", tmp_path / "data", tmp_path / "a.parquet")
    flip(tmp_path / "data/part-00000", 50)
    assert "damaged" in fail("export", tmp_path / "data", tmp_path / "a.parquet", "--overwrite")
    assert (sorted(tmp_path.iterdir()), (tmp_path / "a.parquet").read_bytes()) == before
    assert "cannot write" in fail("export", tmp_path / "again", tmp_path / "no/a.parquet")
