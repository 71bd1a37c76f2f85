"""`recordio pack images` on folders."""

import io
import os
import pickle
import sys

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
from cli_runner import run
from pack_inputs import (
    classes,
    contents,
    labels,
    make_tree,
    pack,
    picture,
    records,
    refusal,
    skipped,
)

import recordio
from loader._files import Walk
from loader._files import walk as _walk
from recordio_tools.cli import main
from recordio_tools.sources.images import ImageSource, Labeller, list_folders

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_class_folders_at_any_depth(src, out):
    make_tree(src, ["dog/b.jpg", "cat/a.jpg", "cat/2024/june/c.jpg"])
    summary = pack("images", src, out)
    assert labels(out) == {"cat/a.jpg": 0, "cat/2024/june/c.jpg": 0, "dog/b.jpg": 1}
    assert classes(out) == ["cat", "dog"]
    for record in records(out):
        assert list(record) == ["encoded", "class/label", "filename"]
        assert type(record["class/label"]) is int
        assert bytes(record["encoded"]) == picture(record["filename"])
    assert "3 records in 1 shard" in summary
    assert "  0  cat\n  1  dog\n" in summary
    assert "1 image in sub-folders" in summary


def test_flat_folder_has_no_labels_and_a_fixed_order(src, out, monkeypatch):
    monkeypatch.setattr(_walk, "_SORTED_AT_ONCE", 70)
    names = [f"{n * 37 % 200}.jpg" for n in range(200)]
    pack("images", make_tree(src, names), out, "--no-shuffle")
    assert [record["filename"] for record in records(out)] == sorted(names)
    assert list(records(out)[0]) == ["encoded", "filename"]
    assert "--labels" in refusal("images", src, out, "--numeric-classes")


def test_sorted_folders_stream_in_mixed_batches(src, tmp_path):
    image = picture("one")
    make_tree(src, {f"{c}/{n}.jpg": image for c in range(10) for n in range(1000)})
    pack("images", src, tmp_path / "out")
    stream = [record["class/label"] for record in records(tmp_path / "out")]
    assert np.bincount(stream).tolist() == [1000] * 10
    assert min(len(set(stream[start : start + 64])) for start in range(0, 9984, 64)) >= 8


def test_seed_decides_the_order(src, tmp_path):
    make_tree(src, [f"a/{n}.jpg" for n in range(20)])
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        pack("images", src, tmp_path / name, "--seed", seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_numbered_folders(src, out):
    numbers = (0, 1, 2, 10, 100)
    summary = pack("images", make_tree(src, [f"{n}/x.jpg" for n in numbers]), out)
    assert classes(out) == ["0", "1", "10", "100", "2"]
    assert "  3  100\n" in summary
    assert "--numeric-classes" in summary
    pack("images", src, out, "--numeric-classes", "--overwrite")
    assert labels(out) == {f"{n}/x.jpg": n for n in numbers}
    assert classes(out)[100] == "100"
    make_tree(src, ["cat/x.jpg"])
    assert "'cat' is not a whole" in refusal("images", src, out, "--numeric-classes", "--overwrite")


def test_large_labels_are_exact(src, out):
    numbers = (2**24 + 1, 2**53 + 1)
    pack("images", make_tree(src, [f"{n}/x.jpg" for n in numbers]), out, "--numeric-classes")
    assert labels(out) == {f"{n}/x.jpg": n for n in numbers}


def test_validation_lacks_a_class(tmp_path, out):
    train = tmp_path / "packed"
    pack("images", make_tree(tmp_path / "train", ["a/1.jpg", "b/1.jpg", "c/1.jpg"]), train)
    val = make_tree(tmp_path / "val", ["a/2.jpg", "c/2.jpg"])
    for source in (train, train / "index.json"):
        pack("images", val, out, "--classes-from", source, "--overwrite")
        assert labels(out) == {"a/2.jpg": 0, "c/2.jpg": 2}
        assert classes(out) == ["a", "b", "c"]
    make_tree(val, ["d/2.jpg"])
    assert "'d' is not among" in refusal("images", val, out, "--classes-from", train, "--overwrite")


def test_empty_folder_keeps_its_label_but_other_files_make_no_class(src, out):
    make_tree(src, ["a/1.jpg", "c/1.jpg"])
    make_tree(src, {"annotations/1.xml": b"<a/>"})
    (src / "b").mkdir()
    summary = pack("images", src, out)
    assert classes(out) == ["a", "b", "c"]
    assert "No images in 1 class folder, starting with b" in summary
    assert "1 file (not an image): annotations/1.xml" in summary


def test_system_files_are_ignored(src, out):
    junk = [".DS_Store", "cat/._x.jpg", ".ipynb_checkpoints/x.jpg", "__MACOSX/cat/x.jpg"]
    summary = pack("images", make_tree(src, ["cat/x.jpg", "cat/Thumbs.db", *junk]), out)
    assert labels(out) == {"cat/x.jpg": 0}
    assert classes(out) == ["cat"]
    assert "Passed over 5 names" in summary


def test_odd_names_and_formats_told_from_content(src, out):
    names = ["a.b.c.jpg", "with space.JPG", "猫 🐈.jpeg", "no suffix", "photo.2024.01"]
    files = {f"кот/{name}": picture(name) for name in names}
    files["кот/really a png.jpg"] = picture("png", ".png")
    others = {"кот/notes": b"P1 is a paper", "кот/a.jpg.bak": picture("bak")}
    summary = pack("images", make_tree(src, files | others), out)
    found = {record["filename"]: record["encoded"] for record in records(out)}
    assert {name: bytes(image) for name, image in found.items()} == files
    assert found["кот/really a png.jpg"].format == "png"
    assert "Passed over 2 files" in summary


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_stay_text_on_a_terminal(src, out):
    name = "\x1b[31mred\udcff\n/x.jpg"
    summary = pack("images", make_tree(src, [name]), out)
    assert labels(out) == {name: 0}
    assert "\\x1b[31mred\\udcff\\n" in summary
    (src / name).write_bytes(b"")
    assert "\\x1b[31mred\\udcff\\n/x.jpg" in refusal("images", src, out, "--overwrite")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (picture("big", shape=(64, 64, 3))[:-900], "damaged|truncated"),
        (b"", "empty"),
        (b"hi", "not"),
    ],
    ids=["truncated", "empty", "text"],
)
@pytest.mark.parametrize("options", [["--workers=2"], ["--raw"], ["--max-side=4"]])
def test_bad_file_is_named_and_skipped_only_on_request(src, out, content, cause, options):
    make_tree(src, {"a/good.jpg": picture("good"), "a/bad.jpg": content})
    assert str(src / "a/bad.jpg") in refusal("images", src, out, *options)
    assert not (out / "index.json").exists()
    assert "Skipped 1 sample" in pack("images", src, out, "--on-error=skip", *options)
    assert list(labels(out)) == ["a/good.jpg"]
    ((source, reported),) = skipped(out).items()
    assert source == str(src / "a/bad.jpg")
    assert any(word in reported for word in cause.split("|"))


def test_loose_image_beside_class_folders(src, out):
    make_tree(src, ["a/1.jpg", "loose.jpg"])
    assert "loose.jpg: it lies beside the class folders" in refusal("images", src, out)
    pack("images", src, out, "--on-error=skip")
    assert list(labels(out)) == ["a/1.jpg"]
    assert list(skipped(out)) == [str(src / "loose.jpg")]


@posix_only
def test_links_and_pipes(src, out, tmp_path):
    make_tree(src, ["a/1.jpg"])
    (src / "b").symlink_to(make_tree(tmp_path / "elsewhere", ["2.jpg"]))
    (src / "c").symlink_to(tmp_path / "unmounted")
    os.mkfifo(src / "a/pipe")
    os.mkfifo(src / "a/pipe.jpg")
    assert "c: the link's target cannot be read" in refusal("images", src, out)
    pack("images", src, out, "--on-error=skip")
    assert labels(out) == {"a/1.jpg": 0, "b/2.jpg": 1}
    assert set(skipped(out)) == {str(src / "c"), str(src / "a/pipe.jpg")}
    (src / "a/up").symlink_to(src)
    assert "loop" in refusal("images", src, out, "--on-error=skip", "--overwrite")


@pytest.mark.parametrize("inside", ["packed", "packed/train", "a/packed"])
def test_output_inside_the_source(src, out, inside):
    pack("images", make_tree(src, ["a/1.jpg", "z/1.jpg"]), out)
    (src / inside).mkdir(parents=True)
    for _ in range(2):
        assert "Passed over" not in pack("images", src, src / inside, "--overwrite")
        assert contents(src / inside) == contents(out)


def test_append_keeps_labels_and_adds_classes(src, out, tmp_path):
    pack("images", make_tree(src, ["cat/1.jpg", "dog/1.jpg"]), out)
    more = make_tree(tmp_path / "more", ["ant/2.jpg", "dog/2.jpg"])
    summary = pack("images", more, out, "--append")
    assert classes(out) == ["cat", "dog", "ant"]
    assert labels(out) == {"cat/1.jpg": 0, "dog/1.jpg": 1, "dog/2.jpg": 1, "ant/2.jpg": 2}
    assert "Packed 2 records" in summary
    assert "4 records in 2 shards" in summary


def test_append_never_changes_what_a_number_means(src, out, tmp_path):
    pack("images", make_tree(src, ["1/a.jpg", "10/a.jpg", "2/a.jpg"]), out)
    more = make_tree(tmp_path / "more", ["2/b.jpg", "12/b.jpg"])
    assert "differ from" in refusal("images", more, out, "--append", "--numeric-classes")
    pack("images", src, out, "--overwrite", "--numeric-classes")
    pack("images", more, out, "--append", "--numeric-classes")
    assert all(label == int(name.split("/")[0]) for name, label in labels(out).items())
    assert len(classes(out)) == 13


def test_long_class_map_is_abridged(src, out):
    summary = pack("images", make_tree(src, [f"c{n:02}/x.jpg" for n in range(50)]), out)
    assert "50 classes:\n   0  c00\n" in summary
    assert "... 35 more\n" in summary
    assert "  49  c49\n" in summary


def gradient(height, width):
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 // width, y * 255 // height, x * 0 + 40]).astype(np.uint8)


def saved(pixels, format, orientation=1):
    exif, file = PIL.Image.Exif(), io.BytesIO()
    exif[274] = orientation
    PIL.Image.fromarray(pixels).save(file, format, exif=exif, quality=98)
    return file.getvalue()


@pytest.fixture
def mixed(src):
    files = {
        "large.jpg": saved(gradient(300, 500), "JPEG"),
        "turned.jpg": saved(gradient(60, 100), "JPEG", orientation=6),
        "small.jpg": saved(gradient(30, 40), "JPEG"),
        "grey.jpg": saved(gradient(60, 100)[:, :, 0], "JPEG"),
        "large.png": saved(gradient(100, 200), "PNG"),
    }
    make_tree(src, files)
    return files


def packed_images(src, out, *options):
    pack("images", src, out, "--overwrite", *options)
    return {record["filename"]: record["encoded"] for record in records(out)}


def upright(data):
    return np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))).convert("RGB"))


def test_max_side(src, out, mixed):
    images = packed_images(src, out, "--max-side=50")
    assert {name: (image.width, image.height, image.format) for name, image in images.items()} == {
        "large.jpg": (50, 30, "jpeg"),
        "turned.jpg": (30, 50, "jpeg"),
        "small.jpg": (40, 30, "jpeg"),
        "grey.jpg": (50, 30, "jpeg"),
        "large.png": (50, 25, "png"),
    }
    assert bytes(images["small.jpg"]) == mixed["small.jpg"]
    for name, image in images.items():
        size = image.width, image.height
        expected = cv2.resize(upright(mixed[name]), size, interpolation=cv2.INTER_AREA)
        assert np.abs(image.decode().astype(int) - expected).mean() < 3


def test_quality_never_makes_a_file_larger(src, out, mixed):
    assert len(bytes(packed_images(src, out, "--quality=30")["large.jpg"])) < 0.5 * len(
        mixed["large.jpg"]
    )
    for name, image in packed_images(src, out, "--quality=100").items():
        assert len(bytes(image)) <= len(mixed[name])


def test_raw_stores_the_exact_pixels(src, out, mixed):
    for name, image in packed_images(src, out, "--raw", "--compress=lz4").items():
        assert bytes(image)[:2] == (b"P5" if name == "grey.jpg" else b"P6")
        assert np.array_equal(image.decode(), upright(mixed[name]))


def test_oneflow_gets_upright_rgb_jpeg(src, out, mixed):
    images = packed_images(src, out, "--oneflow")
    assert bytes(images["large.jpg"]) == mixed["large.jpg"]
    for name, image in images.items():
        opened = PIL.Image.open(io.BytesIO(bytes(image)))
        assert (opened.format, opened.mode, opened.getexif().get(274, 1)) == ("JPEG", "RGB", 1)
        assert np.abs(np.asarray(opened).astype(int) - upright(mixed[name])).mean() < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--shards=2 --shard-size=1MB", "not both"),
        ("--append --overwrite", "not both"),
        ("--oneflow --compress=lz4", "cannot decode compressed"),
        ("--raw --oneflow", "--raw stores pixels"),
        ("--shard-size=big", "not a size"),
        ("--label-column=x", "--labels"),
        ("--storage-option=anon", "KEY=VALUE"),
        ("--classes-from=absent.txt", "absent.txt: "),
    ],
)
def test_bad_options(src, out, options, message):
    assert message in refusal("images", make_tree(src, ["a/1.jpg"]), out, *options.split())
    assert not out.exists()


def test_no_images(src, out):
    assert "holds no images" in refusal("images", make_tree(src, {"a/b.txt": b"text"}), out)


@pytest.mark.parametrize("flags", [[], ["--progress"]])
def test_progress_goes_to_a_redirected_stderr_only_on_request(src, out, flags):
    result = run("pack", "images", make_tree(src, ["a/1.jpg", "a/2.jpg"]), out, *flags)
    assert "2/2" in result.stderr if flags else not result.stderr
    assert result.stdout.startswith("Packed 2 records")


def test_progress_goes_to_a_terminal(src, out, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    make_tree(src, ["a/1.jpg", "a/2.jpg"])
    main(["pack", "images", "--workers=0", str(src), str(out)], standalone_mode=False)
    assert "2/2" in capsys.readouterr().err


def test_the_listing_is_small_and_travels_to_workers(src, out):
    image = picture("one")
    make_tree(src, {f"n0{c}/n0{c}_{n}.JPEG": image for c in range(2) for n in range(1000)})
    list_folders(source := ImageSource(str(src), Labeller(), keep_going=False), Walk(str(src)))
    pickled = pickle.dumps(source)
    assert len(pickled) < 12 * 2000
    assert pickle.loads(pickled)[1999].load()["filename"] == "n01/n01_999.JPEG"


def test_photos(public_data, out):
    photos = public_data / "photos"
    pack("images", photos, out, "--shards=3", "--workers=2")
    sources = contents(photos)
    assert sum(map(len, contents(out).values())) <= 1.05 * sum(map(len, sources.values()))
    with recordio.Reader(out) as reader:
        for index, record in enumerate(reader):
            assert record == reader[index]
            assert bytes(record["encoded"]) == sources.pop(record["filename"])
            assert record["filename"].startswith(reader.classes[record["class/label"]] + "/")
    assert not sources


def test_every_public_image_is_packed_or_refused_by_name(public_data, out):
    pack("images", public_data / "formats", out, "--on-error=skip")
    refused = {os.path.basename(source) for source in skipped(out)}
    if cv2.haveImageWriter(".gif"):
        tiffs = {"10ct_32bit_128.tiff", "12bit.cropped.tif", "16bit.s.tif", "hopper.Lab.tif"}
        assert refused == {"monkey12.jpg", *tiffs}
    images = [record["encoded"] for record in records(out)]
    assert len(images) + len(refused) == 248
    assert all(image.decode().shape == (image.height, image.width, 3) for image in images)


@pytest.mark.parametrize(
    ("first", "second", "warning"),
    [
        ("images/{}.jpg", "masks/{}.jpg", "images and their masks"),
        ("a/{}.jpg", "b/{}_mask.png", "images and their masks"),
        ("sharp/x{}.jpg", "blurred/x{}.jpg", "images and their masks"),
        ("train/cat/{}.jpg", "val/cat/{}.jpg", "look like splits"),
        ("{}/a.jpg", "1{}/b.jpg", "about one each"),
        ("cat/{}.jpg", "dog/{}.jpg", ""),
    ],
)
def test_folders_that_are_seldom_classes(src, out, first, second, warning):
    make_tree(src, [name.format(n) for name in (first, second) for n in range(3)])
    found = pack("images", src, out).partition("Warning: ")[2]
    assert warning in found and bool(found) == bool(warning)
