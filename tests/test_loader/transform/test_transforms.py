import json
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import pack_numbers, picture

from loader import DataLoader, RecordDataset
from loader import transform as T

GOLDEN = json.loads((Path(__file__).parents[2] / "golden/megengine_transforms.json").read_text())
ORDER = tuple(GOLDEN["order"])
# MegEngine's resized masks lie off their images. test_roles compares ours with Pillow's.
OFF_CENTRE_MASKS = "resize_int", "resize_hw", "shortest_edge", "shortest_edge_capped", "compose"


@pytest.mark.parametrize("case", GOLDEN["cases"])
def test_megengine_golden_outputs(golden, case):
    arrays = np.load(golden / "megengine.npz")
    inputs = tuple(arrays[f"input/{name}"] for name in ORDER)
    transform = eval(GOLDEN["cases"][case][:-1] + ", order=ORDER)", {**vars(T), "ORDER": ORDER})
    for name, given_value, value in zip(ORDER, inputs, transform.apply(inputs), strict=True):
        expected = arrays[f"{case}/{name}"]
        np.testing.assert_array_equal(given_value, arrays[f"input/{name}"])
        assert value.dtype == expected.dtype, name
        if case == "seeded_random_resize":
            assert value.ndim == expected.ndim
        elif case.startswith("seeded"):
            assert value.shape == expected.shape, name
        else:
            if (case, name) == ("pad_scalar_value", "image"):  # MegEngine fills one channel only.
                expected = np.pad(given_value, ((2, 2), (2, 2), (0, 0)), constant_values=7)
            if name == "mask" and case in OFF_CENTRE_MASKS:
                assert value.shape == expected.shape
                continue
            np.testing.assert_allclose(value, expected, rtol=1e-6, atol=1e-5, err_msg=name)


sides = st.integers(1, 90)


@given(sides, sides, sides, sides, st.sampled_from([1, 3, 4]), st.sampled_from([0, 1, 2, 3]))
def test_resize_equals_opencv(height, width, new_height, new_width, channels, flag):
    image = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    expected = cv2.resize(image, (new_width, new_height), interpolation=flag)
    result = T.Resize((new_height, new_width), flag)(image)
    np.testing.assert_array_equal(result, np.atleast_3d(expected))


@pytest.mark.parametrize("method", [PIL.Image.Resampling.BILINEAR, PIL.Image.Resampling.BICUBIC])
@pytest.mark.parametrize("size", [(224, 224), (31, 17), (3, 2), (500, 401), (375, 100)])
def test_antialias_is_within_two_levels_of_pillow(method, size):
    image = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    expected = np.asarray(PIL.Image.fromarray(image).resize(size[::-1], method), int)
    error = np.abs(T.Resize(size, method, antialias=True)(image) - expected)
    assert error.max() <= (1 if method == PIL.Image.Resampling.BILINEAR else 2)
    assert error.mean() < 0.15
    smooth = T.Resize(size, method, antialias=True)(image.astype(np.float32))
    assert np.abs(smooth.clip(0, 255) - expected).mean() < 1


GEOMETRY = [
    T.RandomResizedCrop(40, (0.9, 1.0)),
    T.RandomCrop(70, 6),
    T.RandomResize((0.6, 1.7)),
    T.ShortestEdgeResize((40, 80), 100),
    T.Compose(
        [T.RandomHorizontalFlip(), T.Pad((1, 2, 3, 4)), T.RandomVerticalFlip(), T.Resize(90)]
    ),
]


@pytest.mark.parametrize("transform", GEOMETRY)
def test_annotations_follow_the_image(transform):
    image = np.zeros((60, 70, 3), np.uint8)
    image[20:35, 25:45] = 255
    sample = {
        "image": image,
        "mask": (image[..., 0] > 0).astype(np.int64),
        "boxes": np.array([[25, 20, 45, 35]]),
        "keypoints": np.array([[[35, 27.5, 2]]]),
        "polygons": [[np.array([[25, 20], [45, 35]])]],
        "name": "unchanged",
    }
    for (moved,) in DataLoader([sample] * 8, transform=transform, collator=list):
        (box,) = moved["boxes"]
        for inside in (moved["image"][..., 0] > 127, moved["mask"] == 1):
            rows, columns = np.nonzero(inside)
            found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(found, box, atol=1.01)
        np.testing.assert_allclose(moved["keypoints"][0, 0], [*(box[:2] + box[2:]) / 2, 2], 1e-5)
        np.testing.assert_allclose(np.sort(moved["polygons"][0][0], 0).ravel(), box, 1e-5)
        assert (moved["name"], moved["mask"].dtype) == ("unchanged", np.int64)


def test_empty_annotations_and_other_keys():
    flip = T.RandomHorizontalFlip(1, order={"photo": "image", "b": "boxes", "k": "keypoints"})
    moved = flip({"photo": picture(4, 6), "b": np.zeros((0, 4)), "k": np.zeros((0, 17, 3))})
    assert (moved["b"].shape, moved["k"].shape) == ((0, 4), (0, 17, 3))
    np.testing.assert_array_equal(moved["photo"], picture(4, 6)[:, ::-1])
    with pytest.raises(KeyError, match="order="):
        T.Resize(3)({"a": 1})


def test_compose_gives_its_order_without_changing_its_children():
    image, boxes = picture(4, 6), np.array([[0, 0, 2, 2]], np.float32)
    flip, own = T.RandomHorizontalFlip(1), T.Pad(1, order=("info", "image"))
    composed = T.Compose([flip, T.ColorJitter(0.5), own], order=("boxes", "image"))
    moved_boxes, moved = composed((boxes, image))
    assert (moved_boxes.tolist(), moved.shape) == ([[4, 0, 6, 2]], (6, 8, 3))
    assert flip.order == ("image",)


def test_a_subclass_written_for_megengine():
    class Shift(T.VisionTransform):
        def apply(self, input):
            assert self._get_image(input).shape == (4, 6, 3)
            return super().apply(input)

        def _apply_image(self, image):
            return np.roll(image, 1, axis=1)

        def _apply_coords(self, coords):
            return coords + np.array([1, 0])

    sample = picture(4, 6), np.array([[0, 0, 2, 2]]), np.array([[[1, 1, 2]]])
    image, boxes, points = T.Compose([Shift()], order=("image", "boxes", "keypoints"))(sample)
    assert (boxes.tolist(), points.tolist()) == ([[1, 0, 3, 2]], [[[2, 1, 2]]])
    np.testing.assert_array_equal(image[:, 1], sample[0][:, 0])


@pytest.mark.parametrize("shape", [(8, 10), (3, 3)])
def test_to_tensor_then_normalize_as_in_torchvision(shape):
    image, mean, std = picture(*shape), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    expected = ((image / 255 - mean) / std).transpose(2, 0, 1)
    mirror = T.RandomHorizontalFlip(p=1)
    for stages in (
        [T.ToTensor(), T.Normalize(mean, std)],
        [T.ToTensor(), np.copy, T.Normalize(mean, std)],
        [mirror, T.ToTensor(), np.copy, T.Normalize(mean, std), mirror],
    ):
        result = T.Compose(stages)(PIL.Image.fromarray(image))
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, expected, atol=1e-5)


def test_normalize_alone_tells_channels_first():
    planar = picture(8, 10).transpose(2, 0, 1)
    np.testing.assert_array_equal(T.Normalize([1, 2, 3])(planar)[2], planar[2] - 3.0)


def test_two_dimensional_images():
    grey = picture(8, 10)[..., 0]
    assert T.Resize(4)(grey).shape == (4, 5)
    assert T.ToTensor()(grey).shape == (1, 8, 10)
    assert T.ToTensor()(np.full((2, 2), 65535, np.uint16)).max() == 1
    assert T.ColorJitter(0.4, 0.4, 0.4, 0.1)(grey).shape == (8, 10)


def test_colour_formulas():
    image = picture(8, 10)
    grey = image @ [0.299, 0.587, 0.114]
    for kind, target in (
        (T.BrightnessTransform, 0),
        (T.ContrastTransform, grey.mean()),
        (T.SaturationTransform, grey[..., None]),
    ):
        expected = (1.5 * image - 0.5 * target).clip(0, 255)
        np.testing.assert_allclose(kind((1.5, 1.5))(image), expected, atol=1.01)
        swapped = kind((1.5, 1.5), color="BGR")(image[..., ::-1])
        np.testing.assert_allclose(swapped[..., ::-1], expected, atol=1.01)
    red = np.array([[[255, 0, 0]]], np.uint8)
    np.testing.assert_allclose(T.HueTransform((1 / 3, 1 / 3))(red)[0, 0], [0, 255, 0], atol=6)
    np.testing.assert_allclose(T.HueTransform((-1 / 3, -1 / 3))(red)[0, 0], [0, 0, 255], atol=6)
    flat = np.full((100, 100, 3), 128, np.uint8)
    np.random.seed(0)
    assert 12 < T.GaussianNoise(0, 0.05)(flat).std() < 13.5
    lit = T.Lighting(0.5)(flat).reshape(-1, 3)
    assert (lit == lit[0]).all() and (lit[0] != 128).any()


def test_random_resized_crop_draws_within_its_ranges():
    sample = np.zeros((300, 400, 1), np.uint8), np.array([[0.0, 0, 400, 300]])
    crop = T.RandomResizedCrop(size=10, scale=(0.1, 0.4), order=("image", "boxes"))
    ((_, boxes),) = DataLoader([sample] * 600, batch_size=600, transform=crop)
    width, height = (np.array([4000, 3000]) / (boxes[:, 0, 2:] - boxes[:, 0, :2])).T
    area, ratio = width * height / 120_000, width / height
    assert 0.098 < area.min() < 0.11 and 0.39 < area.max() < 0.405
    assert 0.74 < ratio.min() < 0.77 and 1.3 < ratio.max() < 1.35
    assert abs(np.log(ratio).mean()) < 0.02 and abs(area.mean() - 0.25) < 0.015


def test_torchvision_padding_keeps_its_meaning():
    assert T.Pad(padding=(1, 2), fill=9)(picture(4, 4)).shape == (8, 6, 3)
    assert T.Pad((1, 2))(picture(4, 4)).shape == (5, 6, 3)


def test_shuffle_indices_and_batch_compose():
    stages = [lambda s, letter=letter: s + letter for letter in "abc"]
    shuffled = T.Compose(stages, shuffle_indices=[[1, 3]])
    (words,) = DataLoader([""] * 30, batch_size=30, transform=shuffled)
    assert set(words) == {"abc", "cba"}

    class Reverse(T.PseudoTransform):
        def apply_batch(self, inputs):
            return inputs[::-1]

    batched = T.Compose([Reverse(), abs], batch_compose=True)
    assert next(iter(DataLoader([-1, -2], batch_size=2, transform=batched))).tolist() == [2, 1]


def test_torch_transform_compose_gives_pillow_rgb():
    def only_red(image):
        return PIL.Image.fromarray(np.asarray(image) * np.array([1, 0, 0], np.uint8))

    image = picture(4, 6)
    result, label = T.TorchTransformCompose([only_red], color="BGR")((image, 5))
    np.testing.assert_array_equal(result, image * [0, 0, 1])
    assert label == 5


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: T.Resize(0), "output_size"),
        (lambda: T.Resize(4, "sharp"), "interpolation"),
        (lambda: T.Resize(4, order=("image", "batch")), "unknown role"),
        (lambda: T.Pad((1, 2, 3)), "padding"),
        (lambda: T.Pad(1, 300)(picture(2, 2)), "does not fit"),
        (lambda: T.HueTransform(0.6), "0.5"),
        (lambda: T.ToMode("HWC"), "CHW"),
        (lambda: T.Normalize(0, 0), "non-zero"),
        (lambda: T.Normalize([1, 2, 3])(np.zeros((4, 4, 1))), "1 channels"),
        (lambda: T.CenterCrop(9)(picture(4, 6)), "larger than the image"),
        (lambda: T.Compose([T.ToTensor(), T.ColorJitter(0.1)]), "before ToTensor"),
        (lambda: T.Resize(2)({"image": picture(4, 6), "mask": picture(4, 5)}), "differ in size"),
    ],
)
def test_mistakes_are_named(run, message):
    with pytest.raises(ValueError, match=message):
        run()


@given(sides, sides, sides, sides)
def test_bicubic_on_hard_edges_is_pillows_with_the_width_first(height, width, rows, columns):
    image = np.random.default_rng(0).integers(0, 2, (height, width, 3), np.uint8) * 255
    across = PIL.Image.fromarray(image).resize((columns, height), PIL.Image.BICUBIC)
    expected = np.asarray(across.resize((columns, rows), PIL.Image.BICUBIC), int)
    assert np.abs(T.Resize((rows, columns), "bicubic", antialias=True)(image) - expected).max() <= 2


class Reversed(T.PseudoTransform):
    def apply_batch(self, inputs):
        return inputs[::-1]


@pytest.mark.parametrize(
    "stage",
    [
        Reversed(),
        T.Compose([Reversed()], batch_compose=True),
        T.Compose([T.Compose([Reversed()])]),
    ],
)
@pytest.mark.parametrize("batch_compose", [False, True])
def test_apply_batch_runs_wherever_it_is_composed(stage, batch_compose):
    images = [picture(4, 6, seed) for seed in range(3)]
    transform = T.Compose([T.ToMode(), stage, T.RandomHorizontalFlip(1)], batch_compose)
    (batch,) = DataLoader(images, batch_size=3, transform=transform)
    np.testing.assert_array_equal(batch, np.stack(images)[::-1, :, ::-1].transpose(0, 3, 1, 2))


def test_apply_batch_is_refused_where_it_cannot_run(tmp_path):
    shuffled = T.Compose([T.Compose([abs, Reversed()], shuffle_indices=[[1, 2]])])
    with pytest.raises(ValueError, match="Reversed.apply_batch.*shuffle_indices"):
        list(DataLoader([1, 2], batch_size=2, transform=shuffled))
    with pytest.raises(ValueError, match="Reversed.apply_batch.*DataLoader's transform"):
        RecordDataset(pack_numbers(tmp_path / "d", 1), transform=T.Compose([Reversed()]))


def test_torchvision_is_never_given_an_array_to_ignore():
    v2, torch = pytest.importorskip("torchvision.transforms.v2"), pytest.importorskip("torch")
    image, darker = picture(4, 6), v2.ColorJitter(brightness=(0.5, 0.5))

    class ForArrays(v2.ColorJitter):
        def forward(self, pixels):
            return pixels / 2

    for stage in (
        darker,
        v2.Normalize([1, 2, 3], [1, 1, 1]),
        v2.Compose([v2.Identity(), darker, v2.ToImage()]),
        v2.RandomApply([darker]),
        torch.nn.Sequential(darker),
    ):
        for sample in (image, (image, torch.tensor([1])), {"image": image}):
            with pytest.raises(TypeError, match="TorchTransformCompose"):
                T.Compose([T.Resize(4), stage])(sample)
        with pytest.raises(TypeError, match="TorchTransformCompose"):
            list(DataLoader([image], transform=stage))
    for stages in (
        [T.TorchTransformCompose([darker])],
        [ForArrays()],
        [v2.Identity(), v2.ToImage(), darker],
        [v2.Compose([v2.ToPILImage(), darker])],
    ):
        assert abs(np.asarray(T.Compose(stages)(image)).mean() - image.mean() / 2) < 1


@pytest.mark.filterwarnings("error")
def test_normalize_warns_of_means_on_another_scale():
    image, normalize = picture(4, 6), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for pixels in (image, image.astype(np.uint16)):
        with pytest.warns(UserWarning, match="ToTensor"):
            normalize(pixels)
    for scaled in (T.ToTensor(), T.Normalize(0, 255), lambda pixels: pixels / 255):
        assert T.Compose([scaled, normalize])(image).max() < 3
