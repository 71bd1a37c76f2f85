"""The schemes that need no code of their own: they work through fsspec's common calls."""

import subprocess
import sys
import uuid
import zipfile

import pytest
from remote_azure import CONTAINER, azure_options
from remote_data import contents, samples
from remote_hub import HubMock

import recordio
from loader import RecordStream

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("quick_retries", "remote_extra")

DATA = samples(30)
LARGE = samples(18, size=1_100_000)


@pytest.fixture(params=["memory", "az"])
def store(request):
    """A new URL, its storage_options, and another client's file system."""
    import fsspec

    url = f"{request.param}://{CONTAINER}/{uuid.uuid4().hex} b"
    if request.param == "memory":
        return url, None, fsspec.filesystem("memory")
    files, port = request.getfixturevalue("azure")
    return url, azure_options(port), files


def stored(files, url):
    files.invalidate_cache()
    return {path.partition(" b/")[2]: files.cat_file(path) for path in files.find(url)}


def test_a_store_holds_the_bytes_of_a_local_pack_and_reads_them_back(store, tmp_path):
    url, options, files = store
    steps = [(DATA, {"shards": 2}), (DATA[:7], {"append": True}), (LARGE, {"overwrite": True})]
    for data, settings in steps:
        recordio.pack(data, url, storage_options=options, **settings)
        recordio.pack(data, tmp_path / "local", **settings)
        assert stored(files, url) == contents(tmp_path / "local")
    assert recordio.Reader(url, storage_options=options).read([17, 2]) == [LARGE[17], LARGE[2]]
    assert list(RecordStream(url, cache_dir=tmp_path / "cache", storage_options=options)) == LARGE
    assert len(contents(tmp_path / "cache")) == 2
    files.rm([f"{url}/index.json", f"{url}/part-00000.idx"])
    assert list(recordio.Reader(url, storage_options=options)) == LARGE


def test_one_writer_at_a_time_and_no_reader_until_it_is_done(store, monkeypatch):
    monkeypatch.setattr("recordio._storage.lease.SECONDS", 3.0)
    url, options, _ = store
    with recordio.Writer(url, storage_options=options) as writer:
        writer.write(DATA[0])
        with pytest.raises(recordio.RecordError, match="another pack is writing"):
            recordio.Writer(url, storage_options=options)
        with pytest.raises(recordio.RecordError, match="unfinished pack"):
            recordio.Reader(url, storage_options=options)
    assert list(recordio.Reader(url, storage_options=options)) == DATA[:1]


def test_a_short_or_missing_file_is_named(store):
    url, options, files = store
    recordio.pack(DATA[:9], url, shards=3, storage_options=options)
    files.pipe_file(f"{url}/part-00000", files.cat_file(f"{url}/part-00000")[:100])
    files.rm_file(f"{url}/part-00001")
    reader = recordio.Reader(url, storage_options=options)
    for number in (0, 2):
        with pytest.raises(recordio.CorruptRecordError, match=f"record {number} .* cut short"):
            reader[number]
    with pytest.raises(recordio.RecordError, match="part-00001 is missing"):
        reader[4]
    with pytest.raises(recordio.RecordError, match="is not a dataset"):
        recordio.Reader(f"{url}/absent", storage_options=options)


@pytest.mark.parametrize("spoil", [lambda whole, part: whole, lambda whole, part: part[1:]])
def test_a_file_system_that_gives_another_range_gives_no_wrong_record(monkeypatch, spoil):
    from fsspec.implementations.memory import MemoryFileSystem

    url, cat_file, spoilt = f"memory://{uuid.uuid4().hex}", MemoryFileSystem.cat_file, []
    recordio.pack(DATA, url)
    reader = recordio.Reader(url, verify=False)

    def unreliable(files, path, **settings):
        part = cat_file(files, path, **settings)
        if spoilt or not path.endswith("part-00000"):
            return part
        spoilt.append(path)
        return spoil(cat_file(files, path), part)

    monkeypatch.setattr(MemoryFileSystem, "cat_file", unreliable)
    assert reader[20] == DATA[20]
    assert spoilt


def test_azure_names_a_wrong_key_or_container_and_shows_no_key(azure):
    _, port = azure
    with pytest.raises(recordio.StorageError, match="403.*credentials") as caught:
        recordio.Reader(f"az://{CONTAINER}/a", storage_options=azure_options(port, "aHVudGVy"))
    assert "aHVudGVy" not in str(caught.value)
    assert caught.value.__context__ is None
    with pytest.raises(recordio.StorageError, match="ContainerNotFound.*bucket exists"):
        recordio.Writer("az://absent/a", storage_options=azure_options(port))


FORKING = """
import os, sys, recordio
reader = recordio.Reader(sys.argv[1], storage_options={"connection_string": sys.argv[2]})
first = reader[3]
if os.fork() == 0:
    sys.exit(reader[3] != first)
sys.exit(os.wait()[1] != 0 or reader[3] != first)
"""


def test_a_forked_child_reads_azure_and_exits_without_harm_to_its_parent(azure):
    url, options = f"az://{CONTAINER}/forked", azure_options(azure[1])
    recordio.pack(DATA, url, storage_options=options)
    subprocess.run([sys.executable, "-c", FORKING, url, *options.values()], check=True, timeout=60)


def test_the_hugging_face_hub_is_read_by_range(tmp_path):
    pytest.importorskip("huggingface_hub")
    recordio.pack(DATA, tmp_path / "local", shards=2)
    with HubMock(contents(tmp_path / "local")) as hub:
        url = "hf://datasets/owner/name"
        reader = recordio.Reader(url, storage_options=hub.options)
        assert reader[3] == DATA[3]
        assert hub.sent < 5000
        assert reader.read([29, 0]) == [DATA[29], DATA[0]]
        assert list(RecordStream(url, cache_dir=tmp_path, storage_options=hub.options)) == DATA


def test_a_dataset_in_a_zip_file_is_read_but_not_written(tmp_path):
    recordio.pack(DATA, tmp_path / "local", shards=3)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in contents(tmp_path / "local").items():
            archive.writestr(f"train/{name}", data)
    options = {"fo": str(tmp_path / "a.zip")}
    assert list(recordio.Reader("zip://train", storage_options=options)) == DATA
    with pytest.raises(recordio.StorageError, match="cannot write zip://val"):
        recordio.Writer("zip://val", storage_options=options)


def test_a_scheme_is_refused_until_it_is_registered():
    import fsspec
    from fsspec.implementations.memory import MemoryFileSystem

    with pytest.raises(recordio.StorageError, match="s4:// is not supported by any installed"):
        recordio.Reader("s4://bucket/a")
    fsspec.register_implementation("s4", MemoryFileSystem)
    recordio.pack(DATA, "s4://bucket/a")
    assert list(recordio.Reader("s4://bucket/a")) == DATA


def test_a_large_upload_leaves_no_temporary_file(remote_extra, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    records = [{"data": bytes(9 << 20)}] * 2
    url = f"memory://{tmp_path.name}"
    assert recordio.pack(records, url, shards=2).shards == 2
    assert list(recordio.Reader(url)) == records
    assert not list(tmp_path.iterdir())
