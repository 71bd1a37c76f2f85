import numpy as np
import pytest
from samples import damage_record, ids, pack_numbers

from loader import DataLoader, RandomSampler, RecordDataset, RecordStream, rng

OPENERS = [RecordDataset, RecordStream]


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize(
    ("records", "shards", "ranks"), [(103, 1, 4), (3, 1, 8), (21, 5, 2), (64, 16, 4), (1, 1, 2)]
)
def test_ranks_stay_in_step_and_count_each_record_once(tmp_path, opener, records, shards, ranks):
    dataset = opener(pack_numbers(tmp_path / "d", records, shards), ["id"])
    counted, sizes = [], set()
    for rank in range(ranks):
        options = {"batch_size": 5, "shuffle": True, "world_size": ranks, "rank": rank}
        masked = DataLoader(dataset, validity_mask=True, **options)
        steps = list(masked)
        assert len(steps) == len(masked)
        sizes.add(tuple(len(valid) for _, valid in steps))
        counted += ids([batch[valid]] for (batch,), valid in steps)
        assert ids(DataLoader(dataset, **options)) == ids(batch for batch, _ in steps)
        dropping = DataLoader(dataset, drop_last=True, **options)
        assert len(ids(dropping)) == 5 * len(dropping) == -(-records // ranks) // 5 * 5
    assert len(sizes) == 1
    assert sorted(counted) == list(range(records))


def test_a_streaming_rank_keeps_to_its_own_shards(tmp_path):
    folder = pack_numbers(tmp_path / "d", 1600, shards=16)
    for rank in range(4):
        stream = RecordStream(folder, ["id"], shuffle=True, window=100, world_size=4, rank=rank)
        assert len({number // 100 for (number,) in stream}) == 4


def test_the_world_comes_from_torchrun_unless_given(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    monkeypatch.setenv("RANK", "1")
    data = [(n,) for n in range(6)]
    assert ids(DataLoader(data)) == [1, 4]
    assert ids(DataLoader(data, world_size=1)) == [0, 1, 2, 3, 4, 5]
    assert ids(DataLoader(data, world_size=2, rank=0)) == [0, 2, 4]
    assert len(RandomSampler(data)) == 2
    # These may have split themselves already, and splitting again would lose samples.
    assert ids(DataLoader(data, [5, 2])) == [5, 2]
    assert len(ids(DataLoader(iter(data)))) == 6
    with pytest.raises(ValueError, match="only one"):
        DataLoader(data, RandomSampler(data, world_size=2, rank=0), world_size=4, rank=0)
    monkeypatch.setenv("RANK", "3")
    with pytest.raises(ValueError, match="RANK=3"):
        DataLoader(data)


def test_augmentation_does_not_depend_on_the_world_size():
    def draws(**world):
        batches = DataLoader(range(12), 2, lambda n: (n, rng().random()), shuffle=True, **world)
        return {pair for batch in batches for pair in zip(*batch, strict=True)}

    assert draws() == set().union(*(draws(world_size=3, rank=rank) for rank in range(3)))


@pytest.mark.parametrize("opener", OPENERS)
def test_skipping_keeps_ranks_in_step(tmp_path, opener):
    folder = pack_numbers(tmp_path / "d", 10)
    damage_record(folder, 3)
    options = {"on_error": "skip", "validity_mask": True, "world_size": 2}
    ranks = [list(DataLoader(opener(folder, ["id"]), rank=rank, **options)) for rank in range(2)]
    assert [len(steps) for steps in ranks] == [5, 5]
    counted = np.concatenate([batch[valid] for steps in ranks for (batch,), valid in steps])
    assert sorted(counted) == [0, 1, 2, 4, 5, 6, 7, 8, 9]
