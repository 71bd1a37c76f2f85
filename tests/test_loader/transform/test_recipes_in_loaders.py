"""Recipes under the DataLoader: the same batches for any workers, and early errors."""

import ml_dtypes
import numpy as np
import pytest
from image_files import noise, save
from shard_files import exact

import recordio
from loader import DataLoader, RandomSampler, RecordDataset, RecordStream
from loader import transform as T

PHOTOS = [recordio.Image(save(noise(70 + n, 90, 3), "JPEG")) for n in range(12)]
FIELDS = "image", "label"
WORKERS = [{"num_workers": 2}, {"num_workers": 2, "worker_type": "process"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    recordio.pack(list(zip(PHOTOS, range(12), strict=True)), folder, fields=FIELDS)
    return folder


@pytest.fixture(scope="module")
def dataset(folder):
    return RecordDataset(folder, FIELDS)


def view(size):
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    effects = T.RandomChoice([T.GaussianBlur(5), T.RandomGrayscale(1), T.RandomSolarize(128)])
    policies = T.RandAugment.from_timm("rand-m9-mstd0.5-inc1"), T.TrivialAugmentWide()
    steps = T.RandomResizedCrop(size), jitter, effects, *policies, T.RandomAffine(9, shear=5)
    return T.Compose([*steps, T.ToTensor(), T.RandomErasing(value="random")])


@pytest.mark.parametrize("workers", WORKERS)
def test_a_whole_recipe_gives_the_same_batches_for_any_workers(dataset, workers):
    mix = T.RandomChoice([T.MixUp(alpha=0.8, num_classes=12), T.CutMix(num_classes=12)])
    for stages in (
        {"transform": view(16), "batch_transform": mix},
        {"transform": T.MultiCrop([view(16), *[view(8)] * 2])},
    ):
        alone, found = (
            list(DataLoader(dataset, 4, shuffle=True, **stages, **how)) for how in ({}, workers)
        )
        assert exact(found) == exact(alone)
    large, small, other = found[0][0]
    assert (large.shape, small.shape) == ((4, 3, 16, 16), (4, 3, 8, 8)) and (small != other).any()


def test_views_are_those_of_the_decoded_image_and_share_nothing(dataset):
    views = [T.RandomErasing(1, value=7), T.CenterCrop(9), lambda image: image[:1]]
    _, centre, row = T.MultiCrop(views)(dataset[0])[0]
    assert np.array_equal(centre, T.CenterCrop(9)(PHOTOS[0])) and np.array_equal(
        row, PHOTOS[0].decode()[:1]
    )


def test_choices_are_made_in_proportion():
    np.random.seed(0)
    choose = T.RandomChoice(
        [lambda _: 0, lambda _: 1, T.RandomApply([lambda _: 2], 0.25)], [1, 0, 4]
    )
    counts = np.bincount([choose(3) for _ in range(2000)])
    np.testing.assert_allclose(counts / 2000, [0.2, 0, 0.2, 0.6], atol=0.03)


def test_repeats_fall_on_different_ranks_with_different_draws_and_resume(dataset):
    def loader(**world):
        sampler = RandomSampler(dataset, batch_size=2, repeats=3, **world)
        return DataLoader(dataset, sampler, transform=T.RandomResizedCrop(8))

    ranks = [loader(world_size=3, rank=rank) for rank in range(3)]
    epochs = [[batch for _ in range(3) for batch in each] for each in ranks]
    for batches in epochs:
        assert sorted(np.concatenate([labels for _, labels in batches])) == list(range(12))
    assert (
        epochs[0][0][1].tolist() == epochs[1][0][1].tolist()
        and (epochs[0][0][0] != epochs[1][0][0]).any()
    )
    first, resumed = loader(), loader()
    first.set_epoch(1)
    next(batches := iter(first))
    resumed.load_state_dict(first.state_dict())
    assert exact(list(resumed)) == exact(list(batches))


@pytest.mark.parametrize("holder", [None, RecordDataset, RecordStream])
def test_a_size_that_changes_between_epochs_reaches_processes(folder, dataset, holder):
    steps = T.Compose([crop := T.RandomResizedCrop(8), T.RandomHorizontalFlip()])
    source = holder(folder, FIELDS, transform=steps) if holder else dataset
    with DataLoader(
        source, batch_size=6, transform=None if holder else steps, **WORKERS[1]
    ) as loader:
        for crop.output_size in (8, 12, 12):
            assert {images.shape[1:3] for images, _ in loader} == {crop.output_size}


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize(
    ("name", "planar"), [("float16", []), ("bfloat16", [T.ToMode()]), ("uint8", [])]
)
def test_batches_may_be_narrow_and_channels_last(dataset, workers, name, planar):
    torch = pytest.importorskip("torch")
    scale, cast = (
        ([], []) if name == "uint8" else ([T.Normalize(9, 7)], [T.ToDtype(getattr(torch, name))])
    )
    steps, finish = (
        T.Compose([T.CenterCrop(64), *scale, *planar]),
        T.Compose([*cast, T.ChannelsLast()]),
    )
    ((images, _),) = DataLoader(
        dataset, 12, transform=steps, batch_transform=finish, output="torch", **workers
    )
    expected = T.Compose([T.CenterCrop(64), *scale, T.ToMode()])(PHOTOS[5])
    assert images.dtype == getattr(torch, name) and images.is_contiguous(
        memory_format=torch.channels_last
    )
    assert np.array_equal(
        images[5].float(), expected.astype(getattr(ml_dtypes, name, name)).astype("f4")
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Compose([T.ToTensor(), T.RandAugment()]), "put it before ToTensor"),
        (
            lambda: T.Compose([T.Normalize(), T.RandomApply([T.RandomGrayscale()])]),
            "before Normalize",
        ),
        (
            lambda: T.Compose([T.MultiCrop([T.Resize(4)]), T.ToTensor()]),
            "put ToTensor before it, or in it",
        ),
        (lambda: T.Compose([T.Resize(4), T.DecodeMasks()]), "as stored; put it before Resize"),
        (
            lambda: DataLoader([1], transform=T.RandomChoice([T.MixUp()])),
            "as the DataLoader's batch_transform",
        ),
        (lambda: DataLoader([1], batch_transform=T.RandomHorizontalFlip()), "takes one sample"),
        (lambda: DataLoader([1], batch_transform=T.SanitizeBoundingBoxes()), "takes one sample"),
        (lambda: T.Compose([T.MultiCrop([T.Resize(4)]), T.TorchTransformCompose([])]), "form"),
        (lambda: T.Compose([T.ToDetectionTarget(), T.SanitizeBoundingBoxes()]), "sample's form"),
        (lambda: T.RandAugment(magnitude=31), "num_magnitude_bins"),
        (lambda: T.RandAugment.from_timm("rand-m9-t3a"), "followed by a number"),
        (lambda: T.RandomRotation(-3), "degrees"),
        (lambda: T.RandomAffine(0, (2, 0)), "translate"),
        (lambda: T.RandomAffine(0, interpolation="area"), "nearest, bilinear or bicubic"),
        (lambda: T.GaussianBlur(4), "odd"),
        (lambda: T.RandomSolarize(0.5), "0-255 scale"),
        (lambda: T.RandomErasing(value="noise"), "random"),
        (lambda: T.RandomApply([], 2), "between 0 and 1"),
        (lambda: T.RandomChoice([T.ToMode()], [1, 2]), "weights"),
        (lambda: T.CutMix(alpha=0), "alpha"),
        (lambda: T.ToDtype("int8"), "float16"),
    ],
)
def test_what_cannot_work_is_refused_when_it_is_built(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("classes", "label", "message"),
    [(None, 3, "num_classes=None"), (3, 3, "label 3 is not"), (3, -1, "label -1 is not")],
)
@pytest.mark.parametrize("kind", [T.MixUp, T.CutMix])
def test_labels_that_cannot_be_mixed_are_refused(kind, classes, label, message):
    with pytest.raises(ValueError, match=message):
        kind(num_classes=classes)((np.zeros((2, 3, 8, 8)), np.array([0, label])))


def test_a_crop_knows_that_a_branch_put_the_channels_first():
    steps = T.Compose([T.RandomApply([T.ToMode()], 1), lambda image: image, T.CenterCrop(2)])
    assert steps(PHOTOS[0]).shape == (3, 2, 2)


@pytest.mark.parametrize("step", [T.RandomRotation(30, fill=300), T.Pad(1, -1)])
def test_a_fill_that_bytes_cannot_hold_is_refused(step):
    with pytest.raises(ValueError, match="does not fit the dtype uint8"):
        step(PHOTOS[0])


@pytest.mark.parametrize(
    ("step", "channels", "dtype", "remedy"),
    [
        (T.GaussianBlur(3), 3, "f2", "convert them to float32"),
        (T.RandomRotation(9, "bilinear"), 3, "i4", "convert them to float32"),
        (T.RandomRotation(9, "bicubic"), 5, "u1", "use bilinear"),
    ],
)
def test_pixels_that_cannot_be_interpolated_get_a_remedy(step, channels, dtype, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        step(np.ones((9, 9, channels), dtype))
