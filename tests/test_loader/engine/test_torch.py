import itertools

import numpy as np
import pytest
from samples import IMAGE_FIELDS, ids, pack_images, pack_numbers, picture, training_transform

from loader import ArrayDataset, DataLoader, RandomSampler, RecordDataset, RecordStream
from loader import transform as T

torch = pytest.importorskip("torch")
data = torch.utils.data
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_output_torch(kind):
    dataset = ArrayDataset(np.ones((4, 20_000), np.float32), np.arange(4), list("abcd"))
    (x, y, names), _ = DataLoader(dataset, 2, num_workers=1, worker_type=kind, output="torch")
    assert (x.dtype, x.shape, y.tolist(), names) == (torch.float32, (2, 20_000), [0, 1], ("a", "b"))


def test_tensors_share_the_batchs_memory():
    batch = np.zeros(3)
    (tensor,) = DataLoader([0], collator=lambda _: batch, output="torch")
    assert tensor.data_ptr() == batch.ctypes.data


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("count", "kind"), [(0, "auto"), (2, "thread"), (2, "process")])
def test_pinned_batches_survive_asynchronous_copies(count, kind):
    values = np.arange(64, dtype=np.float32)[:, None].repeat(500_000, 1)
    options = {"num_workers": count, "worker_type": kind, "pin_memory": True}
    copies = []
    torch.cuda._sleep(500_000_000)  # Holds the copies back while later batches are made.
    for (batch,) in DataLoader(ArrayDataset(values), 2, **options):
        assert batch.is_pinned()
        copies.append(batch.to("cuda", non_blocking=True))
    np.testing.assert_array_equal(torch.cat(copies).cpu().numpy(), values)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a CUDA device")
def test_pin_memory_without_a_device_warns():
    with pytest.warns(UserWarning, match="CUDA"):
        (batch,) = DataLoader([3], pin_memory=True)
    assert torch.equal(batch, torch.tensor([3]))


@pytest.mark.parametrize("workers", [0, 2])
def test_torchs_datasets_samplers_and_collate_in_our_loader(workers):
    dataset = data.Subset(data.TensorDataset(torch.arange(9), torch.ones(9, 30_000)), range(8))
    assert ids(DataLoader(dataset, batch_size=3, num_workers=workers)) == list(range(8))
    sampler = data.DistributedSampler(dataset, num_replicas=2, rank=1)
    ours = DataLoader(
        dataset, sampler, batch_size=2, collate_fn=data.default_collate, num_workers=workers
    )
    for epoch in (0, 1, 7):
        if epoch == 7:
            sampler.set_epoch(7)
        batches = list(ours)
        assert isinstance(batches[0][1], torch.Tensor)
        assert (sampler.epoch, ids(batches)) == (epoch, list(sampler))


class TorchStream(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return ((n,) for n in range(info.id if info else 0, 11, info.num_workers if info else 1))


@pytest.mark.parametrize("parallel", [False, True])
def test_torchs_iterable_dataset_gives_each_sample_once(parallel):
    batches = DataLoader(TorchStream(), batch_size=2, num_workers=3, parallel_stream=parallel)
    assert sorted(ids(batches)) == list(range(11))


def test_our_dataset_in_torchs_loader(tmp_path):
    folder = pack_images(tmp_path / "d", 8)
    dataset = RecordDataset(folder, IMAGE_FIELDS, transform=training_transform())
    stock = data.DataLoader(dataset, batch_sampler=RandomSampler(dataset, 4), num_workers=2)
    images, labels = map(torch.cat, zip(*stock, strict=True))
    assert (images.shape, sorted(labels.tolist())) == ((8, 3, 32, 32), list(range(8)))


@pytest.mark.parametrize(("workers", "context"), [(0, None), (3, None), (2, "spawn")])
def test_our_stream_splits_across_torchs_workers(tmp_path, workers, context):
    stream = RecordStream(pack_numbers(tmp_path / "d", 50, shards=2), ["id"], shuffle=True)
    stock = data.DataLoader(stream, 4, num_workers=workers, multiprocessing_context=context)
    epochs = [ids(stock) for _ in range(1 if context else 2)]
    assert all(sorted(epoch) == list(range(50)) for epoch in epochs)
    assert all(first != second for first, second in itertools.pairwise(epochs))


def test_torchvision_callables_are_reproducible():
    vision = pytest.importorskip("torchvision.transforms")
    steps = [vision.RandomResizedCrop(8), vision.ToTensor(), vision.Normalize(0.5, 0.5)]
    transform = T.TorchTransformCompose(steps)
    alone, parallel = (
        np.concatenate(list(DataLoader([picture(20, 30)] * 4, 2, transform, num_workers=count)))
        for count in (0, 2)
    )
    assert (alone.shape, alone.dtype) == ((4, 3, 8, 8), np.float32)
    np.testing.assert_array_equal(alone, parallel)
    assert not np.array_equal(alone[0], alone[1])


def test_a_callable_that_gives_a_tensor():
    def to_tensor(image):
        return torch.tensor(np.array(image)).permute(2, 0, 1) / 255

    image = picture(5, 7)
    result = T.Compose([T.TorchTransformCompose([to_tensor]), T.Normalize([1, 2, 3])])(image)
    np.testing.assert_allclose(result, (image / 255 - [1, 2, 3]).transpose(2, 0, 1), atol=1e-6)
