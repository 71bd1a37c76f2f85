"""A user's own streams, samplers and datasets never cost a sample without a word."""

import itertools
import random
import time
import warnings

import numpy as np
import pytest
from samples import ids, pack_numbers

from loader import (
    DataLoader,
    Infinite,
    MapSampler,
    RandomSampler,
    RecordStream,
    get_worker_info,
    rng,
)

WORKERS = [{}, {"num_workers": 2, "worker_type": "thread"}, {"num_workers": 2}]


class Stream:
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def flat(batches):
    return np.concatenate(list(batches)).tolist()


@pytest.mark.parametrize("options", WORKERS)
@pytest.mark.parametrize("size", [1, 4])
def test_a_stream_may_reuse_its_buffers(options, size):
    def refilled():
        raw = bytearray(1)
        sample = {"x": np.zeros(1), "view": (np.frombuffer(memoryview(raw).toreadonly(), "u1"),)}
        for n in range(8):
            sample["x"][0] = sample["y"] = raw[0] = n
            yield sample

    batches = list(DataLoader(Stream(refilled), size, **options))
    rows = [zip(b["x"][:, 0], b["y"], b["view"][0][:, 0], strict=True) for b in batches]
    assert list(itertools.chain(*rows)) == [(n, n, n) for n in range(8)]


def test_a_stream_may_reuse_a_tensor():
    tensor = pytest.importorskip("torch").zeros(())
    assert flat(DataLoader((tensor.fill_(n) for n in range(5)), 2)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("options", WORKERS)
def test_skipping_does_not_transform_a_streams_sample_twice(options):
    def from_zero(sample):
        sample["label"] -= 1
        if sample["label"] == 2:
            raise ValueError("bad")
        return sample

    stream = ({"label": n} for n in range(1, 5))
    (batch,) = DataLoader(stream, 4, from_zero, on_error="skip", **options)
    assert batch["label"].tolist() == [0, 1, 3]


@pytest.mark.parametrize("role", ["dataset", "sampler"])
def test_a_used_up_iterator_is_no_empty_epoch(role):
    batches = DataLoader(**{"dataset": range(4), role: iter(range(4))}, batch_size=2)
    assert flat(batches) == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="used up"):
        list(batches)


def resumed(make):
    first, second = make(), make()
    begun = flat(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    return begun, second


def test_resuming_a_stream_that_does_not_repeat_itself_warns():
    unseeded = Stream(lambda: random.SystemRandom().sample(range(99), 99))
    _, batches = resumed(lambda: DataLoader(unseeded, 5))
    with pytest.warns(UserWarning, match="other samples than before"):
        list(batches)
    begun, batches = resumed(lambda: DataLoader(Stream(lambda: rng().permutation(99)), 5))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert sorted(begun + flat(batches)) == list(range(99))


def test_an_unused_iterator_does_not_cost_the_resumed_place():
    begun, batches = resumed(lambda: DataLoader(range(9), 2, True))
    unused = iter(batches)
    assert sorted(begun + flat(batches)) == list(range(9))
    with pytest.raises(RuntimeError, match="closed"):
        next(unused)


@pytest.mark.parametrize("role", ["dataset", "sampler"])
def test_splitting_an_order_drawn_from_a_global_generator_warns(role):
    source = Stream(lambda: np.random.permutation(8))
    batches = DataLoader(**{"dataset": range(8), role: source}, world_size=2, rank=0)
    with pytest.warns(UserWarning, match="global"):
        list(batches)


class Sharded:
    """Like the wrappers that make any of PyTorch's samplers distributed."""

    def __init__(self, sampler, rank):
        self.sampler, self.num_replicas, self.rank = sampler, 2, rank

    def __iter__(self):
        return itertools.islice(self.sampler, self.rank, None, 2)


class Backwards(MapSampler):
    def sample(self):
        return range(len(self.dataset))[::-1]


class Filtered(RecordStream):
    def __iter__(self):
        yield from super().__iter__()


def test_what_splits_itself_is_not_split_again(tmp_path):
    folder = pack_numbers(tmp_path / "d", 8)
    for rank in (0, 1):
        world = {"world_size": 2, "rank": rank}
        batches = DataLoader(range(8), Sharded(range(8), rank), **world)
        assert flat(batches) == list(range(rank, 8, 2))
        batches = DataLoader(Filtered(folder, ["id"], **world), **world)
        assert ids(batches) == list(range(4 * rank, 4 * rank + 4))


@pytest.mark.parametrize("sampler", [Sharded(range(9), 1), Backwards(range(9), 1, False, 9, 2, 1)])
def test_a_sampler_that_splits_itself_must_suit_the_loader(sampler):
    for size, rank in ((1, 0), (3, 1), (2, 0)):
        with pytest.raises(ValueError, match="give only one"):
            DataLoader(range(9), sampler, world_size=size, rank=rank)
    with pytest.raises(ValueError, match="validity_mask"):
        DataLoader(range(9), sampler, validity_mask=True)


def test_a_loader_made_before_its_job_began_is_refused(monkeypatch):
    early, whole = DataLoader(range(4)), DataLoader(range(4), world_size=1, rank=0)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(RuntimeError, match="init_process_group"):
        iter(early)
    assert flat(whole) == [0, 1, 2, 3]


def test_a_seed_that_cannot_reach_the_sampler_warns():
    with pytest.warns(UserWarning, match="Give the sampler"):
        DataLoader(range(9), Infinite(RandomSampler(range(9))), batch_size=2, seed=1)


@pytest.mark.parametrize("name", ["epoch", "_epoch"])
def test_set_epoch_on_a_users_sampler_is_followed(name):
    class ByEpoch:
        def set_epoch(self, epoch):
            setattr(self, name, epoch)

        def __iter__(self):
            yield getattr(self, name)

    sampler = ByEpoch()
    sampler.set_epoch(-1)
    batches = DataLoader(range(9), sampler)
    assert flat(batches) == [0]
    sampler.set_epoch(7)
    assert flat(batches) + flat(batches) == [7, 8]


def test_a_dataset_that_has_grown_is_refused():
    samples = [0, 1]
    batches = DataLoader(samples, shuffle=True)
    samples.append(2)
    with pytest.raises(RuntimeError, match="had 2 samples.*has 3"):
        iter(batches)


@pytest.mark.parametrize("name", ["dataset", "sampler", "transform", "batch_size", "collate_fn"])
def test_a_setting_cannot_be_replaced_to_no_effect(name):
    with pytest.raises(AttributeError, match="make a new"):
        setattr(DataLoader(range(3)), name, None)


def test_state_of_another_of_torchs_subsets_is_refused():
    data = pytest.importorskip("torch.utils.data")

    def fold(indices):
        return DataLoader(data.ConcatDataset([data.Subset(range(9), indices)]))

    fold([0, 1]).load_state_dict(fold([0, 1]).state_dict())
    with pytest.raises(ValueError, match="another dataset"):
        fold([2, 3]).load_state_dict(fold([0, 1]).state_dict())


def test_a_ready_made_batch_is_not_taken_for_its_keys():
    class Columns(list):
        def __getitems__(self, indices):
            return {"x": indices, "y": indices}

    with pytest.raises(TypeError, match="list of samples"):
        list(DataLoader(Columns(range(4)), 2))


def test_reading_a_stream_counts_as_reading():
    batches = DataLoader(time.sleep(0.01) or n for n in range(3))
    list(batches)
    assert batches.stats()["stage_seconds"]["read"] >= 0.03


def test_a_wrapped_record_stream_splits_among_our_workers(tmp_path):
    records = RecordStream(pack_numbers(tmp_path / "d", 21, shards=3), ["id"], shuffle=True)
    with DataLoader(Stream(lambda: records), 4, num_workers=2, parallel_stream=True) as batches:
        first, second = ids(batches), ids(batches)
    assert first != second and sorted(first) == sorted(second) == list(range(21))


def test_kept_workers_take_the_seed_of_a_loaded_state():
    def make(seed):
        return DataLoader([0], 1, lambda _: get_worker_info().seed, num_workers=1, seed=seed)

    with make(1) as saved, make(2) as other:
        state, expected = saved.state_dict(), flat(saved)
        assert flat(other) != expected
        other.load_state_dict(state)
        assert flat(other) == expected
