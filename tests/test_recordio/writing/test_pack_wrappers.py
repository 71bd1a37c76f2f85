"""pack sees through torch's Subset and ConcatDataset."""

import numpy as np
import pytest
from samples import IMAGE_FIELDS, pack_images
from shard_files import read_all

import loader
import recordio

data = pytest.importorskip("torch.utils.data")
CLASSES = list("abcde")


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return pack_images(tmp_path_factory.mktemp("wrappers") / "d", 5, classes=CLASSES)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda d: data.Subset(d, [3, -1]),
        lambda d: loader.Subset(data.Subset(d, [3, 1]), [1]),
        lambda d: data.random_split(d, [3, 2])[0],
        lambda d: data.ConcatDataset([d, data.Subset(d, []), d]),
        lambda d: data.Subset(data.Subset(d, np.array([4, 2])) + loader.Subset(d, [1, 0]), [-1, 1]),
    ],
)
def test_the_original_bytes_are_packed(packed, tmp_path, wrap):
    dataset, originals = wrap(loader.RecordDataset(packed, IMAGE_FIELDS)), read_all(packed)
    recordio.pack(dataset, tmp_path / "out")
    assert read_all(tmp_path / "out") == [originals[dataset[n][1]] for n in range(len(dataset))]
    assert recordio.Reader(tmp_path / "out").classes == CLASSES


def test_samples_that_are_not_all_records_are_packed_as_they_come(packed, tmp_path):
    class Cropped(data.Subset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0][:2, :2], 9

        def __getitems__(self, indices):
            return [self[index] for index in indices]

    records = loader.RecordDataset(packed, IMAGE_FIELDS)
    recordio.pack(
        data.Subset(records, [0]) + Cropped(records, [1]), tmp_path / "o", fields=("x", "y")
    )
    assert [record["x"].shape for record in read_all(tmp_path / "o")] == [(90, 170, 3), (2, 2, 3)]
