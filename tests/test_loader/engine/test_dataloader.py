import itertools
import logging
import random

import numpy as np
import pytest
from samples import (
    IMAGE_FIELDS,
    damage_record,
    digests,
    ids,
    pack_images,
    pack_numbers,
    training_transform,
)

import loader
import recordio
from loader import (
    DataLoader,
    RandomSampler,
    RecordDataset,
    RecordStream,
    SequentialSampler,
    StreamSampler,
)

WORKERS = [(1, "thread"), (3, "thread"), (1, "process"), (3, "process")]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("loader") / "images")


def lists(batches):
    return [batch.tolist() for batch in batches]


def test_ways_to_ask_for_batches():
    expected = [[0, 1, 2], [3, 4]]
    data = list(range(5))
    for batches in (
        DataLoader(data, SequentialSampler(data, 3)),
        DataLoader(data, SequentialSampler(data, 2), batch_size=3),
        DataLoader(data, SequentialSampler, batch_size=3),
        DataLoader(data, range(5), batch_size=3),
        DataLoader(data, batch_sampler=expected),
        DataLoader(data, 3, False),
        DataLoader(data, batch_size=3, collate_fn=np.array),
    ):
        assert (len(batches), lists(batches)) == (2, expected)
    assert lists(DataLoader(iter(data), StreamSampler(3))) == expected
    assert lists(DataLoader(data, batch_size=3, drop_last=True)) == expected[:1]
    assert lists(DataLoader(iter(data), batch_size=3, drop_last=True)) == expected[:1]
    assert lists(DataLoader(data[:2])) == [[0], [1]]
    assert lists(DataLoader([], batch_size=3, num_workers=1)) == []
    assert lists(DataLoader({"a": 1, "b": 2}, ["b", "a"], batch_size=2)) == [[2, 1]]
    with pytest.raises(TypeError):
        len(DataLoader(iter(data)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_workers": -1}, "num_workers"),
        ({"timeout": -1}, "timeout"),
        ({"shuffle": True, "sampler": [0]}, "not both"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "batch_sampler"),
        ({"worker_type": "fibre"}, "worker_type"),
        ({"on_error": "ignore"}, "on_error"),
        ({"sampler": StreamSampler()}, "for streams"),
        ({"transform": 3}, "callable"),
        ({"batchsize": 3}, "batchsize"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DataLoader([1], **options)


@pytest.mark.parametrize(("count", "kind"), WORKERS)
@pytest.mark.parametrize("opener", [RecordDataset, RecordStream])
def test_batches_are_identical_for_any_workers(images, opener, count, kind):
    options = {"batch_size": 4, "shuffle": True, "transform": training_transform(80), "seed": 5}
    dataset = opener(images, IMAGE_FIELDS)
    alone = DataLoader(dataset, **options)
    with DataLoader(dataset, num_workers=count, worker_type=kind, **options) as parallel:
        for _ in range(2):
            assert digests(parallel) == digests(alone)


def test_batches_are_identical_under_spawn(images):
    options = {"batch_size": 4, "shuffle": True, "transform": training_transform(80)}
    dataset = RecordDataset(images, IMAGE_FIELDS)
    with DataLoader(dataset, num_workers=2, multiprocessing_context="spawn", **options) as spawned:
        assert digests(spawned) == digests(DataLoader(dataset, **options))


def test_augmentation_does_not_depend_on_the_batch_size(images):
    dataset, transform = RecordDataset(images, IMAGE_FIELDS), training_transform()
    small, large = (
        np.concatenate([x for x, _ in DataLoader(dataset, size, transform)]) for size in (2, 9)
    )
    np.testing.assert_array_equal(small, large)


def test_epochs_advance_and_seeds_do_not_alias():
    batches = DataLoader(range(50), batch_size=50, shuffle=True)
    passes = [tuple(ids([[b] for b in batches])) for _ in range(3)]
    other = tuple(ids([[b] for b in DataLoader(range(50), 50, True, seed=1)]))
    assert len({*passes, other}) == 4
    assert batches.epoch == 3
    batches.set_epoch(1)
    assert tuple(lists(batches)[0]) == passes[1]
    batches.sampler.set_epoch(1)
    assert tuple(next(iter(batches))) == passes[1]
    assert tuple(lists(batches)[0]) == passes[2]  # A pass left early still uses up its epoch.


def test_two_loaders_do_not_disturb_one_sampler():
    sampler = RandomSampler(range(20), 5, seed=3)
    assert lists(DataLoader(range(20), sampler)) == lists(DataLoader(range(20), sampler))


def global_draws(_):
    return np.array([np.random.random(), random.random(), loader.rng().random()])


def test_global_generators_differ_by_sample_and_epoch_and_repeat():
    def run(**options):
        batches = DataLoader(range(12), batch_size=2, transform=global_draws, **options)
        return np.concatenate([*batches, *batches])

    np.random.seed(1)
    first = run()
    assert np.random.random() == np.random.RandomState(1).random()  # The caller's is untouched.
    assert len(np.unique(first)) == first.size == 72
    np.testing.assert_array_equal(first, run(num_workers=1))
    np.testing.assert_array_equal(first, run(num_workers=3))
    np.testing.assert_array_equal(first[:, 2], run(num_workers=3, worker_type="thread")[:, 2])
    assert not np.isin(run(seed=1), first).any()


@pytest.mark.parametrize("kind", ["thread", "process"])
@pytest.mark.parametrize("count", [0, 1, 2, 8])
def test_streams_give_each_sample_once(tmp_path, count, kind):
    options = {"batch_size": 4, "num_workers": count, "worker_type": kind}
    stream = RecordStream(pack_numbers(tmp_path / "d", 103, shards=3), ["id"], shuffle=True)
    assert sorted(ids(DataLoader(stream, **options))) == list(range(103))
    assert ids(DataLoader(((n,) for n in range(103)), **options)) == list(range(103))


class SelfSplitting:
    def __iter__(self):
        info = loader.get_worker_info()
        step = 1 if info is None else info.num_workers
        return ((n,) for n in range(info.id if info else 0, 23, step))


def test_a_stream_that_splits_itself():
    assert ids(DataLoader(SelfSplitting(), batch_size=4, num_workers=3)) == list(range(23))
    options = {"batch_size": 2, "num_workers": 3, "parallel_stream": True}
    with DataLoader(SelfSplitting(), **options) as batches:
        whole = ids(batches)
        assert sorted(whole) == list(range(23))
        begun = ids(itertools.islice(batches, 4))
        state = batches.state_dict()
    with DataLoader(SelfSplitting(), **options) as resumed:
        resumed.load_state_dict(state)
        assert begun + ids(resumed) == whole
    with pytest.raises(RuntimeError, match="get_worker_info"):
        list(DataLoader({1, 2, 3}, **options))


def test_a_streams_error_comes_after_its_earlier_batches():
    def failing():
        yield from range(4)
        raise KeyError("broken")

    seen = []
    with pytest.raises(KeyError, match="broken"):
        for batch in DataLoader(failing(), batch_size=2, num_workers=2):
            seen.append(batch.tolist())
    assert seen == [[0, 1], [2, 3]]


@pytest.mark.parametrize(("count", "kind"), [(0, "auto"), *WORKERS])
def test_batches_belong_to_the_caller(count, kind):
    data = np.arange(60, dtype=np.int32)[:, None].repeat(20_000, 1)
    with DataLoader(loader.ArrayDataset(data), 1, num_workers=count, worker_type=kind) as batches:
        kept = []
        for number, (batch,) in enumerate(batches):
            batch += 1
            if number % 4:  # Only a view survives; the other batches' memory is used again.
                kept.append((number, batch[0, ::5000]))
        list(batches)
    assert [part.tolist() for _, part in kept] == [[number + 1] * 4 for number, _ in kept]


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_prefetch_is_bounded(kind):
    source = itertools.count()
    batches = iter(DataLoader(source, num_workers=2, prefetch=3, worker_type=kind))
    next(batches)
    assert next(source) == 1 + 2 * 3


def test_damage_raises_by_default_naming_the_record(tmp_path):
    damage_record(pack_numbers(tmp_path / "d", 10), 6)
    for kind in ("thread", "process"):
        with pytest.raises(recordio.CorruptRecordError, match="part-00000: record 6") as raised:
            list(DataLoader(RecordDataset(tmp_path / "d"), 4, num_workers=1, worker_type=kind))
        assert raised.value.record == 6


@pytest.mark.parametrize(("count", "kind"), [(0, "auto"), (3, "thread"), (3, "process")])
def test_skipping_is_counted_logged_and_changes_no_other_sample(tmp_path, caplog, count, kind):
    folder = pack_images(tmp_path / "d", 9, shards=1)
    options = {"batch_size": 4, "transform": training_transform()}
    whole = np.concatenate(
        [x for x, _ in DataLoader(RecordDataset(folder, IMAGE_FIELDS), **options)]
    )
    for number in (2, 8):
        damage_record(folder, number)
    options |= {"on_error": "skip", "num_workers": count, "worker_type": kind}
    batches = DataLoader(RecordDataset(folder, IMAGE_FIELDS), **options)
    with caplog.at_level(logging.WARNING, "loader"):
        x, y = map(np.concatenate, zip(*batches, strict=True))
    assert y.tolist() == [0, 1, 3, 4, 5, 6, 7]
    np.testing.assert_array_equal(x, whole[y])
    assert batches.stats()["skipped"] == len(caplog.records) == 2
    assert "record 8" in caplog.text
    with pytest.raises(recordio.RecordError, match="more than 1 samples.*max_skipped"):
        list(DataLoader(RecordDataset(folder, IMAGE_FIELDS), max_skipped=1, **options))


def test_a_collating_error_is_never_skipped():
    with pytest.raises(ValueError, match="cannot stack"):
        list(DataLoader([np.ones(1), np.ones(2)], batch_size=2, on_error="skip"))


def test_stop_iteration_in_a_transform_does_not_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(DataLoader(range(3), transform=lambda _: next(iter(()))))


def test_stats_cover_each_stage(images):
    batches = DataLoader(RecordDataset(images, IMAGE_FIELDS), 4, training_transform())
    list(batches)
    stats = batches.stats()
    assert (stats["batches"], stats["samples"], stats["skipped"]) == (6, 23, 0)
    assert list(stats["stage_seconds"]) == ["read", "decode", "transform", "collate"]
    assert min(stats["stage_seconds"].values()) > 0
    assert sum(stats["stage_seconds"].values()) <= stats["wait_seconds"]
