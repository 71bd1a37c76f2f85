import collections
import gzip
import io
import pickle

import cv2
import numpy as np
import PIL.Image
import pytest
from samples import IMAGE_FIELDS, damage_record, digests, ids, pack_images, pack_numbers, picture

import recordio
from loader import (
    ArrayDataset,
    Collator,
    ConcatDataset,
    DataLoader,
    MixedDataset,
    RecordDataset,
    RecordStream,
    StreamDataset,
    Subset,
    random_split,
)
from loader import transform as T


class Counting(StreamDataset):
    def __iter__(self):
        return iter(range(3))


def test_a_stream_has_no_length_or_index_but_lists():
    for kind in (AssertionError, TypeError):
        with pytest.raises(kind, match="^can not get item from StreamDataset by index$"):
            Counting()[0]
        with pytest.raises(kind, match="^StreamDataset does not have length$"):
            len(Counting())
    assert list(Counting()) == [0, 1, 2]
    assert Counting()


def test_array_dataset():
    dataset = ArrayDataset(np.arange(6).reshape(3, 2), ["a", "b", "c"])
    assert (len(dataset), dataset[-1][0].tolist(), dataset[-1][1]) == (3, [4, 5], "c")
    assert ArrayDataset(np.arange(3))[1] == (1,)
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        ArrayDataset([1, 2], [1, 2, 3])


def test_concat_and_subset():
    joined = ConcatDataset([[0, 1], [], range(2, 5)])
    assert list(joined) == [0, 1, 2, 3, 4]
    assert (joined[-1], list(Subset(joined, [4, -5]) + joined)[:3]) == (4, [4, 0, 0])
    for bad in (lambda: joined[5], lambda: joined[-6], lambda: Subset(joined, [5])):
        with pytest.raises(IndexError):
            bad()
    with pytest.raises(TypeError, match="not streams"):
        ConcatDataset([Counting()])


def test_joining_other_classes_warns(tmp_path):
    first = RecordDataset(pack_images(tmp_path / "a", 2, classes=["cat", "dog"]))
    second = RecordDataset(pack_images(tmp_path / "b", 2, classes=["dog", "emu"]))
    assert (first + first).classes == ["cat", "dog"]
    with pytest.warns(UserWarning, match="recordio merge"):
        assert (first + second).classes == []


def test_random_split():
    parts = random_split(range(103), [0.7, 0.2, 0.1], seed=1)
    assert list(map(len, parts)) == [73, 20, 10]
    assert sorted(sample for part in parts for sample in part) == list(range(103))
    assert list(parts[1]) == list(random_split(range(103), [73, 20, 10], seed=1)[1])
    assert list(parts[1]) != list(random_split(range(103), [73, 20, 10], seed=2)[1])
    with pytest.raises(ValueError, match="103"):
        random_split(range(103), [100, 2])


def test_a_mix_keeps_its_weights_and_uses_every_sample_evenly():
    mix = MixedDataset([range(90), range(100, 105)], [3, 1], length=40)
    loader = DataLoader(mix, batch_size=8)
    epochs = [np.concatenate(list(loader)) for _ in range(3)]
    assert [(epoch < 100).sum() for epoch in epochs] == [30, 30, 30]
    counts = collections.Counter(np.concatenate(epochs).tolist())
    assert counts == {**dict.fromkeys(range(90), 1), **dict.fromkeys(range(100, 105), 6)}
    assert (epochs[0][:20] >= 100).any()
    mix.set_epoch(2)
    assert list(mix) == epochs[2].tolist()


def test_record_dataset_gives_tuples_or_dicts_in_any_colour(tmp_path):
    folder = pack_images(tmp_path / "d", 3)
    stored = recordio.Reader(folder)[2]["encoded"]
    image, label = RecordDataset(folder / "index.json", IMAGE_FIELDS)[-1]
    np.testing.assert_array_equal(image, stored.decode())
    assert label == 2
    np.testing.assert_array_equal(
        RecordDataset(folder, color="BGR")[2]["encoded"], image[..., ::-1]
    )
    assert RecordDataset(folder, decode=False)[2] == {"encoded": stored, "class/label": 2}
    with pytest.raises(recordio.RecordError, match="no field 'label'.*class/label"):
        RecordDataset(folder, ["label"])


def test_dataset_transforms_as_in_torchvision(tmp_path):
    folder = pack_images(tmp_path / "d", 3)
    transform = T.Compose([T.Resize((4, 5)), lambda image: image.shape])
    dataset = RecordDataset(folder, IMAGE_FIELDS, transform=transform, target_transform=str)
    assert dataset[1] == ((4, 5, 3), "1")


def test_a_subclass_that_overrides_getitem_is_obeyed(tmp_path):
    class Negated(RecordDataset):
        def __getitem__(self, index):
            return (-super().__getitem__(index)[0],)

    dataset = Negated(pack_numbers(tmp_path / "d", 3), ["id"])
    assert ids(DataLoader(Subset(dataset, [2, 1]), batch_size=2)) == [-2, -1]
    recordio.pack(dataset, tmp_path / "again", fields=["id"])
    assert recordio.Reader(tmp_path / "again")[2] == {"id": -2}


def test_a_palette_mask_reaches_transforms_as_indices(tmp_path):
    mask = PIL.Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6) % 3)
    mask.putpalette([0, 0, 0, 200, 10, 10, 10, 200, 10])
    mask.save(file := io.BytesIO(), "PNG")
    photo = cv2.imencode(".png", picture(4, 6))[1].tobytes()
    record = {"image": recordio.Image(photo), "mask": recordio.Image(file.getvalue())}
    recordio.pack([record], tmp_path / "d")
    expected = np.asarray(mask)[..., None]
    assert RecordDataset(tmp_path / "d", color={"mask": "RGB"})[0]["mask"].shape == (4, 6, 3)
    native = RecordDataset(tmp_path / "d")
    np.testing.assert_array_equal(native[0]["mask"], expected)
    (batch,) = DataLoader(native, transform=T.RandomHorizontalFlip(1))
    np.testing.assert_array_equal(batch["mask"][0], expected[:, ::-1])


class OneByOne(Collator):
    """A subclass, which keeps the loader from gathering whole batches."""


def test_gathered_batches_equal_collated_samples(tmp_path):
    rng = np.random.default_rng(0)
    records = [
        {
            "a": rng.integers(0, 256, (3, 40, 40), np.uint8),
            "half": rng.random(2).astype(np.float16),
            "none": np.zeros((0, 4)),
            "int": [-1, 2**53 + 1, 7][n % 3],
            "float": n / 7,
            "bool": n % 2 == 0,
            "i8": np.int8(-n),
            "u64": np.uint64(2**64 - 1 - n),
            "f32": np.float32(n / 3),
        }
        for n in range(50)
    ]
    recordio.pack(records, tmp_path / "d", shards=4, classes=["a"])
    stored = RecordDataset(tmp_path / "d", tuple(records[0]))
    arrays = ArrayDataset(*next(iter(DataLoader(stored, batch_size=50))))
    for dataset in (stored, arrays, Subset(stored + arrays, range(20, 80))):
        gathered = DataLoader(dataset, batch_size=16, shuffle=True)
        collated = DataLoader(dataset, batch_size=16, shuffle=True, collator=OneByOne())
        assert digests(gathered) == digests(collated)


def test_a_shape_that_changes_later_is_not_gathered_wrongly(tmp_path):
    shapes = [(2, 3), (2, 3), (3, 2), (3, 2), (2, 3), (3, 2)]
    recordio.pack([np.ones(shape) for shape in shapes], tmp_path / "d", fields=["x"])
    batches = iter(DataLoader(RecordDataset(tmp_path / "d"), batch_size=2))
    assert [next(batches)["x"].shape for _ in range(2)] == [(2, 2, 3), (2, 3, 2)]
    with pytest.raises(ValueError, match="cannot stack field 'x'"):
        next(batches)


def test_a_stream_is_a_new_permutation_mixed_within_its_window(tmp_path):
    folder = pack_numbers(tmp_path / "d", 1000, shards=10)
    assert ids([sample] for (sample,) in RecordStream(folder, ["id"])) == list(range(1000))
    stream = RecordStream(folder, ["id"], shuffle=True, window=200)
    epochs = [[number for (number,) in stream] for _ in range(3)]
    assert len(set(map(tuple, epochs))) == 3
    for epoch in epochs:
        assert sorted(epoch) == list(range(1000))
        assert [len({n // 100 for n in epoch[at : at + 20]}) for at in (0, 200, 800)] == [2, 2, 2]
    assert ids(DataLoader(stream, batch_size=7)) == epochs[0]
    copy = pickle.loads(pickle.dumps(stream))
    copy.set_epoch(1)
    assert [number for (number,) in copy] == epochs[1]


def test_a_stream_delivers_what_precedes_damage(tmp_path):
    damage_record(pack_numbers(tmp_path / "d", 9), 4)
    seen = []
    with pytest.raises(recordio.CorruptRecordError, match="record 4"):
        for record in RecordStream(tmp_path / "d"):
            seen.append(record["id"])
    assert seen == [0, 1, 2, 3]


def test_plain_oneflow_parts_stream_and_train(golden):
    stream = RecordStream(golden / "ofrecord", IMAGE_FIELDS, shuffle=True)
    ((images, labels),) = DataLoader(stream, batch_size=12, transform=T.Resize((64, 64)))
    expected = np.load(golden / "expected.npz")
    assert sorted(labels) == expected["labels"].tolist()
    np.testing.assert_array_equal(images[np.argsort(labels)], expected["resize64_bilinear"])
    with pytest.raises(recordio.RecordError, match="recordio index"):
        RecordDataset(golden / "ofrecord")


def test_mnist_through_shards_scores_as_published(public_data, tmp_path):
    def read(name, skip):
        data = gzip.decompress((public_data / "mnist" / name).read_bytes())
        return np.frombuffer(data, np.uint8, offset=skip)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    labels = read("t10k-labels-idx1-ubyte.gz", 8)
    recordio.pack(ArrayDataset(images, labels), tmp_path / "d", fields=("x", "y"), shards=3)
    batches = DataLoader(RecordDataset(tmp_path / "d", ("x", "y")), batch_size=256, num_workers=2)
    x, y = map(np.concatenate, zip(*batches, strict=True))
    x = np.hstack([x.reshape(-1, 784) / 255, np.ones((10_000, 1))])
    train, targets = x[:8000], np.eye(10)[y[:8000]]
    weights = np.linalg.solve(train.T @ train + 10 * np.eye(785), train.T @ targets)
    assert ((x[8000:] @ weights).argmax(1) == y[8000:]).mean() == 0.8875
