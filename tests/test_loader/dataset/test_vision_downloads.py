"""MNIST and CIFAR, and the downloading that Pascal VOC shares with them."""

import concurrent.futures
import contextlib
import functools
import gzip
import os
import pickle
import tarfile

import numpy as np
import pytest
from pack_inputs import contents, make_tree, picture
from vision_files import (
    CIFAR_PIXELS,
    DIGIT_LABELS,
    DIGITS,
    cifar10_files,
    cifar_batch,
    idx,
    md5s,
    mnist_files,
    python2_pickle,
    serving,
    tar,
)

import recordio
from loader import DataLoader, RecordDataset
from loader.dataset import CIFAR10, CIFAR100, MNIST, PascalVOC
from loader.transform import Compose, ToMode

ARCHIVE = "cifar-10-python.tar.gz"

pytestmark = pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")


@pytest.fixture(autouse=True)
def publish(monkeypatch):
    """Serves a dataset's files on loopback. Until then, no dataset has a mirror."""
    monkeypatch.setenv("no_proxy", "*")
    for kind in (MNIST, CIFAR10, CIFAR100, PascalVOC):
        monkeypatch.setattr(kind, "mirrors", [])

    def publish(kind, files, paths=("",)):
        url, requests = servers.enter_context(serving(files))
        monkeypatch.setattr(kind, "mirrors", [url + path for path in paths])
        monkeypatch.setattr(kind, "checksums", md5s(files))
        return requests

    with contextlib.ExitStack() as servers:
        yield publish


def test_the_real_mnist_packs_and_batches(public_data, tmp_path):
    digits = MNIST(public_data / "mnist", train=False, download=False)
    assert len(digits) == 10_000 and digits.targets[:5].tolist() == [7, 2, 1, 0, 4]
    recordio.pack(digits, tmp_path, fields=("x", "y"))
    packed = RecordDataset(tmp_path, ("x", "y"))
    assert packed.classes == list("0123456789")
    for dataset in (digits, packed):
        ((images, labels),) = DataLoader(dataset, batch_size=10_000)
        assert np.array_equal(images, digits.data[..., None])
        assert labels.dtype == np.int64 and np.array_equal(labels, digits.targets)


@pytest.mark.parametrize(
    "name", ["t10k-{}-idx{}-ubyte.gz", "MNIST/raw/t10k-{}-idx{}-ubyte", "t10k-{}.idx{}-ubyte"]
)
def test_unpacked_mnist_files_are_found(tmp_path, name):
    files = {name.format("images", 3): idx(DIGITS), name.format("labels", 1): idx(DIGIT_LABELS)}
    image, label = MNIST(make_tree(tmp_path, files), False, False)[-2]
    assert np.array_equal(image, DIGITS[4, :, :, None]) and label == 4


def test_mnist_takes_transforms_colours_and_edits(tmp_path):
    root = make_tree(tmp_path, mnist_files())
    digits = MNIST(root, False, color="RGB", transform=Compose([ToMode()]), target_transform=str)
    image, label = digits[0]
    assert np.array_equal(image, [DIGITS[0]] * 3) and label == "7"
    digits = MNIST(root, False)
    digits[1][0][:] = 0
    digits.data, digits.targets = digits.data[1:3], [5, 6]
    ((images, labels),) = DataLoader(digits, batch_size=9)
    assert np.array_equal(images[..., 0], DIGITS[1:3]) and labels.tolist() == [5, 6]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Forbidden</html>", "it starts with"),
        (idx(DIGITS)[:-1], "does not fit the shape"),
        (gzip.compress(idx(DIGITS))[:-9], "not a whole idx file"),
        (b"\0\0\x08\3" + b"\xff" * 12, "record_bytes"),
        (idx(DIGITS[:5]), "has 5 images, but"),
    ],
    ids=["html", "cut", "cut gzip", "huge", "other split"],
)
def test_a_bad_idx_file_is_refused_by_name(tmp_path, content, cause):
    make_tree(tmp_path, {**mnist_files(), "t10k-images-idx3-ubyte.gz": content})
    with pytest.raises(recordio.RecordError, match=f"t10k-images.*{cause}"):
        MNIST(tmp_path, train=False)


@pytest.mark.parametrize("kind", [MNIST, CIFAR10, CIFAR100])
def test_without_download_nothing_is_fetched_or_written(tmp_path, publish, kind):
    requests = publish(kind, {ARCHIVE: b""})
    with pytest.raises(ValueError, match="download=True"):
        kind(tmp_path / "absent", download=False)
    assert not requests and not os.listdir(tmp_path)


def test_ranks_download_once_with_progress(tmp_path, publish, monkeypatch, capsys):
    requests = publish(MNIST, mnist_files() | mnist_files("train"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(MNIST()), range(4))) == [6] * 4
    assert sorted(requests) == sorted(mnist_files("train"))
    assert contents(tmp_path / "recordio-datasets/MNIST") == mnist_files("train")
    assert "Downloading train-images-idx3-ubyte.gz: 100%" in capsys.readouterr().err


def test_a_failed_download_names_each_cause_and_leaves_nothing(tmp_path, publish):
    files = mnist_files("train")
    publish(MNIST, files, ["/absent", "/cut", ""])
    files["train-images-idx3-ubyte.gz"] += b"!"
    with pytest.raises(recordio.StorageError, match="404.*ended after.*its MD5 is"):
        MNIST(tmp_path)
    assert not os.listdir(tmp_path)
    files.update(mnist_files("train"))
    assert len(MNIST(tmp_path)) == 6  # From the last mirror.


def test_cifar10_downloads_unpacks_and_packs(tmp_path, publish):
    requests = publish(CIFAR10, {ARCHIVE: tar(cifar10_files(), "w:gz")})
    train, test = CIFAR10(tmp_path / "cifar"), CIFAR10(tmp_path / "cifar", False, color="BGR")
    assert requests == [ARCHIVE]
    assert sorted(os.listdir(tmp_path / "cifar")) == ["cifar-10-batches-py", ARCHIVE]
    assert np.array_equal(train.data, CIFAR_PIXELS[:10])
    assert train.targets.tolist() == [0, 9, 1, 8, 2, 7, 3, 6, 4, 5]
    assert train.meta["label_names"] == train.classes == list("abcdefghij")
    ((images, labels),) = DataLoader(test, batch_size=2)
    assert np.array_equal(images, CIFAR_PIXELS[10:, :, :, ::-1]) and labels.tolist() == [5, 4]
    recordio.pack(train, tmp_path / "out", num_workers=1)
    with recordio.Reader(tmp_path / "out") as reader:
        assert reader.classes == train.classes and reader[3]["class/label"] == 8
        assert np.array_equal(reader[3]["image"], CIFAR_PIXELS[3])


def test_a_damaged_archive_is_refused_or_fetched_again(tmp_path, publish):
    archive = tar(cifar10_files(), "w:gz")
    publish(CIFAR10, {ARCHIVE: archive})
    make_tree(tmp_path, {ARCHIVE: archive[:100]})
    with pytest.raises(recordio.RecordError, match="damaged or incomplete"):
        CIFAR10(tmp_path, download=False)
    assert len(CIFAR10(tmp_path)) == 10


@pytest.mark.parametrize("name", ["../out", "a\\..\\..\\out", "ABSOLUTE", "C:out", "SYMLINK"])
def test_no_member_leads_outside(tmp_path, publish, name):
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    member = {"link": link, "link/out": b""} if name == "SYMLINK" else {}
    member = member or {name.replace("ABSOLUTE", str(tmp_path / "out")): b""}
    publish(CIFAR10, {ARCHIVE: tar(cifar10_files() | member)})
    with pytest.raises(recordio.RecordError, match="nothing was unpacked"):
        CIFAR10(tmp_path / "root")
    assert list(contents(tmp_path)) == [f"root/{ARCHIVE}"]


def test_voc_2007_joins_its_two_archives_also_after_an_interruption(tmp_path, publish, monkeypatch):
    def archive(split, name):
        files = {
            f"ImageSets/Main/{split}.txt": name.encode(),
            f"JPEGImages/{name}.jpg": picture(name),
        }
        return tar({f"VOCdevkit/VOC2007/{path}": content for path, content in files.items()})

    def rename_lists_only(source, target, rename=os.rename):
        if "JPEGImages" in str(source):
            raise KeyboardInterrupt
        rename(source, target)

    archives = {
        "trainval_06-Nov-2007": archive("val", "1"),
        "test_06-Nov-2007": archive("test", "2"),
    }
    requests = publish(PascalVOC, {f"voc2007/VOC{name}.tar": archives[name] for name in archives})
    voc = functools.partial(PascalVOC, tmp_path, year=2007, download=True)
    assert bytes(voc("val").as_record(0)["encoded"]) == picture("1")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", rename_lists_only)
        patch.setattr(os, "listdir", lambda path, listdir=os.listdir: sorted(listdir(path)))
        voc("test")
    assert bytes(voc("test").as_record(0)["encoded"]) == picture("2")
    assert len(requests) == 2 and len(os.listdir(tmp_path)) == 3


def test_cifar100_has_both_labels(tmp_path):
    files = {
        "test": cifar_batch(0, 2, fine_labels=[2, 0], coarse_labels=[1, 0]),
        "meta": {"fine_label_names": ["a", "b", "c"], "coarse_label_names": ["x", "y"]},
    }
    make_tree(tmp_path / "cifar-100-python", {n: python2_pickle(files[n]) for n in files})
    dataset = CIFAR100(tmp_path, train=False)
    assert dataset[0][1:] == (2, 1) and dataset.coarse_classes == ["x", "y"]
    assert list(dataset.as_record(0)) == ["image", "class/label", "coarse_label"]
    ((_, fine, coarse),) = DataLoader(dataset, batch_size=2)
    assert (fine.tolist(), coarse.tolist()) == ([2, 0], [1, 0])


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_batches_saved_again_by_python_3_are_read(tmp_path, protocol):
    make_tree(tmp_path, cifar10_files(functools.partial(pickle.dumps, protocol=protocol)))
    assert np.array_equal(CIFAR10(tmp_path / "cifar-10-batches-py").data, CIFAR_PIXELS[:10])


def test_a_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    bad = {
        "mkdir', which could run code": MakesFolder(),
        "not of integers": {"data": np.array([None])},
        "not all among the 10 classes": cifar_batch(0, 1, labels=[10]),
        "labels for 2 images": cifar_batch(0, 2, labels=[1]),
        "no data": [],
    }
    make_tree(tmp_path, cifar10_files())
    for cause, content in bad.items():
        (tmp_path / "cifar-10-batches-py/test_batch").write_bytes(pickle.dumps(content))
        with pytest.raises(recordio.RecordError, match=f"test_batch.*{cause}"):
            CIFAR10(tmp_path, train=False)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\2}r\0\0\0\1.", "claims over 16,777,216 objects"),
        (b"}p16777216\n.", "claims over 16,777,216 objects"),
        (b"\x80\5\x96" + (1 << 40).to_bytes(8, "little") + b".", "expected 1099511627776 bytes"),
    ],
    ids=["memo", "memo as text", "length"],
)
def test_a_pickle_is_refused_before_its_claims_are_allocated(tmp_path, content, cause):
    make_tree(tmp_path, cifar10_files() | {"cifar-10-batches-py/test_batch": content})
    with pytest.raises(recordio.RecordError, match=f"test_batch.*{cause}"):
        CIFAR10(tmp_path, train=False)
