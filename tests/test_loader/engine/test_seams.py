"""A user's wrapper, sampler, crop and batch transform get what built-in ones do."""

import collections
import itertools
import os

import numpy as np
import pytest
from jpeg_files import with_bad_end
from samples import IMAGE_FIELDS, damage_record, digests, pack_images, training_transform

import recordio
from loader import Collator, DataLoader, MapSampler, RecordDataset, WrappedDataset, rng
from loader import transform as T
from recordio._common import kernels

WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "worker_type": "thread"}]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("seams") / "photos", 12)


@pytest.fixture
def bad_ends(photos, tmp_path):
    """The photos, of which only crops that leave out the last rows can be decoded."""
    if kernels is None:
        pytest.skip("needs the extension")
    records = [r | {"encoded": with_bad_end(r["encoded"])} for r in recordio.Reader(photos)]
    recordio.pack(records, tmp_path / "bad")
    return tmp_path / "bad"


class Weighted(WrappedDataset):
    def wrap_sample(self, sample, index):
        return (*sample, index / 2)


@pytest.mark.parametrize("options", WORKERS)
def test_a_wrapper_adds_a_field_and_changes_no_pixel(photos, options):
    dataset = RecordDataset(photos, IMAGE_FIELDS)
    settings = {"batch_size": 5, "shuffle": True, "transform": training_transform()}
    batches = list(DataLoader(Weighted(dataset), **settings, **options))
    assert digests(batch[:2] for batch in batches) == digests(DataLoader(dataset, **settings))
    assert all((weights == labels / 2).all() for _, labels, weights in batches)
    image, label, weight = Weighted(dataset)[-1]
    assert (image.tolist(), label, weight) == (dataset[11][0].tolist(), 11, 5.5)


def test_a_wrapper_and_a_batch_transform_keep_to_the_crop(photos, bad_ends):
    found, expected = (
        DataLoader(
            Weighted(RecordDataset(path, IMAGE_FIELDS)),
            4,
            T.CenterCrop(8),
            batch_transform=lambda batch: batch[::-1],
        )
        for path in (bad_ends, photos)
    )
    assert digests(found) == digests(expected)
    with pytest.raises(recordio.ImageError):
        RecordDataset(bad_ends)[0]


@pytest.mark.parametrize("collator", [None, list, Collator("list")])
@pytest.mark.parametrize(
    "form",
    [
        lambda image: image,
        lambda image: {"x": image},
        lambda image: [image, 1],
        lambda image: ({"views": [image]}, 1),
        lambda image: collections.OrderedDict(x=(image, image.shape)),
        np.asarray,
    ],
)
def test_a_wrapper_may_put_the_image_anywhere(photos, form, collator):
    class Reshaped(WrappedDataset):
        def wrap_sample(self, sample, index):
            return form(sample[0])

    dataset = RecordDataset(photos, IMAGE_FIELDS, transform=T.CenterCrop(8))
    plain = [form(image) for image, _ in dataset]
    (found,), (expected,) = (
        DataLoader(d, 12, collator=collator) for d in (Reshaped(dataset), plain)
    )
    np.testing.assert_equal(found, expected)


def test_a_wrapper_maps_indices_and_packs_the_original_records(photos, tmp_path):
    class Twice(WrappedDataset):
        def __len__(self):
            return 2 * len(self.dataset)

        def map_indices(self, indices):
            return indices // 2

    twice = Twice(RecordDataset(photos, ["class/label"]))
    ((labels,),) = DataLoader(twice, 24)
    assert labels.tolist() == [n // 2 for n in range(24)]
    recordio.pack(Twice(RecordDataset(photos)), tmp_path / "twice")
    assert recordio.Reader(tmp_path / "twice")[5] == recordio.Reader(photos)[2]
    with pytest.raises(ValueError, match="another dataset"):
        DataLoader(twice).load_state_dict(DataLoader(twice.dataset).state_dict())


def mixed_up(batch):
    images, labels = batch
    share = rng().random()
    return share * images + (1 - share) * images[::-1], labels, np.array(share)


@pytest.mark.parametrize("options", WORKERS)
def test_a_batch_transform_is_the_same_for_any_workers(photos, options):
    def make(**more):
        return DataLoader(RecordDataset(photos, IMAGE_FIELDS), 4, training_transform(), **more)

    batches = list(make(batch_transform=mixed_up, **options))
    assert digests(batches) == digests(make(batch_transform=mixed_up))
    assert len({float(share) for _, _, share in batches}) == 3
    for (found, _, share), (images, _) in zip(batches, make(), strict=True):
        np.testing.assert_allclose(found, share * images + (1 - share) * images[::-1], atol=1e-5)


def test_a_batch_transform_runs_in_the_workers_on_every_path(tmp_path):
    folder = pack_images(tmp_path / "d", 4, shards=1)
    gathered = DataLoader(
        RecordDataset(folder, ["class/label"]),
        4,
        num_workers=1,
        batch_transform=lambda _: os.getpid(),
    )
    assert [pid == os.getpid() for pid in gathered] == [False]
    damage_record(folder, 1)
    dataset = RecordDataset(folder, ["class/label"])
    assert list(
        DataLoader(dataset, 4, on_error="skip", batch_transform=lambda b: b[0].tolist())
    ) == [[0, 2, 3]]
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(range(4), 2, on_error="skip", batch_transform=lambda _: 1 / 0))


class Rotating(MapSampler):
    def epoch_order(self, seed, epoch):
        return lambda positions: (positions + seed + epoch) % len(self.dataset)


def test_a_sampler_with_an_order_resumes_at_another_world_size():
    def make(**world):
        return DataLoader(range(10), Rotating(range(10), 2), seed=3, validity_mask=True, **world)

    seen, state = [], None
    for size, steps in ((2, 1), (4, None)):
        for rank in range(size):
            batches = make(world_size=size, rank=rank)
            if state:
                batches.load_state_dict(state)
            seen += [n for batch, valid in itertools.islice(batches, steps) for n in batch[valid]]
        state = batches.state_dict()
    assert (sorted(seen[:4]), sorted(seen)) == ([3, 4, 5, 6], list(range(10)))
    assert list(Rotating(range(3), 2, seed=1)) == [[1, 2], [0]]


class Corner(T.PlanTransform):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def edit(self, canvas, draws):
        canvas.crop(canvas.width - self.size, draws.below(2), self.size, self.size)


def test_a_crop_of_ones_own_decodes_only_its_pixels(photos, bad_ends):
    dataset = RecordDataset(photos, IMAGE_FIELDS)
    ((images, _),) = DataLoader(
        RecordDataset(bad_ends, IMAGE_FIELDS), 12, T.Compose([Corner(8), T.ToMode()])
    )
    for found, (whole, _) in zip(images.transpose(0, 2, 3, 1), dataset, strict=True):
        assert found.tolist() in (whole[:8, -8:].tolist(), whole[1:9, -8:].tolist())
    moved = Corner(8)({"image": np.zeros((9, 20, 3), np.uint8), "boxes": [[13, 2, 15, 4]]})
    assert moved["boxes"][0, ::2].tolist() == [1, 3]
    with pytest.raises(ValueError, match="reaches outside the image"):
        Corner(30)(np.zeros((9, 20, 3), np.uint8))
