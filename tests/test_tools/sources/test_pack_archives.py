"""`recordio pack tfrecord` and `recordio pack webdataset`."""

import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from archive_files import example, tar, tfrecord, with_crc
from pack_inputs import contents, pack, picture, records, refusal, skipped

import recordio

OUT = Path("out")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(data, name="in"):
    Path(name).write_bytes(data)
    return name


def plain(record):
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in record.items()}


def test_features_get_one_type_across_files():
    first = example(photo=[picture(1)], n=[-(2**53) - 1], boxes=[0.5], name=[b"a"], raw=[b"ok"])
    second = example(
        photo=[picture(2)], n=[2], boxes=[0.25, 1.0], name=["ö".encode()], raw=[b"\xff"], rare=[7]
    )
    pack("tfrecord", write(tfrecord(first), "a"), write(gzip.compress(tfrecord(second)), "b"), OUT)
    photos = [recordio.Image(picture(n)) for n in (1, 2)]
    assert list(map(plain, records(OUT))) == [
        {
            "photo": photos[0],
            "n": -(2**53) - 1,
            "boxes": [0.5],
            "name": "a",
            "raw": b"ok",
            "rare": [],
        },
        {"photo": photos[1], "n": 2, "boxes": [0.25, 1], "name": "ö", "raw": b"\xff", "rare": [7]},
    ]


def test_sequences():
    first = example({"xy": [[1, 2], [3, 4]], "ids": [[1], [], [2, 3]], "n": [[b"a"]]}, n=[1])
    pack("tfrecord", write(tfrecord(first, example({"ids": [[9]]}, n=[2]))), OUT)
    first, second = map(plain, records(OUT))
    assert first.pop("xy") == [[1, 2], [3, 4]]
    assert first == {"ids": [1, 2, 3], "ids/lengths": [1, 0, 2], "n": 1, "n/sequence": ["a"]}
    assert second == {"ids": [9], "ids/lengths": [1], "n": 2, "n/sequence": [], "xy": []}


NUMBERED = [tfrecord(example(n=[n])) for n in range(4)]


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("third", "cause", "kept"),
    [
        (flipped(NUMBERED[2], 14), "data does not match its CRC", [0, 1, 3]),
        (flipped(NUMBERED[2], 1), "length does not match its CRC", [0, 1]),
        (with_crc(struct.pack("<Q", 900)), "truncated", [0, 1]),
        (tfrecord(b"just text"), "not a tf.train.Example", [0, 1, 3]),
        (tfrecord(example(n=[0.5])), "float32 here, int64 elsewhere", [0, 1, 3]),
        (tfrecord(example(n=[b"x" * 2000])), "over the limit", [0, 1, 3]),
        (with_crc(struct.pack("<Q", 2**40)), "over the limit", [0, 1]),
    ],
    ids=["data", "length", "cut", "text", "kind", "large", "huge claim"],
)
@pytest.mark.parametrize("wrap", [bytes, gzip.compress, zlib.compress])
def test_damaged_tfrecord(third, cause, kept, wrap, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 1000)
    write(wrap(NUMBERED[0] + NUMBERED[1] + third + NUMBERED[3]))
    message = refusal("tfrecord", "in", OUT)
    assert "in, record 2" in message
    assert cause in message
    pack("tfrecord", "in", OUT, "--on-error=skip")
    assert [record["n"] for record in records(OUT)] == kept
    assert any(cause in reported for reported in skipped(OUT).values())


@pytest.mark.parametrize("order", ["--shuffle", "--no-shuffle"])
def test_zlib_gives_what_the_plain_file_does(order):
    data = tfrecord(*(example(n=[n], photo=[picture(n)], pad=[bytes(9000)]) for n in range(40)))
    pack("tfrecord", write(data * 2), "plain", order)
    pack("tfrecord", write(zlib.compress(data) + zlib.compress(data, 1)), OUT, order, "--workers=2")
    assert contents(OUT) == contents(Path("plain"))
    write(zlib.compress(data)[:-900])
    assert "truncated" in refusal("tfrecord", "in", "cut", order)
    pack("tfrecord", "in", "cut", order, "--on-error=skip")
    assert 30 < len(records("cut")) < 40


@pytest.mark.parametrize("start", [b"\x78\x01", b"\x1f\x8b\x08"])
def test_a_length_that_looks_like_a_signature(start):
    length = int.from_bytes(start, "little")
    payloads = (example(x=[b"a" * (length - less)]) for less in range(40))
    payload = next(payload for payload in payloads if len(payload) == length)
    pack("tfrecord", write(tfrecord(payload)), OUT)
    assert len(records(OUT)) == 1


def test_an_optional_image():
    write(tfrecord(example(n=[0], mask=[picture(0)]), example(n=[1])))
    assert "record 1: the image in 'mask' is empty" in refusal("tfrecord", "in", OUT)
    assert "has no 'musk'" in refusal("tfrecord", "in", OUT, "--keep-bytes=musk")
    pack("tfrecord", "in", OUT, "--keep-bytes=mask")
    assert [record["mask"] for record in records(OUT)] == [picture(0), b""]


def test_public_tfrecords(public_data):
    folder = public_data / "formats/tfrecord"
    for name in ("example", "sequence_example"):
        pack("tfrecord", folder / f"{name}.tfrecord", name)
        assert len(records(name)) == 4
        assert records(name)[1]["x_int"].tolist() == list(range(100, 200, 10))
        assert records(name)[1]["x_byte"] == "test str"
    assert records("sequence_example")[0]["x_int_seq"].tolist()[0] == list(range(0, 100, 10))
    pack("tfrecord", folder / "tf_detection_train.tfrecord", OUT)
    (record,) = records(OUT)
    assert record["image/encoded"].decode().shape == (16, 16, 3)
    assert len(record["image/object/bbox/xmin"]) == len(record["image/object/class/text"]) == 3
    message = refusal("tfrecord", folder / "roboflow_train.tfrecord", "other")
    assert "the image in 'image/encoded' is empty" in message


def samples(count, start=0):
    keys = range(start, start + count)
    return {f"{n}.{k}": v for n in keys for k, v in (("cls", b"%d" % n), ("jpg", picture(n)))}


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_members_become_typed_fields():
    def sample(key, suffix):
        return {
            f"{key}{suffix}": picture(key, suffix.lower()),
            f"{key}.cls": b"7\n",
            f"{key}.txt.gz": gzip.compress("ö".encode()),
            f"{key}.json": b'{"a": 1}',
            f"{key}.box.npy": npy(np.asfortranarray([[1, 2], [3, 4]])),
            f"{key}.pyd": pickle.dumps(range(3)),
        }

    members = {"LICENSE": b"", **sample("v1.0/a", ".JPG"), "._b.png": b"", **sample("b", ".png")}
    assert "Passed over 2 members" in pack("webdataset", write(tar(members)), OUT)
    first, second = map(plain, records(OUT))
    assert first == {
        "__key__": "v1.0/a",
        "image": recordio.Image(picture("v1.0/a")),
        "cls": 7,
        "txt": "ö",
        "json": '{"a": 1}',
        "box.npy": [[1, 2], [3, 4]],
        "pyd": pickle.dumps(range(3)),
    }
    assert second["image"].format == "png"


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
@pytest.mark.parametrize("options", [["--shuffle"], ["--workers=2", "--shards=3"]])
def test_compressed_and_joined_input_gives_the_same_bytes(kind, options):
    if kind == "tfrecord":
        data = tfrecord(*(example(cls=[n], jpg=[picture(n)]) for n in range(40)))
    else:
        data = tar(samples(20)) + tar(samples(20, start=20))
    pack(kind, write(data), "plain", *options)
    assert sorted(record["cls"] for record in records("plain")) == list(range(40))
    assert all(bytes(record["jpg"]) == picture(record["cls"]) for record in records("plain"))
    for compress in (gzip.compress, lzma.compress):
        pack(kind, write(compress(data)), OUT, "--overwrite", *options)
        assert contents(OUT) == contents(Path("plain"))


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ({"x.cls": b"1"}, "it has no .jpg"),
        ({"x.cls": b"1", "x.jpg": picture(0), "x.txt": b""}, "which most samples lack"),
        ({"x.cls": b"one", "x.jpg": picture(0)}, "not a whole number"),
        ({"x.cls": b"1", "x.jpg": b"<html>"}, "not an image"),
        ({"x.cls": b"1", "x.CLS": b"2", "x.jpg": picture(0)}, "two values"),
        ({"link.cls": b"1", "link.jpg": b""}, "is a link"),
        ({"x.cls": b"1", "x.jpg": bytes(6000)}, "over the limit"),
        ({"x.cls": b"1", "x.jpg.gz": gzip.compress(bytes(10**6))}, "inflates past the limit"),
    ],
)
def test_odd_sample(odd, cause, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 5000)
    write(tar(odd | samples(3), link="link.jpg"))
    assert cause in refusal("webdataset", "in", OUT)
    pack("webdataset", "in", OUT, "--on-error=skip")
    assert [record["cls"] for record in records(OUT)] == [0, 1, 2]
    assert len(skipped(OUT)) == 1


def test_a_pickle_inside_npy_is_not_loaded():
    assert "pickled" in refusal("webdataset", write(tar({"a.npy": npy(np.array([{}]))})), OUT)


def huge_header():
    info = tarfile.TarInfo("././@LongLink")
    info.type, info.size = tarfile.GNUTYPE_LONGNAME, 2**32
    return info.tobuf(tarfile.GNU_FORMAT)


WHOLE = tar(samples(4))
THIRD = WHOLE.index(b"2.jpg\0")


@pytest.mark.parametrize(
    ("data", "kept"),
    [
        (WHOLE[: THIRD + 700], 2),
        (WHOLE[:THIRD], 2),
        (WHOLE[: THIRD + 100], 2),
        (flipped(WHOLE, THIRD), 2),
        (WHOLE[:THIRD] + bytes(512) + WHOLE[THIRD + 512 :], 2),
        (WHOLE[:THIRD] + huge_header() + WHOLE[THIRD:], 2),
        (gzip.compress(WHOLE, 0)[: THIRD + 700], 2),
        (flipped(gzip.compress(WHOLE, 0), 15 + 512), 0),  # Turns a label into another.
        (b"", 0),
        (b"not a tar" * 100, 0),
    ],
    ids=range(10),
)
def test_damaged_tar_is_never_taken_for_a_shorter_one(data, kept):
    sources = write(data), write(tar(samples(1, start=9)), "good")
    assert refusal("webdataset", *sources, OUT).startswith("Error: in, all ")
    pack("webdataset", *sources, OUT, "--on-error=skip", "--shuffle")
    assert sorted(record["cls"] for record in records(OUT)) == [*range(kept), 9]
    assert len(skipped(OUT)) == 1


@pytest.mark.parametrize("kind", ["tfrecord", "webdataset"])
def test_bad_arguments(kind):
    assert "given twice" in refusal(kind, write(b""), "./in", OUT)
    assert "not a regular file" in refusal(kind, ".", OUT)
    assert "no samples" in refusal(kind, write(b"" if kind == "tfrecord" else tar({})), OUT)


def test_public_shards(public_data):
    folder = public_data / "formats/webdataset"
    for name, count in (("sample.tgz", 90), ("compressed.tar", 3), ("mpdata.tar", 100)):
        pack("webdataset", folder / name, name)
        assert len(records(name)) == count
        with tarfile.open(folder / name) as archive:
            expected = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
        for record in records(name):
            key = record.pop("__key__")
            for field, value in record.items():
                if field == "txt":
                    assert value.encode() == gzip.decompress(expected.pop(f"{key}.txt.gz"))
                else:
                    stored = b"%d" % value if field == "cls" else bytes(value)
                    assert stored == expected.pop(f"{key}.{field}")
        assert not expected
