"""The tools on datasets in an object store and on a web server."""

import json

import pytest
from cli_runner import fail, succeed
from image_files import noise
from shard_files import exact, files_in, numbered, read_all

import recordio

pytest_plugins = ["remote_fixtures"]

RECORDS = [{**record, "picture": noise(8, 8)} for record in numbered(9)]


@pytest.fixture
def flags(s3):
    return [f"--storage-option={key}={json.dumps(value)}" for key, value in s3.options.items()]


def test_a_bucket_is_verified_indexed_repaired_and_merged(s3, url, flags, tmp_path):
    recordio.pack(RECORDS, f"{url}/data", shards=3, storage_options=s3.options)
    names = [f"{url}/data/{name}" for name in ("index.json", "part-00001.idx")]
    sidecars = list(map(s3.files.cat_file, names))
    s3.files.rm(names)
    assert "2 problems" in fail("verify", f"{url}/data", *flags)
    succeed("index", f"{url}/data", *flags)
    assert list(map(s3.files.cat_file, names)) == sidecars

    part = s3.files.cat_file(f"{url}/data/part-00001")
    s3.files.pipe_file(f"{url}/data/part-00001", bytes(20) + part[20:])
    s3.files.rm(names)
    succeed("repair", f"{url}/data", f"{url}/repaired", *flags)
    succeed("merge", f"{url}/repaired", tmp_path / "out", *flags)
    assert exact(read_all(tmp_path / "out")) == exact(RECORDS[:3] + RECORDS[4:])


def test_a_web_server_is_read_without_a_listing(s3, proxy, public_url, tmp_path):
    recordio.pack(RECORDS, public_url, shards=3, storage_options=s3.options)
    address = public_url.replace("s3:/", proxy.url)
    assert "9 records in 3 shards" in succeed("info", address)
    assert "record 0008" in succeed("show", address, -1)
    assert "no damage" in succeed("verify", address, "--decode")
    assert "9 images" in succeed("preview", address, tmp_path / "sheet.png")
    succeed("unpack", address, tmp_path / "files")
    assert "picture.npy" in files_in(tmp_path / "files")
    s3.files.rm(f"{public_url}/part-00001")
    succeed("repair", address, tmp_path / "out")
    assert exact(read_all(tmp_path / "out")) == exact(RECORDS[:3] + RECORDS[6:])
    assert "HTTP" in fail("index", address)
