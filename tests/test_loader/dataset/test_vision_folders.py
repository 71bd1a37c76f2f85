"""ImageFolder and ImageNet."""

import os

import numpy as np
import pytest
from pack_inputs import contents, make_tree, pack, picture
from vision_files import mat_file, md5s, tar

import recordio
from loader import DataLoader, RecordDataset
from loader.dataset import ImageFolder, ImageNet
from loader.transform import Compose, RandomHorizontalFlip, RandomResizedCrop

NAMES = ["ant/1.jpg", "dog/2.JPG", "dog/deep/3.jpg", "dog/no_suffix"]
CLUTTER = {".ipynb_checkpoints/4.jpg": picture(4), "dog/._2.JPG": b"", "notes/a.txt": b"text"}

FISH, CRANE = "n01440764", "n02012849"
VALIDATION = [f"ILSVRC2012_val_{number:08d}.JPEG" for number in (1, 2, 3)]
SYNSETS = [
    {"ILSVRC2012_ID": 1, "WNID": CRANE, "words": "crane", "num_children": 0},
    {"ILSVRC2012_ID": 2, "WNID": FISH, "words": "tench, Tinca tinca", "num_children": 0},
    {"ILSVRC2012_ID": 1001, "WNID": "n00001740", "words": "entity", "num_children": 2},
]
DEVKIT = {
    "ILSVRC2012_devkit_t12/data/meta.mat": mat_file("synsets", SYNSETS),
    "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": b"1\n2\n1\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in/cat").mkdir(parents=True)
    return make_tree(make_tree(tmp_path / "in", NAMES), CLUTTER)


def test_it_packs_to_the_bytes_that_the_converter_gives(folder, tmp_path):
    dataset = ImageFolder(folder)
    assert dataset.class_dict == {"ant": 0, "cat": 1, "dog": 2} and dataset.targets == [0, 2, 2, 2]
    recordio.pack(dataset, tmp_path / "ours", num_workers=1)
    pack("images", folder, tmp_path / "converted", "--no-shuffle")
    assert contents(tmp_path / "ours") == contents(tmp_path / "converted")


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_its_batches_equal_those_of_its_pack(folder, tmp_path, worker_type):
    recordio.pack(ImageFolder(folder), tmp_path / "out", fields=("x", "y"))
    augment = Compose([RandomResizedCrop(4), RandomHorizontalFlip()])
    options = {"batch_size": 4, "seed": 1, "num_workers": 1, "worker_type": worker_type}
    (ours,) = DataLoader(ImageFolder(folder, color="BGR", transform=augment), **options)
    packed = RecordDataset(tmp_path / "out", ("x", "y"), color="BGR")
    (expected,) = DataLoader(packed, transform=augment, **options)
    assert all(map(np.array_equal, ours, expected))


def test_a_filter_changes_no_label(folder):
    for keyword in ("check_valid_func", "is_valid_file"):
        assert ImageFolder(folder, **{keyword: lambda path: "deep" in path}).targets == [2]
    assert ImageFolder(folder, None, True)[1][1] == "dog"
    with pytest.raises(TypeError, match="transform= by keyword"):
        ImageFolder(folder, RandomHorizontalFlip())


def test_the_fingerprint_follows_the_files_not_their_place(folder, tmp_path):
    before = ImageFolder(folder).fingerprint
    moved = folder.rename(tmp_path / "moved")
    assert ImageFolder(moved).fingerprint == before
    (moved / "ant/1.jpg").rename(moved / "cat/1.jpg")
    assert ImageFolder(moved).fingerprint != before


def test_nothing_is_lost_in_silence(folder):
    make_tree(folder, {"ant/0.jpg": b"text", "loose.jpg": picture(0)})
    with pytest.warns(UserWarning, match="loose.jpg"):
        dataset = ImageFolder(folder)
    with pytest.raises(recordio.ImageError, match="ant/0.jpg: not an image"):
        dataset[0]
    with pytest.raises(FileNotFoundError, match="no images in class folders"):
        ImageFolder(folder / "ant")
    (folder / "bee").symlink_to(folder / "unmounted")
    with pytest.raises(recordio.RecordError, match="bee: the link's target"):
        ImageFolder(folder)


def labels_of(dataset):
    records = map(dataset.as_record, range(len(dataset)))
    return [(bytes(record["encoded"]), record["class/label"]) for record in records]


EXPECTED = [(picture(VALIDATION[1]), 0), (picture(VALIDATION[0]), 1), (picture(VALIDATION[2]), 1)]


def test_imagenet_unpacks_its_official_archives(tmp_path, monkeypatch):
    classes = {f"{wnid}.tar": tar({f"{wnid}_1.JPEG": picture(wnid)}) for wnid in (CRANE, FISH)}
    archives = {
        "ILSVRC2012_img_train.tar": tar(classes),
        "ILSVRC2012_img_val.tar": tar({name: picture(name) for name in reversed(VALIDATION)}),
        "ILSVRC2012_devkit_t12.tar.gz": tar(DEVKIT, "w:gz"),
    }
    make_tree(tmp_path, archives)
    with pytest.raises(recordio.RecordError, match="img_train.tar is damaged or incomplete"):
        ImageNet(tmp_path)
    assert sorted(os.listdir(tmp_path)) == sorted(archives)
    monkeypatch.setattr(ImageNet, "checksums", md5s(archives))
    train, val = ImageNet(tmp_path), ImageNet(tmp_path, split="val")
    assert train.classes == val.classes == [FISH, CRANE]
    assert labels_of(train) == [(picture(FISH), 0), (picture(CRANE), 1)]
    assert labels_of(val) == labels_of(ImageFolder(tmp_path / "val")) == EXPECTED
    assert val.meta == ({1: CRANE, 2: FISH}, {CRANE: ("crane",), FISH: ("tench", "Tinca tinca")})


def test_flat_validation_images_are_labelled_where_they_lie(tmp_path):
    make_tree(tmp_path / "official/val", VALIDATION)
    with pytest.raises(FileNotFoundError, match="ILSVRC2012_devkit_t12.tar.gz"):
        ImageNet(tmp_path / "official", False)
    make_tree(tmp_path / "official", DEVKIT)
    make_tree(tmp_path / "kaggle/ILSVRC/Data/CLS-LOC/val", VALIDATION)
    pairs = zip(VALIDATION, (CRANE, FISH, CRANE), strict=True)
    rows = "".join(f"{name[:-5]},{wnid} 1 2 3 4 \n" for name, wnid in pairs)
    (tmp_path / "kaggle/LOC_val_solution.csv").write_text("ImageId,PredictionString\n" + rows)
    before = contents(tmp_path)
    for name in ("official", "kaggle"):
        assert labels_of(ImageNet(tmp_path / name, "val")) == EXPECTED
    assert contents(tmp_path) == before


def test_a_cut_meta_file_is_refused(tmp_path):
    make_tree(tmp_path, [f"train/{FISH}/1.JPEG"])
    name = "ILSVRC2012_devkit_t12/data/meta.mat"
    for size in range(0, len(DEVKIT[name]), 7):
        make_tree(tmp_path, {name: DEVKIT[name][:size]})
        with pytest.raises(recordio.RecordError, match="meta.mat cannot be read"):
            _ = ImageNet(tmp_path).meta
