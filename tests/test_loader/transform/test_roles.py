"""Annotations move with their image, however their roles are given."""

import collections
import io
import pickle

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import picture

import recordio
from loader import ConcatDataset, DataLoader, MixedDataset, RecordDataset, RecordStream, Subset
from loader import transform as T

PHOTO, BOXES = picture(4, 6), np.array([[0, 1, 2, 3]], np.float32)
LABELS = np.arange(24, dtype=np.uint8).reshape(4, 6, 1) % 5
FLIPPED = {
    "encoded": PHOTO[:, ::-1],
    "boxes": [[4, 1, 6, 3]],
    "mask": LABELS[:, ::-1],
    "mask.png": LABELS[:, ::-1],
    "label": 7,
}
FLIP = T.RandomHorizontalFlip(1)


def png(pixels, palette=None):
    image = PIL.Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(file := io.BytesIO(), "PNG")
    return recordio.Image(file.getvalue())


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    mask = png(LABELS[..., 0], list(range(200, 215)))
    record = {"encoded": png(PHOTO), "boxes": BOXES, "label": 7}
    folder = tmp_path_factory.mktemp("roles") / "d"
    recordio.pack([record | dict.fromkeys(["mask", "mask.png", "seg.png"], mask)], folder)
    return folder


def first(dataset, transform=None):
    return next(iter(DataLoader(dataset, transform=transform, collator=list)))[0]


def assert_flipped(fields, sample):
    for name, value in zip(fields, sample, strict=True):
        np.testing.assert_array_equal(value, FLIPPED[name], err_msg=name)


class OwnStream(RecordStream):
    def __iter__(self):
        yield from super().__iter__()


def torch_wrapped(dataset):
    data = pytest.importorskip("torch.utils.data")
    return data.Subset(data.ConcatDataset([Subset(dataset, [0])]), [0])


@pytest.mark.parametrize(
    "fields",
    [("encoded", "boxes", "mask"), ("mask", "label", "encoded", "boxes"), ("encoded", "mask.png")],
)
@pytest.mark.parametrize(
    "make",
    [
        RecordDataset,
        RecordStream,
        OwnStream,
        lambda *a, **k: Subset(RecordDataset(*a, **k), [0]),
        lambda *a, **k: ConcatDataset([[], Subset(RecordDataset(*a, **k), [0])]),
        lambda *a, **k: MixedDataset([RecordDataset(*a, **k)], [1]),
        lambda *a, **k: torch_wrapped(RecordDataset(*a, **k)),
        lambda *a, **k: pickle.loads(pickle.dumps(RecordDataset(*a, **k))),
    ],
)
def test_roles_follow_from_the_names_of_fields(packed, make, fields):
    for transform in (FLIP, T.Compose([T.Compose([FLIP]), T.PseudoTransform()])):
        assert_flipped(fields, first(make(packed, fields), transform))
        assert_flipped(fields, first(make(packed, fields, transform=transform)))


def test_roles_follow_from_keys_and_from_a_namedtuple(packed):
    for sample in (first(RecordDataset(packed), FLIP), RecordDataset(packed, transform=FLIP)[0]):
        assert_flipped(FLIPPED, [sample[name] for name in FLIPPED])
    Sample = collections.namedtuple("Sample", "label encoded boxes mask")
    assert_flipped(Sample._fields, FLIP(Sample(7, PHOTO, BOXES, LABELS)))


def test_an_order_of_its_own_overrules_the_names(packed):
    flip = T.RandomHorizontalFlip(1, order=("image",))
    image, boxes = first(RecordDataset(packed, ("encoded", "boxes")), flip)
    assert np.array_equal(image, FLIPPED["encoded"]) and np.array_equal(boxes, BOXES)


@pytest.mark.parametrize("shuffled", [None, [[1, 2]]])
def test_callables_on_a_dataset_still_get_the_image_alone(packed, shuffled):
    transform = T.Compose([lambda image: 255 - image, FLIP], shuffle_indices=shuffled)
    image, boxes = RecordDataset(packed, ("encoded", "boxes"), transform=transform)[0]
    assert_flipped(("encoded", "boxes"), (255 - image, boxes))


def test_names_yield_to_what_the_sample_holds(packed, tmp_path):
    recordio.pack([{"image": PHOTO, "mask": np.array([1, 1, 0]), "boxes": 3}], tmp_path / "d")
    image, tokens, count = first(RecordDataset(tmp_path / "d", ("image", "mask", "boxes")), FLIP)
    assert (image.tolist(), tokens.tolist(), count) == (FLIPPED["encoded"].tolist(), [1, 1, 0], 3)
    swapped = T.Compose([lambda sample: sample[::-1], FLIP])
    assert_flipped(
        ("encoded", "label"), first(RecordDataset(packed, ("label", "encoded")), swapped)
    )


@pytest.mark.parametrize("color", ["RGB", "GRAY"])
@pytest.mark.parametrize("before", [[], [lambda sample: sample]])
def test_any_field_with_the_role_of_a_mask_gives_class_numbers(packed, before, color):
    for fields, order, place in (
        (("encoded", "seg.png"), ("image", "mask"), 1),
        (None, {"encoded": "image", "seg.png": "mask"}, "seg.png"),
    ):
        transform = T.Compose([*before, FLIP], order=order)
        for sample in (
            first(RecordStream(packed, fields, color=color), transform),
            RecordDataset(packed, fields, color=color, transform=transform)[0],
        ):
            np.testing.assert_array_equal(sample[place], FLIPPED["mask"])
        chosen = RecordDataset(packed, fields, color={"seg.png": "RGB"})
        assert first(chosen, transform)[place].shape == (4, 6, 3)


def test_a_mask_gives_class_numbers_to_a_transform_of_batches(packed):
    transform = T.Compose([FLIP], batch_compose=True, order=("image", "mask"))
    assert_flipped(
        ("encoded", "mask"), first(RecordDataset(packed, ("encoded", "seg.png")), transform)
    )


sides = st.integers(1, 600)


@given(sides, sides, sides, sides)
def test_a_resized_mask_is_pillows(height, width, new_height, new_width):
    mask = np.arange(height * width, dtype=np.int32).reshape(height, width)
    resize = T.Resize((new_height, new_width), order=("image", "mask"))
    expected = PIL.Image.fromarray(mask).resize((new_width, new_height), PIL.Image.NEAREST)
    _, resized = resize((mask.astype(np.uint8), mask.astype(np.int64)))
    assert np.array_equal(resized, expected)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area", "lanczos"])
def test_a_resized_mask_lies_on_its_image(method):
    columns = np.tile(np.arange(512), (512, 1))
    moved = T.Resize(224, method)({"image": columns.astype(np.float32), "mask": columns})
    assert abs((moved["image"] - moved["mask"]).mean()) * 224 / 512 < 0.1


@given(sides, sides, st.sampled_from([cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT]))
def test_a_mask_takes_the_same_nearest_pixels_as_its_image(height, width, flag):
    image = picture(50, 64)
    moved = T.Resize((height, width), flag)({"image": image, "mask": image.astype(np.int64)})
    expected = cv2.resize(image, (width, height), interpolation=flag)
    assert np.array_equal(moved["image"], expected) and np.array_equal(moved["mask"], expected)
