"""The fused path, the stages one by one, and the path without the extension all agree."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jpeg_files import with_bad_end
from samples import IMAGE_FIELDS, digests, pack_images

import recordio
from loader import ConcatDataset, DataLoader, MixedDataset, RecordDataset, RecordStream, Subset
from loader import transform as T


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("fusion") / "images", 6)


sizes = st.integers(1, 130)
resizing = {"interpolation": st.sampled_from([0, 1, 1, 1, 2, 3]), "antialias": st.booleans()}
geometry = st.one_of(
    st.builds(T.Resize, sizes | st.tuples(sizes, sizes), **resizing),
    st.builds(T.RandomResizedCrop, st.tuples(sizes, sizes), **resizing),
    st.builds(T.RandomCrop, st.tuples(sizes, sizes)),
    st.builds(T.RandomHorizontalFlip),
    st.builds(T.RandomVerticalFlip),
)
endings = st.sampled_from(
    [
        [],
        [T.ToMode()],
        [T.Normalize(100, 50)],
        [T.Normalize(100, 50), T.ToMode()],
        [T.ToTensor(), T.Normalize(0.4, 0.2)],
        [T.Normalize(1, 2), T.Normalize(3, 4), T.RandomHorizontalFlip(), T.Resize(20)],
    ]
)


def plain_arrays_only(sample):
    assert type(sample[0]) is np.ndarray
    return sample


@settings(max_examples=150)
@given(st.lists(geometry, max_size=4), endings, st.sampled_from(["RGB", "BGR", "GRAY"]))
def test_fused_equals_stage_by_stage(packed, stages, ending, color):
    dataset = RecordDataset(packed, IMAGE_FIELDS, color=color)
    apart = [step for stage in stages + ending for step in (plain_arrays_only, stage)]
    fused = DataLoader(dataset, transform=T.Compose(stages + ending))
    assert digests(fused) == digests(DataLoader(dataset, transform=T.Compose(apart)))


def test_evaluation_equals_plain_opencv(packed):
    mean, std = np.array([120, 115, 100]), np.array([58, 57, 59])
    stages = [T.Resize(64), T.CenterCrop(56), T.RandomHorizontalFlip(1), T.Normalize(mean, std)]
    dataset = RecordDataset(packed, IMAGE_FIELDS, transform=T.Compose([*stages, T.ToMode()]))
    ((images, _),) = DataLoader(dataset, batch_size=6)
    for image, record in zip(images, recordio.Reader(packed), strict=True):
        full = cv2.imdecode(np.frombuffer(bytes(record["encoded"]), np.uint8), cv2.IMREAD_COLOR_RGB)
        width = int(64 * full.shape[1] / full.shape[0])
        left = round((width - 56) / 2)
        window = cv2.resize(full, (width, 64))[4:60, left : left + 56][:, ::-1]
        np.testing.assert_allclose(image, ((window - mean) / std).transpose(2, 0, 1), atol=1e-5)


def results(folder):
    dataset = RecordDataset(folder, IMAGE_FIELDS)
    transforms = [
        T.Compose(
            [T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.Normalize(9, 7), T.ToMode()]
        ),
        T.Compose([T.RandomResizedCrop(37, antialias=True), T.ToTensor(), T.Normalize(0.4, 0.2)]),
        T.Compose([T.Resize(41, "bicubic", antialias=True), T.CenterCrop(30)]),
        T.Compose([T.Resize(200, antialias=True), T.RandomCrop(64), T.RandomVerticalFlip()]),
    ]
    grey = RecordDataset(folder, IMAGE_FIELDS, color="GRAY", reduced_decode=True)
    return [
        digests(DataLoader(source, batch_size=4, transform=transform))
        for source in (dataset, grey)
        for transform in transforms
    ]


def test_results_are_equal_with_and_without_the_extension(packed):
    other = "0" if os.environ.get("RECORDIO_NO_NATIVE") == "1" else "1"
    script = f"import test_fusion; print(test_fusion.results({str(packed)!r}))"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parent,
        env={**os.environ, "RECORDIO_NO_NATIVE": other, "PYTHONPATH": os.pathsep.join(sys.path)},
        text=True,
    )
    assert output.strip() == str(results(packed))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda folder: RecordDataset(folder, IMAGE_FIELDS),
        lambda folder: RecordStream(folder, IMAGE_FIELDS, shuffle=True),
        lambda folder: RecordStream(folder),
        lambda folder: Subset(RecordDataset(folder, IMAGE_FIELDS), [4, 1]),
        lambda folder: ConcatDataset([RecordDataset(folder, IMAGE_FIELDS)] * 2),
        lambda folder: MixedDataset([RecordDataset(folder, IMAGE_FIELDS)] * 2, [1, 2]),
    ],
)
def test_only_the_crop_is_decoded(packed, wrap, tmp_path):
    if os.environ.get("RECORDIO_NO_NATIVE") == "1":
        pytest.skip("needs the extension")
    records = [r | {"encoded": with_bad_end(r["encoded"])} for r in recordio.Reader(packed)]
    recordio.pack(records, tmp_path / "bad")
    transform = T.Compose([T.Resize(50), T.CenterCrop(8)])
    loader = DataLoader(wrap(tmp_path / "bad"), batch_size=3, transform=transform, num_workers=2)
    assert loader.worker_type == "thread"
    assert len(list(loader)) == len(loader) > 0
    with pytest.raises(recordio.ImageError):
        list(DataLoader(wrap(tmp_path / "bad"), batch_size=3, transform=T.Resize((50, 50))))


def test_reduced_decode_is_close_but_only_by_choice(packed):
    resize = T.Resize((20, 30), antialias=True)
    exact, reduced = (
        next(iter(DataLoader(RecordDataset(packed, IMAGE_FIELDS, reduced_decode=on), 6, resize)))[0]
        for on in (False, True)
    )
    assert 0 < np.abs(exact.astype(int) - reduced).mean() < 5
