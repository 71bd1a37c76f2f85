"""An endless mix keeps its shares, and uses each member up before it repeats a sample."""

import itertools
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio
from loader import DataLoader, MixedDataset, MixedStream, RecordDataset, RecordStream
from loader import transform as T

A, B = range(1000), range(-70, 0)


def encoded(pixels):
    return recordio.Image(cv2.imencode(".jpg", pixels)[1].tobytes())


def run(members, weights, steps, ranks=1, size=10, state=None):
    """The samples of all ranks in the mix's order, and the state after them."""
    by_rank = []
    for rank in range(ranks):
        loader = DataLoader(
            MixedStream(members, weights), batch_size=size, world_size=ranks, rank=rank
        )
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
        by_rank.append(np.array(list(itertools.islice(loader, steps))).ravel())
    return np.array(by_rank).T.ravel(), loader.state_dict()


def is_in_rounds(samples, size):
    rounds = [samples[at : at + size] for at in range(0, len(samples), size)]
    return all(len(set(own)) == len(own) for own in rounds)


def test_shares_are_exact_and_each_round_is_a_new_permutation():
    drawn, _ = run([A, B], [0.7, 0.3], 1000)
    assert ((drawn.reshape(-1, 10) >= 0).sum(1) == 7).all()
    rounds = drawn[drawn >= 0].reshape(7, 1000)
    assert (np.sort(rounds) == A).all() and (rounds[0] == rounds[1]).mean() < 0.02
    assert is_in_rounds(drawn[drawn < 0].tolist(), 70)


members = st.lists(st.tuples(st.integers(1, 9), st.integers(0, 5)), min_size=1, max_size=4)
legs = st.lists(
    st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(1, 5)), min_size=1, max_size=3
)


@given(members.filter(lambda m: any(w for _, w in m)), legs, st.integers(1, 30))
def test_the_order_is_the_same_at_any_world_size_and_batch_size(members, legs, change):
    ranges = [range(10 * n, 10 * n + size) for n, (size, _) in enumerate(members)]
    weights = {0: [weight for _, weight in members], change: [1] * len(members)}
    seen, state = [], None
    for leg in legs:
        drawn, state = run(ranges, weights, *leg, state)
        seen += drawn.tolist()
    assert seen == run(ranges, weights, 1, size=len(seen))[0].tolist()
    assert all(is_in_rounds([it for it in seen if it in member], len(member)) for member in ranges)


def test_weights_follow_a_schedule():
    drawn, _ = run([A, B], {0: [1, 0], 100: [1, 3], 500: [0, 1]}, 30, ranks=2)
    assert [(part < 0).sum() for part in np.split(drawn, [100, 500])] == [0, 300, 100]


def test_weights_change_on_resuming():
    before, state = run([A, B], [9, 1], 31, ranks=2)
    assert [count for _, count in state["taken"]] == [558, 62]
    after, _ = run([A, B], [1, 1], 40, ranks=3, state=state)
    assert (after < 0).sum() == 600
    drawn = np.concatenate([before, after])
    assert sorted(drawn[drawn >= 0][:1000]) == list(A) and is_in_rounds(
        drawn[drawn < 0].tolist(), 70
    )


def test_a_mix_resumes_at_once_after_a_trillion_samples():
    _, state = run([A, B], [7, 3], 1)
    drawn, state = run(
        [A, B], [7, 3], 700, state=state | {"taken": [[1, 7 * 10**11], [1, 3 * 10**11]]}
    )
    assert is_in_rounds(drawn[drawn >= 0].tolist(), 1000)
    assert state["taken"] == [[1, 7 * 10**11 + 4900], [1, 3 * 10**11 + 2100]]


def test_each_pass_goes_on_where_the_last_one_stopped():
    loader, seen = DataLoader(MixedStream([A, B], [1, 1]), batch_size=10, num_workers=2), []
    for epoch in range(3):
        loader.set_epoch(epoch)
        first = loader.peek()
        seen += itertools.islice(loader, 4)
        assert np.array_equal(first, seen[-4])
    assert np.concatenate(seen).tolist() == run([A, B], [1, 1], 12)[0].tolist()
    with pytest.raises(TypeError, match="endless"):
        len(loader)


def test_streams_keep_their_own_order_beside_datasets(tmp_path):
    for name, ids in (("a", A), ("b", B)):
        recordio.pack([{"id": n} for n in ids], tmp_path / name, shuffle=False, shard_size="4kB")
    mix = MixedStream(
        [RecordStream(tmp_path / "a", ["id"]), RecordDataset(tmp_path / "b", ["id"])], [2, 1]
    )
    drawn = np.concatenate(
        [ids for (ids,) in itertools.islice(DataLoader(mix, batch_size=300), 10)]
    )
    assert drawn[drawn >= 0].tolist() == [*A, *A] and is_in_rounds(drawn[drawn < 0].tolist(), 70)
    assert [it for (it,) in itertools.islice(mix, 100)] == drawn[:100].tolist()
    ((shuffled,),) = itertools.islice(DataLoader(mix, batch_size=1500, shuffle=True), 1)
    assert sorted(shuffled[shuffled >= 0]) == list(A) != shuffled[shuffled >= 0].tolist()


def test_a_second_pass_outside_our_loader_warns_that_it_repeats(recwarn):
    mix = MixedStream([A, B], [1, 1])
    first = next(iter(mix))
    assert not recwarn
    with pytest.warns(UserWarning, match="starts from its beginning"):
        assert next(iter(mix)) == first


def test_the_workers_and_ranks_of_torch_take_different_samples():
    data = pytest.importorskip("torch.utils.data")
    mixes = [MixedStream([A, B], [1, 1], world_size=2, rank=rank) for rank in range(2)]
    batches = [itertools.islice(data.DataLoader(mix, 5, num_workers=2), 4) for mix in mixes]
    assert sorted(np.concatenate(list(itertools.chain(*batches)))) == sorted(
        run([A, B], [1, 1], 4)[0]
    )


def test_what_cannot_be_mixed_is_refused():
    for error, message, datasets, weights in [
        (TypeError, "could not resume", [A, iter(B)], [1, 1]),
        (TypeError, "cannot be mixed again", [MixedDataset([A], [1])], [1]),
        (ValueError, "must start at 0", [A], {5: [1]}),
        (ValueError, "dataset 1 is empty", [A, []], {0: [1, 0], 9: [1, 1]}),
        (ValueError, "sequence of 2 numbers", [A, B], [1]),
    ]:
        with pytest.raises(error, match=message):
            MixedStream(datasets, weights)
    with pytest.raises(ValueError, match="from another dataset"):
        run([B, A], [1, 1], 1, state=run([A, B], [1, 1], 1)[1])


@pytest.mark.parametrize("kind", [MixedDataset, MixedStream])
@pytest.mark.parametrize("sides", [(4, 4), (4, 5)])
def test_a_batch_gathered_from_several_members_equals_its_samples(tmp_path, kind, sides):
    random, members = np.random.default_rng(0), []
    for number, side in enumerate(sides):
        images = random.integers(0, 255, (20, 24, 30, 3), np.uint8)
        records = [
            {
                "image": encoded(image),
                "x": image[0, :side],
                "y": 20 * number + at,
            }
            for at, image in enumerate(images)
        ]
        recordio.pack(records, tmp_path / f"base{number}")
        relabelled = {"y": np.arange(20) + 100 * number}
        recordio.derive(tmp_path / f"base{number}", tmp_path / str(number), columns=relabelled)
        members.append(tmp_path / str(number))
    crop = T.Compose([T.RandomResizedCrop(8), T.ToMode("CHW")])
    for fields, transform in ((["y", "x"], None), (["image", "y"], crop)):
        mix = kind([RecordDataset(path, fields) for path in members], [1, 2])
        options = {"batch_size": 16, "shuffle": True, "transform": transform}
        samples = DataLoader(mix, collate_fn=list, **options).peek()
        if len({np.shape(sample[1]) for sample in samples}) > 1:
            with pytest.raises(ValueError, match="cannot stack field 1"):
                DataLoader(mix, **options).peek()
            continue
        for at, column in enumerate(DataLoader(mix, **options).peek()):
            assert np.array_equal(column, [sample[at] for sample in samples])


def test_a_member_that_has_grown_is_refused():
    first = [1, 2]
    mix = MixedStream([first, B], [1, 1])
    first.append(3)
    with pytest.raises(RuntimeError, match="length has changed"):
        DataLoader(mix)
