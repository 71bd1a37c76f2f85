"""Built-in transforms treat all the frames of a clip alike."""

import numpy as np
import pytest

import loader
import recordio
from loader import transform as T
from loader.dataset import RecordDataset

CLIP = np.random.default_rng(0).integers(0, 256, (5, 40, 56, 3), np.uint8)


def seeded(transform, sample, seed):
    np.random.seed(seed)
    return transform(sample)


@pytest.mark.parametrize(
    "steps",
    [
        [T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize(0.5, 0.2)],
        [T.RandomCrop(32, 4), T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomVerticalFlip()],
        [T.Lighting(0.1), T.RandomResize((0.5, 2), ["bicubic", "area"]), T.GaussianNoise(0, 0.1)],
        [T.ToMode("CHW"), lambda clip: clip, T.RandomCrop(16), T.Normalize([1, 2, 3], 2)],
    ],
)
def test_each_frame_is_what_it_would_be_alone_with_that_draw(steps):
    transform = T.Compose(steps)
    results = [seeded(transform, CLIP, seed) for seed in range(4)]
    for seed, result in enumerate(results):
        assert np.array_equal(result, [seeded(transform, frame, seed) for frame in CLIP])
    assert not np.array_equal(results[0], results[1])


def test_masks_and_boxes_move_with_the_frames():
    transform = T.Compose([T.RandomCrop(24), T.RandomHorizontalFlip()])
    sample = {"video": CLIP, "mask": CLIP[..., 0], "boxes": np.array([[4, 4, 30, 30]])}
    for seed in range(4):
        result = seeded(transform, sample, seed)
        alone = seeded(transform, {"image": CLIP[0], "boxes": sample["boxes"]}, seed)
        assert np.array_equal(result["mask"], result["video"][..., 0])
        assert np.array_equal(result["boxes"], alone["boxes"])


def test_stored_clips_load_alike_with_any_workers(tmp_path):
    still = np.broadcast_to(CLIP[0], CLIP.shape)
    recordio.pack([{"video": still, "mask": still[..., 0]} for _ in range(6)], tmp_path / "clips")
    dataset = RecordDataset(tmp_path / "clips", fields=("video", "mask"))
    steps = [T.RandomResizedCrop(16), T.Lighting(0.1), lambda sample: sample, T.Lighting(0.1)]
    (clips, masks), (again, _) = (
        next(iter(loader.DataLoader(dataset, batch_size=6, transform=T.Compose(steps), **how)))
        for how in ({"seed": 1}, {"seed": 1, "num_workers": 2})
    )
    assert clips.shape[:4] == masks.shape == (6, 5, 16, 16) and np.array_equal(clips, again)
    assert (clips == clips[:, :1]).all() and not np.array_equal(clips[0], clips[1])


@pytest.mark.parametrize(
    ("transform", "sample", "message"),
    [
        (T.Resize(8), CLIP[:0], "at least one"),
        (T.Resize(8), {"image": CLIP, "mask": CLIP[:2, ..., 0]}, "same number of frames"),
        (T.TorchTransformCompose([]), CLIP, "would draw anew for each frame"),
    ],
)
def test_what_cannot_be_done_alike_is_refused(transform, sample, message):
    with pytest.raises(ValueError, match=message):
        transform(sample)
