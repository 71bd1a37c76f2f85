"""A Collator's padding, by field, side and multiple, and its masks."""

import numpy as np
import pytest

import recordio
from loader import Collator, DataLoader, RecordDataset

SAMPLES = [
    {"input_ids": [1, 2, 3], "labels": [4, 5, 6], "n": 7},
    {"input_ids": [8], "labels": [9], "n": 0},
]
VALUES = {"input_ids": 50, "labels": -100}


@pytest.fixture(params=["samples", "lists", "arrays"])
def collated(request, tmp_path):
    """Stored records take another path to their batch."""
    form = np.asarray if request.param == "arrays" else lambda value: value
    recordio.pack([{k: form(v) for k, v in it.items()} for it in SAMPLES], tmp_path, shuffle=False)
    dataset = SAMPLES if request.param == "samples" else RecordDataset(tmp_path)

    def collate(*args, **options):
        batch = DataLoader(dataset, batch_size=2, collator=Collator(*args, **options)).peek()
        return {key: array.tolist() for key, array in batch.items()}

    return collate


def test_each_field_has_its_own_value(collated):
    assert collated("pad", VALUES) == {
        "input_ids": [[1, 2, 3], [8, 50, 50]],
        "labels": [[4, 5, 6], [9, -100, -100]],
        "n": [7, 0],
    }
    assert collated("pad", {"labels": -1})["input_ids"][1] == [8, 0, 0]


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_to_a_multiple_on_either_side_with_a_mask(collated, side):
    def padded(items, value):
        padding = [value] * (4 - len(items))
        return padding + items if side == "left" else items + padding

    batch = collated(
        "pad", VALUES, pad_side=side, pad_to_multiple_of=4, masks={"input_ids": "mask"}
    )
    for key, value in VALUES.items():
        assert batch[key] == [padded(sample[key], value) for sample in SAMPLES]
    assert batch["mask"] == [padded([True] * count, False) for count in (3, 1)]


def test_images_are_rounded_up_and_masked_on_their_own_axes():
    samples = [(np.ones((3, 5, 2)), np.ones((2, 4))), (np.ones((3, 1, 6)), None)]
    collator = Collator(
        "pad", pad_to_multiple_of={0: 4}, pad_axis={0: (-2, -1)}, masks={0: "pixels", 1: "boxes"}
    )
    images, boxes, pixel_mask, box_mask = collator(samples)
    assert images.shape == (2, 3, 8, 8) and boxes.shape == (2, 2, 4)
    assert np.array_equal(pixel_mask, images[:, 0] == 1) and pixel_mask.dtype == bool
    assert box_mask.tolist() == [[True, True], [False, False]]


def test_a_setting_that_would_do_nothing_is_refused(collated):
    with pytest.raises(ValueError, match="field 'label', which the samples lack"):
        collated("pad", {"label": -100})
    with pytest.raises(ValueError, match="cannot mask field 'ids'"):
        collated("pad", masks={"ids": "mask"})
    with pytest.raises(ValueError, match="pad_axis is \\(1,\\), but field 'input_ids' has 1 axes"):
        collated("pad", pad_to_multiple_of=2, pad_axis=1)
    with pytest.raises(ValueError, match='need the mode "pad"'):
        Collator(pad_side="left")
    with pytest.raises(ValueError, match="pad_side must be one of"):
        Collator("pad", pad_side={"labels": "start"})
    with pytest.raises(TypeError, match="modes is one word"):
        Collator(["pad", "stack"])


def test_a_mask_replaces_nothing(collated):
    with pytest.raises(ValueError, match="would replace the samples' own 'labels'"):
        collated("pad", masks={"input_ids": "labels"})
    with pytest.raises(ValueError, match="a name of its own"):
        Collator("pad", masks={"input_ids": "mask", "labels": "mask"})
