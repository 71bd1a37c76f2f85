"""No sample of a mix recurs before all of its member has been used."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loader import DataLoader, MixedDataset

OLD = json.loads((Path(__file__).parents[2] / "released" / "0.1.0" / "mix.json").read_text())


def flat(batches):
    return np.concatenate(list(batches)).tolist()


@pytest.mark.parametrize("length", [10**8, 10**15])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_long_mix_uses_a_member_up_before_it_repeats(shuffle, length):
    mix = MixedDataset([range(10_000), range(-1000, 0)], [1, 1], length=length)
    drawn = np.array(flat(itertools.islice(DataLoader(mix, 1000, shuffle), 21)))
    assert sorted(drawn[drawn >= 0][:10_000]) == list(range(10_000))
    assert sorted(drawn[drawn < 0][1000:2000]) == list(range(-1000, 0))


members = st.lists(st.tuples(st.integers(1, 9), st.integers(0, 5)), min_size=1, max_size=4)


@given(members.filter(lambda m: any(w for _, w in m)), st.integers(1, 40), st.booleans())
def test_every_round_of_every_member_is_a_permutation(members, length, shuffle):
    ranges = [range(10 * n, 10 * n + size) for n, (size, _) in enumerate(members)]
    mix = MixedDataset(ranges, [weight for _, weight in members], length=length)
    batches = DataLoader(mix, 7, shuffle)
    drawn = flat([*batches, *batches, *batches])
    for member, (size, weight) in zip(ranges, members, strict=True):
        own = [sample for sample in drawn if sample in member]
        assert abs(len(own) / 3 - length * weight / sum(w for _, w in members)) <= 1
        rounds = [own[at : at + size] for at in range(0, len(own), size)]
        assert all(len(set(samples)) == len(samples) for samples in rounds)


def test_every_rank_gets_each_member_and_seeds_give_other_orders():
    mix = MixedDataset([range(100), range(-30, 0)], [1, 1], length=2000)
    for rank in range(2):
        drawn = np.array(flat(DataLoader(mix, 100, world_size=2, rank=rank)))
        assert 0.45 < (drawn < 0).mean() < 0.55
    one, other = (np.array(flat(DataLoader(mix, 100, True, seed=seed))) for seed in (1, 2))
    assert sorted(one) == sorted(other) and (one == other).mean() < 0.05


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_state_of_the_first_release_finishes_its_epoch_in_the_old_order(shuffle):
    def make():
        return DataLoader(MixedDataset([range(9), range(-4, 0)], [1, 1], length=30), 5, shuffle)

    saved, first, second, fresh = OLD[str(shuffle)], make(), make(), make()
    first.load_state_dict(saved["state"])
    begun = flat([next(iter(first))])
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert begun + flat(second) == saved["then"]
    fresh.set_epoch(2)
    assert flat(second) == flat(fresh)
