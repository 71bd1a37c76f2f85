import collections
import itertools
import json

import numpy as np
import pytest

import loader
from loader import (
    BatchSampler,
    DataLoader,
    Infinite,
    MapSampler,
    RandomSampler,
    ReplacementSampler,
    SequentialSampler,
    StreamSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)


def flat(batches):
    return [index for batch in batches for index in batch]


def test_megengine_golden_cases(golden):
    cases = json.loads((golden / "megengine_samplers.json").read_text())["cases"]
    assert len(cases) == 19
    for case in cases:
        sampler = getattr(loader, case["sampler"])(range(case["dataset_len"]), **case["kwargs"])
        assert len(sampler) == case["len"], case
        for expected in case["epochs"]:
            batches = list(sampler)
            assert list(map(len, batches)) == list(map(len, expected)), case
            if case["sampler"] == "SequentialSampler":
                assert batches == expected


def test_batch_sampler_regroups_lists_and_single_indices():
    expected = [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9]]
    for inner in (SequentialSampler(range(10)), SequentialSampler(range(10), 4), range(10)):
        sampler = BatchSampler(inner, batch_size=3, drop_last=False)
        assert list(sampler) == expected
        assert len(sampler) == 4
        assert list(BatchSampler(inner, 3, True)) == expected[:3]
    assert len(BatchSampler(SequentialSampler(range(10), 4, True), 3)) == 3


@pytest.mark.parametrize("size", [0, 1, 2, 3, 10, 255, 256, 257, 2**16 - 1, 2**16, 2**16 + 1])
def test_every_epoch_is_a_permutation(size):
    sampler = RandomSampler(range(size), 1000)
    for _ in range(2):
        assert sorted(flat(sampler)) == list(range(size))


def test_orders_differ_by_epoch_and_by_seed_and_repeat():
    sampler = RandomSampler(range(100), 100, seed=0)
    passes = [tuple(flat(sampler)) for _ in range(3)]
    other_seed = tuple(flat(RandomSampler(range(100), 100, seed=1)))
    assert len({*passes, other_seed}) == 4
    sampler.set_epoch(1)
    assert tuple(flat(sampler)) == passes[1]


def test_shuffles_are_even():
    sampler = RandomSampler(range(4), 4)
    counts = collections.Counter(tuple(flat(sampler)) for _ in range(1200))
    assert len(counts) == 24
    assert sum((count - 50) ** 2 / 50 for count in counts.values()) < 50  # Chi-squared, 23 degrees.
    order = np.array(flat(RandomSampler(range(100_000), 10_000)))
    table, _, _ = np.histogram2d(order[:-1], order[1:], bins=20)
    assert ((table - 250) ** 2 / 250).sum() < 480  # 361 degrees.


def test_a_huge_dataset_needs_no_table():
    for size in (10**9, 10**15):
        batch = next(iter(RandomSampler(range(size), 256)))
        assert len(set(batch)) == 256
        assert size / 2 < max(batch) < size


def test_ranks_share_one_permutation():
    shares = [flat(RandomSampler(range(10), 3, world_size=3, rank=rank)) for rank in range(3)]
    dealt = flat(zip(*shares, strict=True))
    assert dealt[:10] == flat(RandomSampler(range(10)))
    assert dealt[10:] == dealt[:2]


def test_indices_may_be_an_array_and_set_the_length():
    indices = np.array([7, 3, 9])
    assert list(SequentialSampler(range(10), np.int64(2), indices=indices)) == [[7, 3], [9]]
    assert len(RandomSampler(range(10), 2, indices=indices)) == 2
    assert sorted(flat(SubsetRandomSampler(indices))) == [3, 7, 9]


def test_weights_set_the_shares():
    weights = [1, 0, 3, 6]
    for sampler in (
        ReplacementSampler(range(4), 100, num_samples=20_000, weights=np.array(weights)),
        WeightedRandomSampler(weights, 20_000),
    ):
        shares = np.bincount(flat(sampler)) / 20_000
        assert shares[1] == 0
        np.testing.assert_allclose(shares, [0.1, 0, 0.3, 0.6], atol=0.015)


def test_weighted_draws_without_replacement():
    sampler = loader.WeightedSampler([1, 0, 3, 16], 3, replacement=False, batch_size=3)
    epochs = [flat(sampler) for _ in range(300)]
    assert all(sorted(epoch) == [0, 2, 3] for epoch in epochs)
    assert 215 < sum(epoch[0] == 3 for epoch in epochs) < 265


def test_pytorch_keywords_of_random_sampler():
    longer = flat(RandomSampler(data_source=range(5), num_samples=12))
    assert sorted(longer[:5]) == sorted(longer[5:10]) == list(range(5))
    assert len(longer) == 12
    assert 50 < len(set(flat(RandomSampler(range(100), replacement=True)))) < 80


def test_infinite_runs_through_epochs_keeping_short_batches():
    endless = Infinite(RandomSampler(range(5), 2, seed=7))
    batches = [next(endless) for _ in range(6)]
    assert list(map(len, batches)) == [2, 2, 1, 2, 2, 1]
    assert flat(batches[:3]) != flat(batches[3:])
    assert (len(endless), endless.batch_size) == (2**63 - 1, 2)
    loaded = DataLoader(range(5), Infinite(RandomSampler(range(5), 2, seed=7)))
    assert [batch.tolist() for batch in itertools.islice(loaded, 6)] == batches
    with pytest.raises(ValueError, match="yields nothing"):
        next(Infinite(SequentialSampler([])))


def test_stream_sampler_counts_up():
    assert list(itertools.islice(StreamSampler(2), 2)) == [[0, 1], [2, 3]]


def test_a_map_sampler_subclass_writes_only_sample():
    class Backwards(MapSampler):
        def sample(self):
            return list(reversed(range(len(self.dataset))))

    sampler = Backwards(range(5), 2, world_size=2, rank=1)
    assert list(sampler) == [[3, 1], [4]]
    assert [batch.tolist() for batch in DataLoader(range(5), sampler)] == [[3, 1], [4]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SequentialSampler(range(3), 0), "batch_size"),
        (lambda: RandomSampler(range(3), True), "batch_size"),
        (lambda: SequentialSampler(range(3), drop_last=1), "drop_last"),
        (lambda: SequentialSampler(range(3), world_size=2, rank=2), "rank"),
        (lambda: SequentialSampler(range(3), world_size=2), "needs a rank"),
        (lambda: SequentialSampler(range(3), indices=[0.5]), "integers"),
        (lambda: ReplacementSampler(range(3), weights=[1, 2]), "3 numbers"),
        (lambda: ReplacementSampler(range(2), weights=[0, 0]), "not all zero"),
        (lambda: ReplacementSampler(range(2), num_samples=0), "num_samples"),
        (lambda: WeightedRandomSampler([1, 0], 2, replacement=False), "1 non-zero"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
