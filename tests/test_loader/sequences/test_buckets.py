"""Batches of like length, whose number is fixed and whose samples each come once."""

import itertools
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio
from loader import (
    BucketSampler,
    Collator,
    DataLoader,
    Infinite,
    RecordDataset,
    Subset,
)

TEXT = np.random.default_rng(0).lognormal(5.5, 1, 20_000).astype(int).clip(1, 4096)


def encoded(pixels):
    return recordio.Image(cv2.imencode(".png", pixels)[1].tobytes())


def run(lengths, limits, ranks, state=None, steps=None, **options):
    """Each step's batches without their repeats, and the state after them."""
    by_rank, data = [], range(len(lengths))
    for rank in range(ranks):
        sampler = BucketSampler(data, lengths, **limits)
        loader = DataLoader(
            data, sampler, validity_mask=True, world_size=ranks, rank=rank, **options
        )
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        by_rank.append([batch[valid].tolist() for batch, valid in itertools.islice(loader, steps)])
    return list(zip(*by_rank, strict=True)), loader.state_dict()


def batches_in(steps):
    return sorted(batch for step in steps for batch in step if batch)


limits = st.sampled_from(
    [{"max_tokens": 60}, {"batch_size": 3}, {"max_tokens": 90, "batch_size": 4}]
)
stops = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 3)), max_size=3)


@given(st.lists(st.integers(0, 60), max_size=60), limits, stops, st.integers(1, 4))
def test_the_batches_are_the_same_through_any_changes_of_world_size(lengths, limits, stops, last):
    expected = batches_in(run(lengths, limits, 1)[0])
    assert sorted([*itertools.chain(*expected)]) == list(range(len(lengths)))
    for batch in expected:
        assert len(batch) <= limits.get("batch_size", 99)
        assert len(batch) * max(lengths[at] for at in batch) <= limits.get("max_tokens", 999)
    seen, state = [], None
    for ranks, count in [*stops, (last, None)]:
        if not (state and (state["at_end"] or state["epoch"])):
            steps, state = run(lengths, limits, ranks, state, count)
            seen += steps
    assert batches_in(seen) == expected


def test_epochs_differ_but_have_one_length_and_little_padding():
    sampler = BucketSampler(TEXT, TEXT, max_tokens=16_384)
    first, second = list(sampler), list(sampler)
    assert len(first) == len(second) == len(sampler)
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 10
    assert TEXT.sum() / (len(first) * 16_384) > 0.9
    longest = [TEXT[batch].max() for batch in first]
    assert abs(np.corrcoef(longest, range(len(first)))[0, 1]) < 0.15
    loader = DataLoader(np.arange(len(TEXT)), BucketSampler(TEXT, TEXT, max_tokens=16_384))
    assert [batch.tolist() for batch in loader] == first and len(loader) == len(first)
    assert list(BucketSampler(TEXT, TEXT, max_tokens=16_384, seed=1)) != first


def test_the_ranks_of_a_step_have_batches_of_like_cost():
    steps, _ = run(TEXT, {"batch_size": 16}, 4)
    costs = np.array([[TEXT[batch].max() for batch in step] for step in steps[:-1]])
    assert costs.sum() / (4 * costs.max(1).sum()) > 0.97


def test_drop_last_drops_other_samples_in_each_epoch():
    data = range(103)
    samplers = [
        BucketSampler(data, data, batch_size=5, drop_last=True, world_size=3, rank=n)
        for n in range(3)
    ]
    dropped = []
    for _ in range(20):
        batches = [batch for sampler in samplers for batch in sampler]
        assert len(batches) == 18 and set(map(len, batches)) == {5}
        dropped.append(set(data) - set(itertools.chain(*batches)))
    assert not set.intersection(*dropped)


def test_an_endless_sampler_resumes_in_a_later_epoch():
    def loader():
        return DataLoader(range(30), Infinite(BucketSampler(range(30), range(30), batch_size=4)))

    first, second = loader(), loader()
    batches = iter(first)
    list(itertools.islice(batches, 11))
    second.load_state_dict(first.state_dict())
    rest = [[batch.tolist() for batch in itertools.islice(it, 9)] for it in (batches, second)]
    assert rest[0] == rest[1]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    path = tmp_path_factory.mktemp("clips")
    records = [
        {
            "tokens": [7] * n,
            "stereo": np.zeros((2, 100 * n), np.int16),
            "frames": np.zeros((n, 80), np.float32),
            "seconds": n / 4,
            "picture": encoded(np.zeros((10 * (1 + n % 2), 5 * n * (1 + n % 2), 3), np.uint8)),
            "file": b"x",
        }
        for n in (1, 8, 2, 7, 1, 8, 2, 7)
    ]
    recordio.pack(records, path, shuffle=False)
    return RecordDataset(path)


@pytest.mark.parametrize(
    ("field", "limits"),
    [
        ("tokens", {"max_tokens": 16, "batch_size": 2}),
        ("stereo", {"max_tokens": 1600, "batch_size": 2}),
        ("frames", {"batch_size": 2}),
        ("seconds", {"max_tokens": 4.5, "batch_size": 2}),
        ("picture", {"batch_size": 2}),
    ],
)
def test_lengths_come_from_the_stored_shapes(clips, field, limits):
    assert list(BucketSampler(clips, field, shuffle=False, **limits)) == [
        [1, 5],
        [3, 7],
        [2, 6],
        [0, 4],
    ]
    some = Subset(clips + clips, [8, 1, 4, 13])
    assert list(BucketSampler(some, field, shuffle=False, **limits)) == [[1, 3], [0, 2]]


def test_the_budget_holds_once_lengths_are_rounded_up():
    dataset = [(np.ones(length),) for length in range(1, 9)]
    sampler = BucketSampler(dataset, range(1, 9), max_tokens=16, pad_to_multiple_of=8)
    loader = DataLoader(dataset, sampler, collator=Collator("pad", pad_to_multiple_of=8))
    assert [tokens.shape for (tokens,) in loader] == [(2, 8)] * 4


def test_what_cannot_be_bucketed_is_refused(clips):
    for error, message, dataset, field, limits in [
        (
            ValueError,
            "sample 1 has a length of 8, and a batch holds 7",
            clips,
            "tokens",
            {"max_tokens": 7},
        ),
        (ValueError, "holds images", clips, "picture", {"max_tokens": 7}),
        (ValueError, "has no length. Name a field", clips, "file", {"max_tokens": 7}),
        (ValueError, "at most 2.32 samples", range(2**32 + 1), [1], {"batch_size": 2}),
        (ValueError, "needs max_tokens", clips, "tokens", {}),
        (ValueError, "needs one length", clips, [1, 2], {"batch_size": 2}),
        (ValueError, "needs one length", [0], [np.nan], {"batch_size": 2}),
        (TypeError, "give each sample's length", [{"t": [1]}], "t", {"batch_size": 2}),
    ]:
        with pytest.raises(error, match=message):
            BucketSampler(dataset, field, **limits)
    with pytest.raises(ValueError, match="give batch_size to it alone"):
        DataLoader(clips, BucketSampler(clips, "tokens", max_tokens=8), batch_size=2)


def test_a_state_is_refused_by_another_budget():
    _, state = run([1, 2, 3], {"max_tokens": 6}, 1, steps=1)
    with pytest.raises(ValueError, match="saved with .*max_tokens=6.* has .*max_tokens=7"):
        run([1, 2, 3], {"max_tokens": 7}, 1, state)


class Subclassed(BucketSampler):
    pass


def test_drop_last_never_regroups_the_batches_of_a_subclass():
    lengths = [50, 50, 50, 1, 1, 1, 1, 1]
    sampler = Subclassed(lengths, lengths, max_tokens=50, batch_size=4)
    with pytest.raises(ValueError, match="give it to the sampler"):
        DataLoader(lengths, sampler, drop_last=True)
    sampler = Subclassed(lengths, lengths, max_tokens=50, batch_size=4, drop_last=True)
    assert sorted(map(len, DataLoader(lengths, sampler, drop_last=True))) == [1, 1, 1, 4]


def test_a_subclass_that_misses_the_seed_or_the_ranks_says_so(monkeypatch):
    sampler = Subclassed(TEXT, TEXT, batch_size=4)
    with pytest.warns(UserWarning, match="seed does not reach") as caught:
        DataLoader(TEXT, sampler, seed=1)
    assert caught[0].filename == __file__
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "0")
    with pytest.raises(RuntimeError, match="before the job's ranks were known"):
        DataLoader(TEXT, sampler)


def test_an_empty_dataset_has_no_batches():
    assert list(DataLoader([], BucketSampler([], [], batch_size=2))) == []
