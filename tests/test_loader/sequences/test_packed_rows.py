"""Packed rows hold every token once, and say where each document begins."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shard_files import flip

import recordio
from loader import (
    DataLoader,
    FlatteningCollator,
    MixedDataset,
    PackedSequences,
    RecordDataset,
    RecordStream,
    Subset,
    WrappedDataset,
    random_split,
)

PAD = 65_000


def write(path, lengths, form=np.uint16, **options):
    """No token occurs twice, and every third is masked."""
    ends = np.cumsum(lengths, dtype=int)
    documents = [np.arange(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    stored = np.ndarray.tolist if form is list else lambda array: array.astype(form)
    with recordio.Writer(path, **options) as writer:
        for number, tokens in enumerate(documents):
            mask = tokens % 3 > 0
            mask = mask.tolist() if form is list else mask
            writer.write({"id": number, "tokens": stored(tokens), "loss_mask": mask})
    return [tokens.tolist() for tokens in documents]


def pieces_of(row):
    ids, starts = row["input_ids"], np.flatnonzero(row["position_ids"] == 0)
    return [piece.tolist() for piece in np.split(ids, starts[1:]) if piece[0] != PAD]


def joined(batches):
    batches = list(batches)
    return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}


def test_documents_lie_end_to_end(tmp_path):
    recordio.pack(
        [{"t": [5, 6, 7]}, {"t": []}, {"t": None}, {"t": [8, 9, 10]}], tmp_path, shuffle=False
    )
    (batch,) = DataLoader(PackedSequences(RecordDataset(tmp_path), "t", 4), batch_size=2)
    assert {key: array.tolist() for key, array in batch.items()} == {
        "input_ids": [[5, 6, 7, 8], [9, 10, 0, 0]],
        "labels": [[-100, 6, 7, -100], [-100, 10, -100, -100]],
        "position_ids": [[0, 1, 2, 0], [0, 1, 0, 1]],
    }
    assert {array.dtype for array in batch.values()} == {np.dtype("int64")}


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 40), min_size=1, max_size=30).filter(any),
    st.integers(1, 24),
    st.sampled_from([{}, *({"split": False, "overlong": how} for how in ("split", "truncate"))]),
    st.sampled_from([np.uint16, np.int32, np.uint32, np.int64, np.uint64, list]),
    st.sampled_from([{}, {"compression": "lz4"}, {"shard_size": 400}]),
)
def test_every_token_comes_once(tmp_path_factory, lengths, size, manner, form, storing):
    path = tmp_path_factory.mktemp("rows")
    documents = write(path, lengths, form, **storing)
    rows = PackedSequences(RecordDataset(path), "tokens", size, pad_value=PAD, **manner)
    batch = joined(DataLoader(rows, batch_size=3))
    assert all(np.array_equal([row[key] for row in rows], batch[key]) for key in batch)
    pieces = [piece for row in rows for piece in pieces_of(row)]
    if not manner:
        assert [*itertools.chain(*pieces)] == [*itertools.chain(*documents)] and len(rows) == -(
            -sum(lengths) // size
        )
        assert all(any(set(piece) <= set(whole) for whole in documents) for piece in pieces)
    else:
        kept = [whole[:size] if manner["overlong"] == "truncate" else whole for whole in documents]
        cut = [whole[at : at + size] for whole in kept for at in range(0, len(whole), size)]
        assert sorted(pieces) == cut
    ids, positions = batch["input_ids"], batch["position_ids"]
    assert ((np.diff(positions) == 1) | (positions[:, 1:] == 0)).all() and not positions[:, 0].any()
    assert np.array_equal(batch["loss_mask"], (ids % 3 > 0) & (ids != PAD))
    assert np.array_equal(
        batch["labels"], np.where(batch["loss_mask"] & (positions > 0), ids, -100)
    )


def test_whole_documents_fill_their_rows(tmp_path):
    lengths = np.random.default_rng(0).lognormal(5, 1, 20_000).astype(int).clip(1, 1024)
    recordio.pack(
        [{"t": np.ones(length, np.uint8)} for length in lengths], tmp_path, shard_size="2MB"
    )
    rows = PackedSequences(RecordDataset(tmp_path), "t", 1024, split=False)
    assert sum(batch["input_ids"].sum() for batch in DataLoader(rows, 256)) == lengths.sum()
    assert lengths.sum() / (len(rows) * 1024) > 0.99


def test_a_long_document_is_refused_unless_it_may_be_cut(tmp_path):
    write(tmp_path, [3, 9, 4])
    with pytest.raises(ValueError, match=r'1 of the documents .* sample 1 has 9.*overlong="split"'):
        PackedSequences(RecordDataset(tmp_path), "tokens", 8, split=False)


def test_a_row_of_a_book_reads_only_its_own_part(tmp_path):
    book = np.arange(600_000, dtype=np.uint32)
    recordio.pack([{"t": book[:5]}, {"t": book}], tmp_path, shuffle=False)
    rows = PackedSequences(RecordDataset(tmp_path), "t", 100)
    flip(tmp_path / "part-00000", 1_200_000)
    assert rows[0]["input_ids"].tolist() == [*range(5), *range(95)]
    assert rows[5000]["input_ids"].tolist() == list(range(499_995, 500_095))
    with pytest.raises(recordio.CorruptRecordError, match="record 1"):
        rows[3000]


def test_stored_labels_and_other_fields_are_packed_beside_the_tokens(tmp_path):
    def record(ids):
        own = {"labels": [-100, -100, *ids[2:]], "weights": np.float32(ids) / 2}
        rest = {"words": list(map(str, ids)), "embedding": np.zeros(5), "text": "abc"}
        return {"input_ids": ids, "attention_mask": [1] * len(ids), **own, **rest}

    recordio.pack([record([1, 2, 3]), record([4, 5, 6, 7])], tmp_path, shuffle=False)
    dataset = RecordDataset(tmp_path)
    (row,) = PackedSequences(dataset, "input_ids", 8)
    assert list(row) == ["input_ids", "labels", "position_ids", "weights"]
    assert row["labels"].tolist() == [-100, -100, 3, -100, -100, 6, 7, -100]
    assert row["weights"].tolist() == [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 0]
    (alone,) = PackedSequences(dataset, "input_ids", 8, keys=["labels"])
    assert list(alone) == ["labels"] and np.array_equal(alone["labels"], row["labels"])
    with pytest.raises(ValueError, match="a key must be one of 'input_ids'"):
        PackedSequences(dataset, "input_ids", 8, keys=["ids"])


@pytest.mark.parametrize("name", ["loss_mask", "labels", "weights"])
def test_a_field_that_misses_a_token_is_refused(tmp_path, name):
    records = [{"t": [1] * n, name: [1] * (n - (n == 4))} for n in (2, 3, 4)]
    recordio.pack(records, tmp_path, shuffle=False)
    with pytest.raises(ValueError, match=f"'{name}' must have one number .* sample 2 has 3 for 4"):
        PackedSequences(RecordDataset(tmp_path), "t", 8)
    assert len(PackedSequences(RecordDataset(tmp_path, ["t"]), "t", 8)) == 2


def test_what_is_not_stored_token_ids_is_refused(tmp_path):
    record = {
        "t": [1],
        "text": "a",
        "floats": np.ones(2),
        "words": ["a"],
        "grid": np.ones((2, 2), int),
    }
    recordio.pack([record], tmp_path)
    dataset = RecordDataset(tmp_path)
    for field in ("text", "floats", "words", "grid"):
        with pytest.raises(ValueError, match=f"'{field}' is .* not a list or 1-D array of token"):
            PackedSequences(dataset, field, 4)
    with pytest.raises(recordio.RecordError, match="has no field 'tokens'"):
        PackedSequences(dataset, "tokens", 4)
    for other in ([record], RecordDataset(tmp_path, transform=str), MixedDataset([dataset], [1])):
        with pytest.raises(TypeError, match="packs records as they are stored"):
            PackedSequences(other, "t", 4)


def test_a_fraction_among_integers_is_not_rounded(tmp_path):
    recordio.pack([{"t": [1], "w": [1]}, {"t": [2], "w": [0.5]}], tmp_path, shuffle=False)
    with pytest.raises(recordio.RecordError, match="field 'w' of record 1 .* one dtype"):
        PackedSequences(RecordDataset(tmp_path), "t", 4)[0]


def test_subsets_concatenations_and_derived_datasets_are_packed(tmp_path):
    documents = write(tmp_path / "a", [3, 1, 4, 1, 5, 9, 2, 6])
    masks = [np.ones(len(documents[at]), bool) for at in (5, 2)]
    recordio.derive(tmp_path / "a", tmp_path / "b", keep=[5, 2], columns={"loss_mask": masks})
    first, second = RecordDataset(tmp_path / "a"), RecordDataset(tmp_path / "b")
    rows = PackedSequences(Subset(first + second, [9, 0, 8]), "tokens", 16, pad_value=PAD)
    (row,) = pickle.loads(pickle.dumps(rows))
    assert pieces_of(row) == [documents[2], documents[0], documents[5]]
    assert row["loss_mask"].tolist() == [True] * 4 + [False, True, True] + [True] * 9
    parts = [
        PackedSequences(it, "tokens", 9, pad_value=PAD, split=False)
        for it in random_split(first, [5, 3])
    ]
    assert sorted(piece for part in parts for row in part for piece in pieces_of(row)) == documents


@pytest.mark.parametrize("split", [True, False])
def test_a_stream_gives_the_same_rows_shard_by_shard(tmp_path, split):
    write(tmp_path, [5 + n % 7 for n in range(6000)], shard_size="60kB")
    plain = PackedSequences(RecordDataset(tmp_path), "tokens", 12, split=split)
    rows = PackedSequences(
        RecordStream(tmp_path, shuffle=True, window=500), "tokens", 12, split=split
    )
    loader = DataLoader(rows, batch_size=100)
    first, second = (joined(loader)["input_ids"] for _ in range(2))
    expected = joined(DataLoader(plain, batch_size=100))["input_ids"]
    assert sorted(first.tolist()) == sorted(second.tolist()) == sorted(expected.tolist())
    assert (first == second).all(1).mean() < 0.05 and len(loader) == -(-len(plain) // 100)
    assert (np.diff(first[:, 0]) > 0).mean() < 0.6
    assert len(set(first[:200, 0] * 10 // expected.max())) <= 5  # They are from a few shards.


def test_a_state_is_refused_by_other_rows_with_the_reason(tmp_path):
    def loader(name, *args, **options):
        return DataLoader(
            PackedSequences(RecordDataset(tmp_path / name), "tokens", *args, **options)
        )

    write(tmp_path / "a", [4, 4]), write(tmp_path / "b", [3, 5])
    state = loader("a", 8).state_dict()
    with pytest.raises(ValueError, match="saved with rows of 8 .* has rows of 9"):
        loader("a", 9).load_state_dict(state)
    with pytest.raises(ValueError, match="split=True.* has .*split=False"):
        loader("a", 8, split=False).load_state_dict(state)
    with pytest.raises(ValueError, match="from another dataset"):
        loader("b", 8).load_state_dict(state)


def test_flattened_rows_have_the_boundaries_of_flash_attention(tmp_path):
    write(tmp_path, [3, 2, 2])
    rows = PackedSequences(RecordDataset(tmp_path), "tokens", 4)
    (batch,) = DataLoader(rows, batch_size=2, collator=FlatteningCollator())
    assert batch["input_ids"].tolist() == [[0, 1, 2, 3, 4, 5, 6, 0]]
    assert batch["use_cache"] is False
    for side in "qk":
        assert batch[f"cu_seq_lens_{side}"].tolist() == [0, 3, 4, 5, 7, 8]
        assert batch[f"cu_seq_lens_{side}"].dtype == np.int32 and batch[f"max_length_{side}"] == 3


def test_rows_of_several_datasets_share_a_batch(tmp_path):
    write(tmp_path / "a", [3, 6, 2]), write(tmp_path / "b", [7, 1], list)
    members = [PackedSequences(RecordDataset(tmp_path / name), "tokens", 5) for name in "ab"]
    mix = MixedDataset(members, [1, 1], length=12)
    for batch in itertools.islice(DataLoader(mix, batch_size=12), 1):
        assert all(np.array_equal([row[key] for row in mix], batch[key]) for key in batch)


@pytest.mark.parametrize("reverse", [lambda at: -1 - at, lambda at: np.int32(3 - at)])
def test_a_wrapper_may_give_any_indices_that_a_dataset_takes(tmp_path, reverse):
    class Reversed(WrappedDataset):
        def map_indices(self, indices):
            return reverse(indices)

    documents = write(tmp_path, [3, 1, 4, 2])
    rows = PackedSequences(Reversed(RecordDataset(tmp_path)), "tokens", 10)
    assert pieces_of(rows[0]) == documents[::-1]


@pytest.mark.parametrize("split", [True, False])
def test_records_beyond_a_subclass_s_length_are_left_out(tmp_path, split):
    class FirstTwo(RecordDataset):
        def __len__(self):
            return 2

    documents = write(tmp_path, [4, 3, 2, 1])
    (row,) = PackedSequences(FirstTwo(tmp_path), "tokens", 10, split=split, pad_value=PAD)
    assert pieces_of(row) == documents[:2]


def test_a_row_needs_a_key(tmp_path):
    write(tmp_path, [3])
    with pytest.raises(ValueError, match="at least one key"):
        PackedSequences(RecordDataset(tmp_path), "tokens", 4, keys=[])


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("kind", [RecordDataset, RecordStream])
def test_empty_documents_make_no_rows(tmp_path, kind, split):
    write(tmp_path, [0, 0])
    rows = PackedSequences(kind(tmp_path), "tokens", 4, split=split)
    assert len(rows) == 0 and list(DataLoader(rows, batch_size=2, shuffle=True)) == []


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_mask_may_be_booleans_in_one_record_and_numbers_in_another(tmp_path, compression):
    records = [{"t": [5] * 400, "loss_mask": mask * 200} for mask in ([True, False], [0, 1])]
    recordio.pack(records, tmp_path, shuffle=False, compression=compression)
    (row,) = PackedSequences(RecordDataset(tmp_path), "t", 800)
    assert row["loss_mask"].tolist() == [True, False] * 200 + [False, True] * 200
