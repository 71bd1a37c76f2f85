"""Which epoch a pass is, whatever else has been done to the loader."""

import copy
import itertools
import pickle
import random
import signal
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from samples import damage_record, ids, pack_numbers

from loader import (
    DataLoader,
    Infinite,
    MapSampler,
    RandomSampler,
    RecordDataset,
    RecordStream,
    get_worker_info,
    rng,
)


def flat(batches):
    return np.concatenate(list(batches)).tolist()


def orders(count, **options):
    batches = DataLoader(range(20), 4, True, **options)
    return [flat(batches) for _ in range(count)]


def test_an_iterator_that_gave_nothing_uses_no_epoch():
    batches = DataLoader(range(20), 4, True)
    iter(batches)
    unused = iter(batches)
    assert (batches.epoch, flat(batches), flat(unused)) == (0, *orders(2))


def test_an_unused_iterator_leaves_kept_processes_alone():
    with DataLoader(range(2), 1, lambda _: threading.get_native_id(), num_workers=1) as batches:
        first = flat(batches)
        iter(batches)
        assert flat(batches) == first


@pytest.mark.parametrize("before", [0, 1])
def test_batches_count_when_set_epoch_follows_iter(before):
    batches, resumed = (DataLoader(range(20), 4, True) for _ in range(2))
    iterator = iter(batches)
    begun = list(itertools.islice(iterator, before))
    batches.sampler.set_epoch(3)
    begun += itertools.islice(iterator, 2)
    resumed.load_state_dict(batches.state_dict())
    assert flat([*begun, *resumed]) == orders(4)[0 if before else 3]
    list(iterator)
    assert flat(batches) == orders(5)[3 if before else 4]


class Wrapping:
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        return iter(self.stream)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("wrap", [lambda stream: stream, Wrapping])
def test_peek_changes_nothing(tmp_path, wrap, workers):
    folder = pack_numbers(tmp_path / "d", 20)

    def make():
        stream = wrap(RecordStream(folder, ["id"], shuffle=True))
        return DataLoader(stream, 4, lambda x: (x[0] + rng().random(),), num_workers=workers)

    plain, peeked = make(), make()
    for _ in range(3):
        state, expected = peeked.state_dict(), ids(plain)
        assert ids([peeked.peek(), peeked.peek()]) == expected[:4] * 2
        assert peeked.state_dict() == state
        assert ids(peeked) == expected
    assert peeked.stats()["batches"] == 15


def test_peek_refuses_what_it_cannot_put_back():
    with pytest.raises(TypeError, match="read twice"):
        DataLoader(n for n in range(3)).peek()
    with pytest.raises(ValueError, match="no batch"):
        DataLoader([]).peek()


def test_peek_leaves_a_users_iterator_and_generator_as_they_were():
    class Drawing:
        generator = None

        def __iter__(self):
            return iter(self.generator.sample(range(8), 8))

    sampler = Drawing()
    sampler.generator = random.Random(1)
    for batches in (
        DataLoader(Wrapping(iter(range(8))), 4),
        DataLoader(range(8), sampler, batch_size=4),
    ):
        first, whole = batches.peek().tolist(), flat(batches)
        assert (first, sorted(whole)) == (whole[:4], list(range(8)))


def test_a_stream_within_one_that_the_loader_splits_is_not_split_twice(tmp_path, monkeypatch):
    folder, seen = pack_numbers(tmp_path / "d", 12), []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in range(2):
        monkeypatch.setenv("RANK", str(rank))
        stream = Wrapping(RecordStream(folder, ["id"], shuffle=True))
        seen += ids(DataLoader(stream, 2, world_size=2, rank=rank))
    assert sorted(seen) == list(range(12))
    stream = Wrapping(RecordStream(folder, ["id"], world_size=2, rank=1))
    with pytest.raises(ValueError, match="Leave those two out"):
        list(DataLoader(stream, 2, world_size=2, rank=1))


def test_a_rank_that_leaves_a_pass_early_is_warned():
    batches = DataLoader(range(20), 4, True, world_size=2, rank=0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        batches.peek()
        next(iter(batches))
        batches.set_epoch(1)
        next(iter(batches))
    with pytest.warns(UserWarning, match=r"loader\.peek\(\)") as caught:
        list(batches)
    assert caught[0].filename == __file__


def test_a_subclassed_sampler_made_before_its_job_is_refused(monkeypatch):
    class Backwards(MapSampler):
        def sample(self):
            return range(3, -1, -1)

    sampler = Backwards(range(4))
    early = DataLoader(range(4), sampler)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    for use in (lambda: iter(early), lambda: DataLoader(range(4), sampler)):
        with pytest.raises(RuntimeError, match="init_process_group"):
            use()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_loader_goes_on_with_the_next_epoch(clone):
    with DataLoader(range(20), 4, True, num_workers=1, seed=5) as batches:
        list(batches)
        assert flat(clone(batches)) == flat(batches) == orders(2, seed=5)[1]


class ShuffledBySeed:
    def __iter__(self):
        info = get_worker_info()
        order = random.Random(info.seed - info.id).sample(range(20), 20)
        return iter(order[info.id :: info.num_workers])


@pytest.mark.parametrize("persistent", [False, True])
def test_a_workers_seed_differs_by_epoch_and_resumes(persistent):
    def make():
        options = {"parallel_stream": True, "persistent_workers": persistent}
        return DataLoader(ShuffledBySeed(), 2, num_workers=2, **options)

    with make() as batches, make() as resumed:
        epochs = [flat(batches) for _ in range(3)]
        assert len(set(map(tuple, epochs))) == 3
        assert all(sorted(epoch) == list(range(20)) for epoch in epochs)
        batches.set_epoch(2)
        begun = flat(itertools.islice(batches, 3))
        state = batches.state_dict()
        resumed.load_state_dict(state)
        assert begun + flat(resumed) == epochs[2]
        del state["orders"]  # As 0.1.0 saved it, whose every epoch had the first one's seed.
        resumed.load_state_dict(state)
        assert flat(resumed) == epochs[0][6:]


class Seeded:
    """Like MONAI's datasets, whose worker_init_fn seeds a generator that they hold."""

    setups = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.array([self.setups, self.generator.random()])


def seed_the_dataset(_):
    info = get_worker_info()
    info.dataset.generator = random.Random(info.seed)
    info.dataset.setups += 1


def test_worker_init_fn_runs_on_a_fresh_dataset_each_epoch():
    batches = DataLoader(Seeded(), 2, num_workers=2, worker_init_fn=seed_the_dataset)
    setups, draws = np.concatenate([*batches, *batches, *batches]).T
    assert (set(setups), len(set(draws))) == ({1}, 12)


@pytest.mark.parametrize("own", [False, True])
def test_one_bad_record_does_not_stop_an_endless_sampler(tmp_path, own):
    damage_record(pack_numbers(tmp_path / "d", 4), 2)
    dataset = RecordDataset(tmp_path / "d", ["id"])
    sampler = Infinite([[0, 1, 2, 3]] if own else RandomSampler(dataset, 4))
    batches = DataLoader(dataset, sampler, on_error="skip", max_skipped=1)
    assert sorted(ids(itertools.islice(batches, 150))) == sorted([0, 1, 3] * 150)


def test_the_cap_on_skipping_is_for_each_epoch_of_an_endless_sampler():
    def fail_anew(number):
        if number == 0:
            raise ValueError(rng().random())
        return number

    sampler = Infinite(RandomSampler(range(3), 3))
    batches = DataLoader(range(3), sampler, fail_anew, on_error="skip", max_skipped=1)
    assert sorted(flat(itertools.islice(batches, 5))) == [1] * 5 + [2] * 5


def test_an_interrupt_at_any_call_within_next_counts_no_lost_batch():
    """Python runs a signal's handler where a function is entered, or a built-in one returns."""
    for moment in itertools.count():
        batches, calls = DataLoader(range(6), 2), itertools.count()
        iterator = iter(batches)
        next(iterator)

        def interrupt(frame, event, _, calls=calls, moment=moment):
            is_ours = frame.f_globals["__name__"].startswith("loader.")
            if is_ours and event in ("call", "c_return") and next(calls) == moment:
                signal.default_int_handler(signal.SIGINT, frame)

        sys.setprofile(interrupt)
        try:
            next(iterator)
        except KeyboardInterrupt:
            assert batches.state_dict()["taken"] == [[1, 2]]
        else:
            break
        finally:
            sys.setprofile(None)
    assert moment > 20


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_a_stream_that_stalls_times_out_after_its_earlier_batches(kind):
    release, seen = threading.Event(), []

    def stalling():
        yield from range(4)
        release.wait()

    with pytest.raises(RuntimeError, match="timed out"):
        for batch in DataLoader(stalling(), 2, num_workers=2, worker_type=kind, timeout=1):
            seen += batch.tolist()
    release.set()
    assert seen == [0, 1, 2, 3]
    assert flat(DataLoader(iter(range(5)), 2, num_workers=1, timeout=60)) == [0, 1, 2, 3, 4]


FORKING = """
import os, sys
from loader import DataLoader
batches = DataLoader(range(6), 2, abs, num_workers=2, worker_type=sys.argv[1])
list(batches)
begun = iter(batches) if sys.argv[2] == "True" else iter([0, 0, 0])
next(begun)
if not os.fork():
    try:
        next(begun)
    except RuntimeError as error:
        print(error)
    print(sum(map(sum, batches)))
    sys.exit()
os.wait()
print(len(list(begun)), sum(map(sum, batches)))
"""


@pytest.mark.parametrize("is_begun", [False, True])
@pytest.mark.parametrize("kind", ["thread", "process"])
def test_a_loader_works_on_both_sides_of_a_fork(kind, is_begun):
    command = [sys.executable, "-W", "ignore", "-c", FORKING, kind, str(is_begun)]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.endswith("15\n2 15\n")
    assert ("began before a fork" in run.stdout) == is_begun
