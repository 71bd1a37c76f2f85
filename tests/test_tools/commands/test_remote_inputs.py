"""The inputs of `recordio pack` that are single files may be URLs."""

import gzip
import json
import pickle
import zlib

import numpy as np
import pytest
from archive_files import example, tar, tfrecord
from cli_runner import fail, succeed
from remote_data import contents
from samples import jpeg

import recordio
from recordio_tools.sources import ArraySource, Scratch, TFRecordSource

pytest_plugins = ["remote_fixtures"]

EXAMPLES = tfrecord(*(example(n=[n]) for n in range(5)))
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "height": 8, "width": 8}],
    "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 4, 4]}],
    "categories": [{"id": 1, "name": "cat"}],
}
COMMANDS = [
    "arrays @x.npy",
    "arrays y=@x.npy @z.npz --shuffle",
    "tfrecord @a.tfrecord @b.tfrecord --workers=2",
    "webdataset @a.tar @b.tgz --shuffle",
    "images photos --labels=@labels.csv",
    "coco @coco.json photos",
]


@pytest.fixture
def inputs(s3, public_url, tmp_path, monkeypatch):
    """The current folder holds the same files as `public_url`."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(12).reshape(4, 3))
    np.savez("z.npz", z=np.arange(4))
    files = {
        "a.tfrecord": EXAMPLES,
        "b.tfrecord": zlib.compress(EXAMPLES),
        "a.tar": tar({"0.cls": b"0", "1.cls": b"1"}),
        "b.tgz": gzip.compress(tar({"2.cls": b"2"})),
        "labels.csv": b"filename,label\na.jpg,cat\n",
        "coco.json": json.dumps(COCO).encode(),
        "photos/a.jpg": jpeg(8, 8),
    }
    (tmp_path / "photos").mkdir()
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    s3.files.pipe({f"{public_url}/{name}": data for name, data in contents(tmp_path).items()})


def spelt(command, before="", after=""):
    words = [word.replace("@", before) + after * ("@" in word) for word in command.split()]
    return "pack", words[0], "--workers=0", *words[1:]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_url_gives_the_bytes_of_the_local_file(inputs, s3, public_url, tmp_path, command):
    flags = [f"--storage-option={name}={value}" for name, value in s3.options.items()]
    succeed(*spelt(command), "local")
    succeed(*spelt(command, f"{public_url}/"), "s3", *flags)
    succeed(*spelt(command, f"{tmp_path.as_uri()}/"), "file")
    address = public_url.replace("s3:/", s3.url)
    assert "hunter2" not in succeed(*spelt(command, f"{address}/", "?token=hunter2"), "web")
    for folder in ("s3", "file", "web"):
        assert contents(tmp_path / folder) == contents(tmp_path / "local")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_or_missing_input_is_named_without_credentials(
    inputs, s3, public_url, tmp_path, command
):
    s3.files.pipe({f"{public_url}/bad/{path.name}": b"\0junk" for path in tmp_path.glob("*.*")})
    for folder in ("bad", "absent"):
        address = f"{public_url.replace('s3:/', s3.url)}/{folder}/"
        output = fail(*spelt(command, address, "?token=hunter2"), "out")
        assert address in output
        assert "hunter2" not in output


def test_without_downloads_another_machine_reads_the_url(inputs, s3, public_url):
    with Scratch(s3.options, downloads=False) as scratch:
        files = scratch.inputs([f"{public_url}/b.tfrecord"])
        examples = TFRecordSource(files, (), keep_going=False)
        examples.scan(False)
        sent = pickle.dumps((examples, ArraySource([f"{public_url}/z.npz"], scratch, False)))
    examples, arrays = pickle.loads(sent)
    assert (examples[4].load(), arrays[3]) == ({"n": 4}, {"z": 3})
    s3.files.pipe_file(f"{public_url}/z.npz", bytes(999))
    with pytest.raises(recordio.StorageError, match="z.npz was replaced during the pack"):
        pickle.loads(sent)[1][3]
