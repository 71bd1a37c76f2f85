"""The transforms of today's recipes, beside torchvision's and timm's own."""

import random
from collections import Counter

import cv2
import numpy as np
import PIL.Image
import pytest

import recordio
from loader import DataLoader, RecordDataset, RecordStream, Subset
from loader import transform as T

torch = pytest.importorskip("torch")
v1, v2 = (
    pytest.importorskip("torchvision.transforms"),
    pytest.importorskip("torchvision.transforms.v2"),
)
tv_tensors = pytest.importorskip("torchvision.tv_tensors")
timm_data = pytest.importorskip("timm.data")

COARSE = np.random.default_rng(0).integers(30, 220, (12, 16, 3), np.uint8)
PHOTO = cv2.resize(COARSE, (80, 60), interpolation=cv2.INTER_CUBIC)
PICTURE = PIL.Image.fromarray(PHOTO)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def seeded(transform, value, seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
    return np.asarray(transform(value))


def gap(found, expected):
    assert found.shape == expected.shape
    return abs(found.astype(float) - expected)


def is_close(found, expected, most=1):
    """A warp may take the neighbouring pixel where a centre falls on an edge."""
    return np.quantile(gap(found, expected), 0.97) <= most


def outcomes(transform, value, count):
    return Counter(seeded(transform, value, seed).tobytes() for seed in range(count))


@pytest.mark.parametrize(
    ("theirs", "most"),
    [
        (v2.RandAugment(1, 9), 1),
        (v2.RandAugment(1, 30, interpolation=v2.InterpolationMode.BILINEAR, fill=(1, 2, 3)), 2),
        (v2.TrivialAugmentWide(2), 1),
        (timm_data.rand_augment_transform("rand-m9-n1-inc1", {"interpolation": 2}), 2),
        (timm_data.rand_augment_transform("rand-m3-n1-p1", {"interpolation": 3}), 1),
    ],
    ids=["torchvision", "bilinear", "trivial", "timm", "timm-bicubic"],
)
def test_a_policy_gives_each_of_the_librarys_results_about_as_often(theirs, most):
    ours = T.from_torchvision(theirs)
    expected, found = outcomes(theirs, PICTURE, 1500), Counter()
    images = np.array([np.frombuffer(data, np.uint8) for data in expected])
    for data, count in outcomes(ours, PHOTO, 1500).items():
        image = np.frombuffer(data, np.uint8)
        nearest = images[abs(images.astype(int) - image).mean(1).argmin()]
        assert is_close(image, nearest, most)
        found[nearest.tobytes()] += count
    assert not ours.wrapped and len(expected) > 15
    for data, count in expected.items():
        assert abs(found[data] - count) < 5 * count**0.5


@pytest.mark.parametrize("config", ["rand-m9-mstd0.5-inc1", "rand-m12-mmax15-mstd101-n3-p0.8"])
def test_timms_magnitudes_change_an_image_as_much(config):
    theirs = timm_data.rand_augment_transform(config, {"img_mean": (124, 116, 104)})
    found, expected = (
        [gap(seeded(transform, value, seed), PHOTO).mean() for seed in range(1200)]
        for transform, value in ((T.RandAugment.from_timm(config), PHOTO), (theirs, PICTURE))
    )
    levels = [0.4, 0.6, 0.8]
    np.testing.assert_allclose(np.quantile(found, levels), np.quantile(expected, levels), atol=5)


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("name", "arguments", "most"),
    [
        ("GaussianBlur", [(9, 5), (1.5, 1.5)], 1),
        ("RandomGrayscale", [1.0], 1),
        ("RandomSolarize", [128, 1.0], 0),
        ("RandomRotation", [(33, 33)], 0),
        ("RandomRotation", [(-90, -90), v2.InterpolationMode.NEAREST, True], 0),
        ("RandomRotation", [(20, 20), v2.InterpolationMode.BILINEAR, True, None, 77], 2),
        ("RandomRotation", [(20, 20), v2.InterpolationMode.NEAREST, False, (10, 5)], 0),
        ("RandomAffine", [(10, 10), None, (1.3, 1.3), (5, 5, -12, -12)], 0),
        ("ColorJitter", [(1.3, 1.3)], 1),
        ("ColorJitter", [0, 0, (0.5, 0.5)], 1),
        ("ColorJitter", [0, 0, 0, (0.2, 0.2)], 10),
        ("Resize", [37], 1),
        ("CenterCrop", [(65, 31)], 0),
        ("Pad", [(1, 2, 3, 4), 9], 0),
    ],
)
def test_a_step_at_given_parameters_gives_torchvisions_pixels(library, name, arguments, most):
    theirs = getattr(library, name)(*arguments)
    ours = T.from_torchvision(theirs)
    found, expected = ours(PHOTO), np.asarray(theirs(PICTURE))
    assert not ours.wrapped and is_close(found, expected, most)
    assert name.startswith(("RandomRot", "RandomAff")) or gap(found, expected).max() <= most


@pytest.mark.parametrize(
    "theirs",
    [
        v2.RandomErasing(0.7, value=-1),
        timm_data.random_erasing.RandomErasing(0.7, device="cpu"),
        v2.RandomAffine(30, (0.3, 0.1), (0.5, 1)),
    ],
    ids=["torchvision", "timm", "affine"],
)
def test_random_regions_fall_where_the_librarys_do(theirs):
    pipeline = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), theirs])
    white, ours = np.full((24, 32, 3), 255, np.uint8), T.from_torchvision(pipeline)
    found, expected = (
        np.mean([seeded(it, white, seed) != 1 for seed in range(1500)], (0, 1))
        for it in (ours, pipeline)
    )
    assert not ours.wrapped and expected.max() > 0.15 and gap(found, expected).max() < 0.08


def test_erased_noise_is_normal_and_later_steps_move_it():
    erase = [T.ToTensor(), T.RandomErasing(1, (0.3, 0.3), value="random")]
    erased, flipped = (
        seeded(T.Compose(it), PHOTO * 0, 0) for it in (erase, [*erase, T.RandomHorizontalFlip(1)])
    )
    noise = erased[erased != 0]
    assert noise.size / erased.size == pytest.approx(0.3, 0.05) and noise.std() == pytest.approx(
        1, 0.05
    )
    assert np.array_equal(flipped, erased[..., ::-1])


@pytest.mark.parametrize("training", [False, True])
def test_timms_own_pipelines_convert_whole(training):
    theirs = timm_data.create_transform(
        48,
        training,
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
        interpolation="bicubic",
    )
    ours = T.from_torchvision(theirs)
    found = ours(PHOTO)
    assert (ours.wrapped, found.shape, found.dtype) == ([], (3, 48, 48), np.float32)
    assert training or gap(found, theirs(PICTURE).numpy()).max() < 2.1 / 255 / 0.224


def test_other_steps_are_wrapped_listed_and_get_what_they_got():
    on_picture, on_tensor = v2.RandomPosterize(3, 1), v2.Lambda(lambda image: image[[2, 1, 0]])
    late = v2.RandomSolarize(0.5, 1)
    steps = [
        v2.RandomApply([on_picture], 1),
        v2.ToImage(),
        v2.ToDtype(torch.float32, True),
        on_tensor,
        late,
    ]
    pipeline = v2.Compose([*steps, v2.RandomChoice([v2.Normalize(MEAN, STD)]), v2.ToPureTensor()])
    ours = T.from_torchvision(pipeline)
    assert ours.wrapped == [on_picture, on_tensor, late]
    np.testing.assert_allclose(ours(PHOTO), pipeline(PICTURE), atol=1e-5)


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)],
        [v2.ToImage(), v2.ToDtype(torch.float64, scale=True), v2.ColorJitter((1.9, 1.9))],
        [v1.ToTensor(), v1.Pad(2, fill=0.5)],
        [v1.Lambda(v1.functional.to_tensor), v1.Lambda(torch.neg)],
        [v1.Lambda(v1.functional.to_tensor), v1.ColorJitter((1.9, 1.9))],
        [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Normalize(MEAN, STD)],
        [v2.ToImage(), v2.ToDtype(torch.float16, scale=True), v2.Resize(9), v2.GaussianBlur(3, 1)],
        [v1.ToTensor(), v1.ConvertImageDtype(torch.float64), v1.Normalize(MEAN, STD)],
    ],
)
def test_steps_on_floats_give_torchvisions_values(steps):
    theirs = v2.Compose(steps)
    found, expected = T.from_torchvision(theirs)(PHOTO), theirs(PICTURE).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("step", "remedy"),
    [
        (v1.FiveCrop(9), "FiveCrop gives several images; use MultiCrop"),
        (v2.TenCrop(9), "MultiCrop"),
        (v2.MixUp(num_classes=3), "our MixUp.*batch_transform"),
        (v2.RandomChoice([v2.CutMix()]), "our CutMix.*batch_transform"),
        (v2.ToDtype(torch.bfloat16), "our ToDtype.*batch_transform"),
    ],
)
def test_a_step_that_cannot_give_one_array_is_refused_at_once(step, remedy):
    with pytest.raises(ValueError, match=remedy):
        T.from_torchvision(v2.Compose([v2.ToImage(), step]))


def test_a_function_that_gives_several_images_is_named():
    with pytest.raises(TypeError, match="Lambda gives several images"):
        T.from_torchvision(v1.Lambda(lambda image: [image, image]))(PHOTO)


@pytest.mark.parametrize("fields", [None, ("image", "boxes")])
def test_a_loader_that_would_leave_boxes_behind_is_not_built(tmp_path, fields):
    recordio.pack([{"image": PHOTO, "boxes": np.float32([[1, 2, 3, 4]])}], tmp_path)
    dataset, warp = RecordDataset(tmp_path, fields), T.from_torchvision(v2.RandomPerspective())
    for source, transform in (
        (dataset, warp),
        (Subset(dataset, [0]), T.Compose([T.Resize(9), warp])),
        (RecordStream(tmp_path, fields), warp),
        (RecordDataset(tmp_path, fields, transform=warp), None),
    ):
        with pytest.raises(ValueError, match="RandomPerspective .* without its boxes"):
            DataLoader(source, transform=transform)
    for transform in (
        T.Compose([warp], order=("image",)),
        T.Compose([lambda _: PHOTO, warp]),
        T.MultiCrop([warp]),
        T.from_torchvision(v2.Compose([v2.RandomInvert(), v2.RandomHorizontalFlip()])),
    ):
        assert len(list(DataLoader(dataset, transform=transform))) == 1


def test_boxes_are_never_left_behind():
    sample = {"image": PHOTO, "boxes": np.float32([[1, 2, 3, 4]])}
    for step in (v2.Resize(90, max_size=99), v2.RandomPerspective(p=1)):
        with pytest.raises(ValueError, match="without its boxes"):
            T.from_torchvision(step)(sample)
    flip = T.from_torchvision(v2.Compose([v2.RandomInvert(1), v2.RandomHorizontalFlip(1)]))
    assert flip(sample)["boxes"].tolist() == [[77, 2, 79, 4]]
    with pytest.raises(ValueError, match="make the sample one dict"):
        flip((PHOTO, {"boxes": sample["boxes"]}))


@pytest.mark.parametrize("name", ["MixUp", "CutMix"])
def test_mixing_follows_torchvision(name):
    images, labels = torch.eye(4).reshape(4, 4, 1, 1).repeat(1, 1, 12, 16), torch.arange(4)
    shares = []
    for library, batch in ((T, (images.numpy(), labels.numpy())), (v2, (images, labels))):
        mix = getattr(library, name)(alpha=0.8, num_classes=4)
        np.random.seed(0), torch.manual_seed(0)
        results = [list(map(np.asarray, mix(batch))) for _ in range(800)]
        for mixed, soft in results[:20]:
            np.testing.assert_allclose(mixed.mean((2, 3)), soft, atol=1e-5)
            assert soft.dtype == np.float32 and soft[1, :2].sum() == pytest.approx(1)
        shares.append(np.quantile([soft[0, 0] for _, soft in results], [0.25, 0.5, 0.75]))
    np.testing.assert_allclose(*shares, atol=0.07)
    assert torch.equal(images[:, :, 0, 0], torch.eye(4))


def test_reversed_partners_and_smoothing_follow_timm():
    images = np.random.default_rng(0).random((6, 3, 8, 8), np.float32)
    mix = T.MixUp(num_classes=9, label_smoothing=0.1, partner="reverse")
    mixed, soft = mix({"image": images, "label": np.arange(6)}).values()
    share = (soft[0, 0] - 0.1 / 9) / 0.9
    np.testing.assert_allclose(mixed, share * images + (1 - share) * images[::-1], atol=1e-5)
    np.testing.assert_allclose(
        soft, timm_data.mixup.mixup_target(torch.arange(6), 9, share, 0.1), atol=1e-6
    )


def test_a_pretrained_model_gives_the_same_answers(public_data):
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    theirs = timm_data.create_transform(**timm_data.resolve_model_data_config(model))
    ours, agreed = T.from_torchvision(theirs), []
    for path in sorted((public_data / "photos").glob("*/*")):
        found = torch.from_numpy(ours(recordio.Image(path.read_bytes())))
        with torch.inference_mode(), PIL.Image.open(path) as picture:
            first, second = model(torch.stack([found, theirs(picture.convert("RGB"))])).argmax(1)
        agreed.append(bool(first == second))
    assert len(agreed) == 400 and np.mean(agreed) >= 0.995
