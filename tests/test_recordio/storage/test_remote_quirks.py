"""Stores, networks and disks that differ from the usual."""

import errno
import fcntl
import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from email.utils import formatdate

import pytest
from remote_data import contents, samples
from remote_gcs import GcsMock
from remote_proxy import QuietHandler, QuietServer
from shard_files import ONE_SHARD

import recordio
from loader import DataLoader, RecordStream

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("quick_retries", "remote_extra")

DATA = samples(60)


@pytest.mark.parametrize("status", [412, 501], ids=["as Ceph", "as Backblaze"])
def test_a_store_that_refuses_conditional_writes_is_packed(
    s3, url, proxy, options, tmp_path, status
):
    conditions = {"If-Match", "If-None-Match"}
    proxy.fault = lambda request: status if conditions & request.headers.keys() else None
    recordio.pack(DATA, url, storage_options=options)
    recordio.pack(DATA, tmp_path)
    assert s3.contents(url) == contents(tmp_path)
    assert len(proxy.requests) < 50


def test_the_lock_of_a_dead_writer_is_taken_over(s3, url, monkeypatch):
    monkeypatch.setattr("recordio._storage.lease.SECONDS", 0.6)
    s3.files.pipe_file(f"{url}/.packing/lock", b"{}")  # As 0.1.0 names it.
    recordio.pack(DATA, url, storage_options=s3.options)
    assert sorted(s3.contents(url)) == ["index.json", *ONE_SHARD]


def without_flock(monkeypatch, code):
    def flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_takes_one_writer_and_a_cache(tmp_path, monkeypatch, code):
    without_flock(monkeypatch, code)
    with recordio.Writer(tmp_path / "out") as writer:
        with pytest.raises(recordio.RecordError, match="another pack .* has no locks.* delete"):
            recordio.Writer(tmp_path / "out")
        writer.write(DATA[0])
    assert sorted(os.listdir(tmp_path / "out")) == ["index.json", *ONE_SHARD]
    url = f"memory://{tmp_path.name}"
    recordio.pack(DATA, url, shards=3)
    assert list(RecordStream(url, cache_dir=tmp_path / "cache")) == DATA
    assert len(os.listdir(tmp_path / "cache")) == 6


KILLED = """
import errno, fcntl, os, sys, recordio
def flock(*arguments):
    raise OSError(errno.ENOSYS, "")
fcntl.flock = flock
writer = recordio.Writer(sys.argv[1])
os.kill(os.getpid(), 9)
"""


def test_a_killed_pack_does_not_block_a_file_system_without_locks(tmp_path, monkeypatch):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    without_flock(monkeypatch, errno.ENOSYS)
    assert recordio.pack(DATA, tmp_path).records == len(DATA)


def test_gcs_retries_a_refused_token_and_a_failed_renewal_but_not_without_end():
    from google.oauth2.credentials import Credentials

    with GcsMock() as gcs:
        recordio.pack(DATA, "gs://bucket/a", storage_options=gcs.options)
        dummies = dict.fromkeys(["refresh_token", "client_id", "client_secret"], "dummy")
        token = Credentials(None, token_uri=f"{gcs.url}/token", **dummies)
        gcs.token_refusals, gcs.refusals = [503], [401]
        reader = recordio.Reader("gs://bucket/a", storage_options={**gcs.options, "token": token})
        assert reader[5] == DATA[5]
        assert gcs.token_refusals == gcs.refusals == []
        gcs.refusals = [401] * 10
        with pytest.raises(recordio.StorageError, match="401, after 3 tries. Check the cred"):
            reader[6]


def test_a_failed_upload_to_gcs_never_appears():
    with GcsMock() as gcs:
        gcs.upload_refusals = [403]
        with pytest.raises(recordio.StorageError, match="cannot write gs://bucket/a/part-00000"):
            recordio.pack(
                [{"x": bytes(1 << 20)}] * 20, "gs://bucket/a", storage_options=gcs.options
            )
        gc.collect()
        assert gcs.objects == {}


class Site(QuietServer):
    """Serves a folder's files, unless `detour(path)` gives a status and headers."""

    def __init__(self, folder):
        super().__init__(_Files)
        self.files, self.paths, self.detour = contents(folder), [], lambda path: None


class _Files(QuietHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        if detour := self.server.detour(self.path):
            return self.answer(detour[0], headers=detour[1])
        self.answer(200, self.server.files[self.path.partition("?")[0].rpartition("/")[2]])


@pytest.fixture
def site(tmp_path):
    recordio.pack(DATA, tmp_path)
    with Site(tmp_path) as server:
        yield server


def test_a_redirect_is_followed_as_it_is_spelt(site):
    def to_signed(path):
        return None if "?" in path else (302, {"Location": f"/a%2Fb{path}?key=c%2Fd%3A%7E"})

    site.detour = to_signed
    assert recordio.Reader(site.url)[7] == DATA[7]
    assert site.paths[1] == "/a%2Fb/index.json?key=c%2Fd%3A%7E"


def test_the_proxy_in_the_environment_is_used(site, tmp_path, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Site(tmp_path) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert recordio.Reader(site.url)[7] == DATA[7]
        assert proxy.paths[0] == f"{site.url}/index.json"
        assert site.paths == []
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert recordio.Reader(site.url)[7] == DATA[7]
        assert site.paths


@pytest.mark.parametrize("is_date", [False, True])
def test_a_server_is_left_alone_for_as_long_as_it_asks(site, is_date):
    free_at = int(time.time()) + 2 if is_date else time.time() + 1
    asked = {"Retry-After": formatdate(free_at, usegmt=True) if is_date else "1"}
    site.detour = lambda path: (429, asked) if time.time() < free_at - 0.01 else None
    assert len(recordio.Reader(site.url)) == len(DATA)
    assert len(site.paths) <= 2


@pytest.mark.parametrize("moment", ["between batches", "in a download"])
def test_a_cache_that_is_removed_in_mid_epoch_is_filled_again(
    s3, url, proxy, options, tmp_path, moment
):
    recordio.pack(DATA, url, shards=12, storage_options=s3.options)
    cache, removals = tmp_path / "cache", itertools.count()

    def remove(request=None):
        if (request is None or request.name == "part-00006") and not next(removals):
            cache.rename(tmp_path / "old")
            shutil.rmtree(tmp_path / "old", ignore_errors=True)

    proxy.fault = remove if moment == "in a download" else proxy.fault
    stream = RecordStream(url, ["id"], window=5, cache_dir=cache, storage_options=options)
    seen = []
    for (ids,) in DataLoader(stream, batch_size=5):
        seen += ids.tolist()
        if len(seen) == 15 and moment == "between batches":
            remove()
    assert seen == list(range(60))
    assert next(removals) > 0
    kept = contents(cache).values()
    assert all(s3.files.cat_file(f"{url}/part-{n:05d}") in kept for n in range(8, 12))
