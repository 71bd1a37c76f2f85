"""What PyTorch's DataLoader and datasets do, ours do too."""

import collections
import dataclasses
import threading
import types
import warnings

import numpy as np
import pytest
from samples import ids, pack_numbers

from loader import ArrayDataset, DataLoader, RandomSampler, RecordStream, Subset, random_split

torch = pytest.importorskip("torch")
WORKERS = [(0, "auto"), (2, "thread"), (2, "process")]


@pytest.mark.parametrize("index", [slice(2), slice(None, None, -1), [2, 0], slice(0)])
def test_a_subset_takes_slices_and_lists(index):
    values = torch.arange(10, 19)
    (expected,) = torch.utils.data.Subset(torch.utils.data.TensorDataset(values), [5, 1, 7])[index]
    for base in (torch.utils.data.TensorDataset(values), ArrayDataset(values.numpy())):
        (found,) = Subset(Subset(base, range(9)), [5, 1, 7])[index]
        assert found.tolist() == expected.tolist()


def test_the_attributes_that_trainers_read():
    batches = DataLoader(range(7), batch_size=1, batch_sampler=[[3, 1], [0]], collate_fn=sum)
    assert (list(batches), list(batches.batch_sampler)) == ([4, 0], [[3, 1], [0]])
    assert (batches.collate_fn, batches.drop_last) == (sum, False)
    batches = DataLoader(range(7), RandomSampler(range(7), 3, drop_last=True))
    batches.batch_sampler.sampler.set_epoch(4)
    assert (len(batches.batch_sampler), batches.drop_last, batches.epoch) == (2, True, 4)
    assert list(batches.batch_sampler) == [batch.tolist() for batch in batches]


class Encoding(collections.UserDict):
    pass


@pytest.mark.parametrize(
    "kind", [Encoding, collections.OrderedDict, collections.Counter, types.MappingProxyType]
)
def test_a_mapping_keeps_its_type(kind):
    (batch,) = DataLoader([1, 2], 2, collate_fn=lambda x: kind({"x": np.array(x)}), output="torch")
    assert type(batch) is kind and torch.equal(batch["x"], torch.tensor([1, 2]))


def test_a_mapping_that_cannot_be_made_from_a_dict_becomes_one():
    class Pair(collections.abc.Mapping):
        def __init__(self, x, y=None):
            self.parts = {"x": x, "y": y}

        def __getitem__(self, key):
            return self.parts[key]

        def __iter__(self):
            return iter(self.parts)

        def __len__(self):
            return 2

    (batch,) = DataLoader([3], collate_fn=lambda x: Pair(np.array(x), 1), output="torch")
    assert batch == {"x": torch.tensor([3]), "y": 1}


def test_device_reaches_into_a_dataclass():
    kind = dataclasses.make_dataclass("Batch", ["x"], frozen=True)
    (batch,) = DataLoader([3], collate_fn=lambda x: kind(torch.tensor(x)), device="meta")
    assert batch.x.is_meta


def test_random_split_says_that_it_is_not_torchs():
    with pytest.warns(UserWarning, match=r"torch\.utils\.data\.random_split"):
        first, _ = random_split(range(9), [4, 5], torch.Generator().manual_seed(3))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(random_split(range(9), [4, 5], seed=3)[0]) == list(first)


@pytest.mark.parametrize(("count", "kind"), WORKERS)
def test_device_takes_every_tensor_and_the_mask(count, kind):
    dataset = [{"x": np.ones(3), "inner": (n, "name")} for n in range(4)]
    options = {"num_workers": count, "worker_type": kind, "validity_mask": True}
    (batch, valid), _ = DataLoader(dataset, 2, device="meta", **options)
    assert batch["x"].is_meta and batch["inner"][0].is_meta and valid.is_meta
    assert (batch["x"].shape, batch["inner"][1]) == ((2, 3), ("name", "name"))
    batches = DataLoader(range(9), 2, num_workers=count, worker_type=kind, device="cpu")
    assert torch.cat(list(batches)).tolist() == list(range(9))


moved = threading.Semaphore(0)


class OwnBatch(list):
    def pin_memory(self):
        return self

    def to(self, device):
        moved.release()
        return threading.get_ident()


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_copies_are_made_ahead_and_off_the_training_thread(kind):
    options = {"collate_fn": OwnBatch, "num_workers": 1, "worker_type": kind, "device": "cpu"}
    batches = iter(DataLoader(range(2), **options))
    assert next(batches) != threading.get_ident()
    assert moved.acquire(timeout=60) and moved.acquire(timeout=60)


def test_an_absent_device_is_refused_at_once():
    with pytest.raises(ValueError, match="cannot use device='cuda:99'"):
        DataLoader(range(2), device="cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("count", "kind"), WORKERS)
def test_batches_on_a_gpu_are_not_overwritten_while_in_use(count, kind):
    values = np.arange(64, dtype=np.float32)[:, None].repeat(500_000, 1)
    batches = DataLoader(
        ArrayDataset(values), 2, num_workers=count, worker_type=kind, device="cuda"
    )
    torch.cuda._sleep(500_000_000)  # Holds the clones back while later batches are copied.
    clones = [batch.clone() for (batch,) in batches]
    np.testing.assert_array_equal(torch.cat(clones).cpu().numpy(), values)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("size", [3, 50])
def test_ranks_of_torchs_workers_reshuffle_a_stream_without_set_epoch(tmp_path, size):
    folder, epochs = pack_numbers(tmp_path / "d", size * 2, shards=3), [[], []]
    for rank in range(2):
        stream = RecordStream(folder, ["id"], shuffle=True, window=16, world_size=2, rank=rank)
        for epoch in epochs:
            epoch += ids(torch.utils.data.DataLoader(stream, 4, num_workers=4))
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(size * 2))
    assert (epochs[0] != epochs[1]) == (size > 4)
