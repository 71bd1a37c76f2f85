"""A batch that is joined field by field equals one that is collated from its samples."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies
from shard_files import exact, flip, write

import recordio
from loader import Collator, DataLoader, RecordDataset, Subset


def arrays(dtype, *sides):
    return numpy_strategies.arrays(dtype, st.tuples(*sides))


lengths, two = st.integers(0, 5), st.just(2)
KINDS = [
    st.text(),
    st.binary(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**40), 2**40),
    st.floats(),
    *(st.integers(0, 99).map(kind) for kind in (np.uint8, np.float16, np.float32, np.uint64)),
    *map(st.lists, (st.integers(-(2**40), 9), st.floats(), st.booleans(), st.text())),
    st.lists(st.integers(0, 9)) | st.lists(st.floats()),
    st.lists(st.integers(0, 9), min_size=2, max_size=2),
    st.fixed_dictionaries({"a": st.integers(0, 9)}),
    arrays("i4"),
    arrays("u1", two),
    arrays("u2", lengths),
    arrays("f4", lengths, two),
    arrays("i8", two, lengths),
    arrays("U2", lengths),
    st.integers(0, 300).map(lambda length: np.arange(length, dtype="i2") // 100),
]
columns = st.tuples(st.sampled_from(KINDS), st.integers(0, 4)).flatmap(
    lambda choice: st.lists(
        choice[0] if choice[1] else choice[0] | st.none(), min_size=4, max_size=4
    )
)
modes = st.sampled_from([None, "pad", "stack", "list"])


def outcome(make):
    try:
        return [
            (type(column), exact(list(column) if isinstance(column, tuple) else column))
            for column in make()
        ]
    except (ValueError, TypeError) as error:
        return str(error)


@settings(max_examples=250)
@given(columns, columns, modes, st.booleans(), st.sampled_from([0, -1]), st.booleans())
def test_any_fields_under_any_mode(tmp_path_factory, first, second, mode, for_all, pad_value, lz4):
    records = [{"a": a, "b": b} for a, b in zip(first, second, strict=True)]
    folder = write(tmp_path_factory.mktemp("mixed"), records, compression="lz4" if lz4 else None)
    dataset = Subset(RecordDataset(folder, ("a", "b")), [3, 0, 2, 1])
    collator = Collator(mode if for_all or not mode else {0: mode}, pad_value)
    found = outcome(lambda: next(iter(DataLoader(dataset, batch_size=4, collator=collator))))
    assert found == outcome(lambda: collator(list(dataset)))


def test_dict_samples_and_oneflow_lists_are_padded_too(tmp_path):
    records = [{"tokens": np.arange(n, dtype="u2"), "name": str(n)} for n in (3, 0, 1)]
    recordio.pack(records, tmp_path, oneflow=True)
    (batch,) = DataLoader(RecordDataset(tmp_path), batch_size=3, collator=Collator("pad", 9))
    tokens = np.array([[0, 1, 2], [9, 9, 9], [0, 9, 9]], "u2")
    assert exact(batch) == exact({"tokens": tokens, "name": ["3", "0", "1"]})


def test_damage_names_its_record_or_is_skipped(tmp_path):
    write(tmp_path, [{"tokens": [n] * n, "name": "x"} for n in range(1, 4)])
    flip(tmp_path / "part-00000", 12)
    options = {"batch_size": 3, "collator": Collator("pad")}
    with pytest.raises(recordio.CorruptRecordError, match="record 0"):
        list(DataLoader(RecordDataset(tmp_path), **options))
    (batch,) = DataLoader(RecordDataset(tmp_path), on_error="skip", **options)
    assert batch["tokens"].tolist() == [[2, 2, 0], [3, 3, 3]]
