"""A batch that is planned and drawn in one native call equals one made sample by sample."""

import sys
from fractions import Fraction
from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jpeg_files import SAMPLINGS, make_jpeg, with_bad_end
from samples import IMAGE_FIELDS, damage_record, digests, pack_images, picture, training_transform

import recordio
from loader import Collator, DataLoader, RecordDataset, RecordStream, Subset, rng
from loader import transform as T
from loader._pixels import ImagePlan
from recordio._common import kernels

pytestmark = pytest.mark.skipif(kernels is None, reason="needs the extension")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Of every sampling and orientation, with a strip, and two files that have no seek table."""
    files = [
        make_jpeg(70 + 9 * n, 200 - 7 * n, SAMPLINGS[n % 6], n % 3, orientation=n % 8 + 1)
        for n in range(16)
    ]
    files.insert(3, cv2.imencode(".png", picture(80, 90))[1].tobytes())
    files.insert(9, cv2.imencode(".jpg", picture(40, 50))[1].tobytes())
    files.append(make_jpeg(900, 9, 0x221111))
    records = [{"encoded": recordio.Image(data), "class/label": n} for n, data in enumerate(files)]
    folder = tmp_path_factory.mktemp("batches") / "photos"
    recordio.pack(records, folder, shards=2)
    return folder


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    """Colour and grey pixels, as `pack images --raw` stores them."""
    pixels = [picture(70 + 9 * n, 90 - 7 * n) for n in range(9)]
    files = [cv2.imencode(".ppm", it)[1] for it in pixels]
    files[::4] = [cv2.imencode(".pgm", it[..., 0])[1] for it in pixels[::4]]
    records = [{"encoded": recordio.Image(bytes(it)), "class/label": 1} for it in files]
    folder = tmp_path_factory.mktemp("batches") / "raw"
    recordio.pack(records, folder)
    return folder


def sample_by_sample(samples):
    return Collator()(samples)


def outcome(dataset, **options):
    try:
        batches = list(DataLoader(dataset, batch_size=7, shuffle=True, **options))
    except ValueError as error:
        return str(error), getattr(error, "__notes__", None)
    return digests(batch.values() if isinstance(batch, dict) else batch for batch in batches)


def planned_alone(dataset, **options):
    """How many of the samples had a plan of their own."""
    first_step = ImagePlan._jpeg_job
    with mock.patch.object(ImagePlan, "_jpeg_job", autospec=True, side_effect=first_step) as draw:
        list(DataLoader(dataset, batch_size=7, **options))
    return draw.call_count


sides = st.integers(1, 60)
sizes = sides | st.tuples(sides, sides)
filters = st.sampled_from(
    [
        {},
        {},
        {"antialias": True},
        {"antialias": True, "interpolation": "bicubic"},
        {"interpolation": "nearest"},
        {"interpolation": ["bilinear", "area"]},
    ]
)
ranges = st.sampled_from([(0.08, 1.0), (0.9, 1), (1, 1), (2, 3), (0.001, 0.01)])
resizes = st.builds(lambda size, more: T.Resize(size, **more), sizes, filters) | st.builds(
    lambda size, scale, ratio, more: T.RandomResizedCrop(size, scale, ratio, **more),
    *(sizes, ranges, ranges | st.just((3 / 4, 4 / 3)), filters),
)
crops = st.builds(T.CenterCrop, sizes) | st.builds(T.RandomCrop, sizes, st.sampled_from([0, 0, 2]))
flips = st.sampled_from([T.RandomHorizontalFlip(), T.RandomVerticalFlip(0.3)])
forms = st.sampled_from([T.ToMode(), T.ToTensor(), T.Normalize(3, 7), T.Normalize([1, 2, 3], 2)])


@settings(max_examples=250)
@given(
    parts=st.tuples(
        *(st.lists(kind, max_size=2) for kind in (crops | flips, resizes, crops | flips, forms))
    ),
    is_raw=st.sampled_from([False, False, True]),
    own=st.integers(0, 3),
    fields=st.sampled_from([IMAGE_FIELDS, None, ["encoded"]]),
    color=st.sampled_from(["RGB", "BGR", "GRAY"]),
    reduced=st.booleans(),
    seed=st.integers(0, 99),
)
def test_any_recipe_gives_the_same_batches_or_error(
    photos, raw, is_raw, parts, own, fields, color, reduced, seed
):
    stages = [stage for part in parts for stage in part]
    folder = raw if is_raw else photos
    dataset = RecordDataset(
        folder, fields, color=color, reduced_decode=reduced, transform=T.Compose(stages[:own])
    )
    options = {"transform": T.Compose(stages[own:]), "seed": seed}
    assert outcome(dataset, **options) == outcome(dataset, **options, collator=sample_by_sample)


@pytest.mark.parametrize(
    "recipe",
    [
        training_transform(),
        T.Compose([T.Resize(8, antialias=True), T.CenterCrop(6), T.ToTensor(), T.Normalize(0.5)]),
        T.Compose([T.RandomCrop(9), T.RandomVerticalFlip()], order=("image", "image_category")),
    ],
)
@pytest.mark.parametrize(
    "opened",
    [
        lambda path: RecordDataset(path, IMAGE_FIELDS),
        lambda path: RecordDataset(path, reduced_decode=True),
        lambda path: RecordStream(path, IMAGE_FIELDS, shuffle=True),
        lambda path: Subset(RecordDataset(path, IMAGE_FIELDS), range(16, -1, -1)),
    ],
)
def test_usual_recipes_run_python_only_for_files_without_a_table(photos, recipe, opened):
    assert planned_alone(opened(photos), transform=recipe) == 2
    assert planned_alone(opened(photos), transform=recipe, collator=sample_by_sample) >= 17


def test_raw_pixels_need_python_only_for_a_change_of_colour(raw):
    with mock.patch.object(ImagePlan, "_draw", autospec=True, side_effect=ImagePlan._draw) as draw:
        list(DataLoader(RecordDataset(raw, IMAGE_FIELDS), 9, training_transform()))
    assert draw.call_count == 3


def test_many_draws_agree(tmp_path):
    dataset = Subset(RecordDataset(pack_images(tmp_path / "a", 5), IMAGE_FIELDS), [0, 4] * 1500)
    recipe = T.Compose([T.RandomResizedCrop(4, (0.3, 1.4)), T.RandomHorizontalFlip()])
    found, expected = (DataLoader(dataset, 500, recipe, how) for how in (None, sample_by_sample))
    assert digests(found) == digests(expected)


def test_a_subclass_keeps_its_own_edit(photos):
    class Corner(T.CenterCrop):
        def edit(self, canvas, draws):
            canvas.crop(0, 0, *self.output_size)

    dataset = RecordDataset(photos, IMAGE_FIELDS)
    ((images, _),) = DataLoader(dataset, 19, Corner(5))
    assert np.array_equal(images, [image[:5, :5] for image, _ in dataset])


class Fickle(T.RandomHorizontalFlip):
    prob = property(lambda self: float(rng().integers(2)), lambda self, value: None)


@pytest.mark.parametrize(
    "stage",
    [
        Fickle(),
        T.RandomResizedCrop(9, (Fraction(1, 4), 1)),
        T.RandomResizedCrop(9, (np.float32(0.1), np.float32(0.7))),
        T.RandomResizedCrop(9, ratio_range=(2, sys.maxsize)),
        T.RandomResizedCrop(9, ratio_range=(1e-30, 1e30)),
    ],
)
def test_unusual_settings_give_the_same_batches(photos, stage):
    dataset = RecordDataset(photos, IMAGE_FIELDS, transform=T.Compose([stage, T.CenterCrop(9)]))
    assert outcome(dataset, seed=0) == outcome(dataset, seed=0, collator=sample_by_sample)


@pytest.mark.parametrize("is_checksum", [True, False])
def test_damage_names_its_record_or_is_skipped(tmp_path, is_checksum):
    records = list(recordio.Reader(pack_images(tmp_path / "sound", 6)))
    records[4]["encoded"] = with_bad_end(records[4]["encoded"])
    recordio.pack(records, tmp_path / "bad")
    if is_checksum:
        damage_record(tmp_path / "bad", 4)
    dataset, resize = RecordDataset(tmp_path / "bad", IMAGE_FIELDS), T.Resize((9, 9))
    error = recordio.CorruptRecordError if is_checksum else recordio.ImageError
    with pytest.raises(error, match=r"[Rr]ecord 4\b"):
        list(DataLoader(dataset, 6, resize))
    ((_, labels),) = DataLoader(dataset, 6, resize, on_error="skip")
    assert labels.tolist() == [0, 1, 2, 3, 5]
