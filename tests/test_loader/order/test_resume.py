import itertools
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import IMAGE_FIELDS, digests, ids, pack_images, pack_numbers, training_transform

from loader import (
    ArrayDataset,
    DataLoader,
    Infinite,
    MixedDataset,
    RandomSampler,
    RecordDataset,
    RecordStream,
    WeightedRandomSampler,
    rng,
)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("resume") / "images", 11)


class OwnSampler:
    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter(np.random.default_rng(self.epoch).permutation(11))


class OwnStream:
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        return (self.dataset[index] for index in rng().permutation(11))


SETUPS = {
    "shuffled": lambda folder, data: {"dataset": data, "shuffle": True},
    "stream": lambda folder, data: {"dataset": RecordStream(folder, IMAGE_FIELDS, shuffle=True)},
    "weighted": lambda folder, data: {
        "dataset": data,
        "sampler": WeightedRandomSampler(range(11), 11, seed=4),
    },
    "mix": lambda folder, data: {"dataset": MixedDataset([data, data], [1, 2], length=11)},
    "own sampler": lambda folder, data: {"dataset": data, "sampler": OwnSampler()},
    "own stream": lambda folder, data: {"dataset": OwnStream(data)},
}


def through_json(state):
    return json.loads(json.dumps(state))


@pytest.mark.parametrize("setup", SETUPS)
def test_resuming_at_any_step_continues_exactly(images, setup):
    def make(**options):
        arguments = SETUPS[setup](images, RecordDataset(images, IMAGE_FIELDS))
        return DataLoader(**arguments, batch_size=4, transform=training_transform(), **options)

    first, batches, saved = make(num_workers=2, seed=9), [], []
    for _ in range(3):
        saved.append((len(batches), first.state_dict()))  # Also after the previous loop.
        for batch in first:
            batches += digests([batch])
            saved.append((len(batches), first.state_dict()))
    assert len(batches) == 9
    workers = itertools.cycle(
        [{}, {"num_workers": 3}, {"num_workers": 1, "worker_type": "process"}]
    )
    for (done, state), options in zip(saved, workers, strict=False):
        with make(**options) as resumed:
            resumed.load_state_dict(through_json(state))
            assert resumed.state_dict() == state
            assert resumed.epoch == done // 3
            rest = [digests(resumed) for _ in range(resumed.epoch, 3)]
        assert list(itertools.chain(*rest)) == batches[done:]


@pytest.mark.parametrize("steps", [1, 3])
def test_set_epoch_after_loading_keeps_the_place(steps):
    first, second = (DataLoader(range(6), 2, True) for _ in range(2))
    first.set_epoch(4)
    begun = list(itertools.islice(first, steps))
    second.load_state_dict(first.state_dict())
    second.set_epoch(4)
    assert sorted(np.concatenate([*begun, *second])) == list(range(6))
    assert len(list(second)) == 3


def test_an_infinite_sampler_resumes_in_a_later_epoch():
    first, second = (DataLoader(range(5), Infinite(RandomSampler(range(5), 2))) for _ in range(2))
    batches = iter(first)
    list(itertools.islice(batches, 7))
    second.load_state_dict(first.state_dict())
    assert second.epoch == 2
    for expected, batch in itertools.islice(zip(batches, second, strict=True), 7):
        np.testing.assert_array_equal(batch, expected)


def test_resuming_deep_in_a_huge_epoch_replays_nothing():
    batches = DataLoader(range(10**12), 4, True)
    batches.load_state_dict({**batches.state_dict(), "taken": [[1, 10**12 - 6]]})
    assert list(map(len, batches)) == [4, 2]


def test_state_of_other_data_or_another_order_is_refused(tmp_path):
    one, other = pack_numbers(tmp_path / "a", 9), pack_numbers(tmp_path / "b", 9, first=1)
    pairs = [
        (RecordDataset(one), RecordDataset(other)),
        (RecordStream(one), RecordStream(other)),
        (ArrayDataset(np.arange(9)), ArrayDataset(np.arange(1, 10))),
        ([(1, "a")], [(1, "b")]),
    ]
    for first, second in pairs:
        with pytest.raises(ValueError, match="another dataset"):
            DataLoader(second).load_state_dict(DataLoader(first).state_dict())
    state = DataLoader(RecordDataset(one)).state_dict()
    DataLoader(RecordDataset(one.rename(tmp_path / "moved"))).load_state_dict(state)
    with pytest.raises(ValueError, match="SequentialSampler.*RandomSampler"):
        DataLoader(RecordDataset(tmp_path / "moved"), shuffle=True).load_state_dict(state)


def test_a_sampler_that_does_not_repeat_itself_cannot_resume():
    class Unseeded:
        def __iter__(self):
            return iter(random.SystemRandom().sample(range(1000), 1000))

    first, second = (DataLoader(range(1000), Unseeded(), batch_size=20) for _ in range(2))
    next(iter(first))
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="cannot resume: Unseeded"):
        list(second)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"epoch": -1},
        {"taken": [[0, 1]]},
        {"taken": 3},
        {"seed": "a"},
        {"trace": [1]},
    ],
)
def test_a_damaged_state_is_refused(change):
    batches = DataLoader(range(3))
    with pytest.raises(ValueError, match="cannot load this loader state"):
        batches.load_state_dict({**batches.state_dict(), **change})


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return pack_numbers(tmp_path_factory.mktemp("resume") / "numbers", 103, shards=2)


legs = st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5), st.integers(0, 6)), max_size=4)


@given(st.sampled_from(["dataset", "stream", "own sampler", "own stream"]), legs, st.integers(1, 8))
def test_world_sizes_may_change_again_and_again(numbers, kind, legs, last_world):
    def make(**options):
        if kind == "stream":
            return DataLoader(RecordStream(numbers, ["id"], shuffle=True, window=20), **options)
        if kind == "own stream":
            return DataLoader(((n,) for n in range(103)), **options)
        order = {"shuffle": True} if kind == "dataset" else {"sampler": range(102, -1, -1)}
        return DataLoader(RecordDataset(numbers, ["id"]), **order, **options)

    state, seen = None, []
    for world_size, batch_size, steps in [*legs, (last_world, 3, None)]:
        if kind == "own sampler":
            batch_size = 3  # A replayed sampler must make the same batches.
        states, counts = [], set()
        for rank in range(world_size):
            batches = make(
                batch_size=batch_size, world_size=world_size, rank=rank, validity_mask=True
            )
            if state:
                batches.load_state_dict(through_json(state))
                batches.set_epoch(0)
            taken = list(itertools.islice(batches, steps))
            seen += ids([batch[valid]] for (batch,), valid in taken)
            counts.add(len(taken))
            states.append(batches.state_dict())
        assert len(counts) == 1
        assert all(other == states[0] for other in states)
        state = states[0]
        if state["epoch"]:
            break
    assert sorted(seen) == list(range(103))
