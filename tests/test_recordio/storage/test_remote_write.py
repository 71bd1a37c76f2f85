import itertools
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from remote_data import contents, samples
from remote_gcs import GcsMock
from remote_s3 import BUCKET, READER

import recordio

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("quick_retries")

DATA = samples(30)
LARGE = samples(20, size=1_000_000)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("recordio._storage.lease.SECONDS", 3.0)


def unfinished_uploads(s3, url):
    uploads = s3.files.list_multipart_uploads(BUCKET)
    return [upload for upload in uploads if url.endswith(upload["Key"].partition("/")[0])]


STEPS = [
    (DATA, {"shards": 4, "classes": ["a"], "num_workers": 1}),
    (DATA[:7], {"append": True}),
    ([*DATA[5:], None], {"overwrite": True, "shard_size": "15kB", "on_error": "skip"}),
    (LARGE, {"overwrite": True}),
]


def test_s3_holds_the_bytes_of_a_local_pack(s3, url, tmp_path):
    for data, settings in STEPS:
        result = recordio.pack(data, url, storage_options=s3.options, **settings)
        assert result == recordio.pack(data, tmp_path, **settings)
        assert s3.contents(url) == contents(tmp_path)
    with pytest.raises(recordio.RecordError, match=f"{url} is not empty"):
        recordio.pack(DATA, url, storage_options=s3.options)


def test_gcs_holds_the_bytes_of_a_local_pack(remote_extra, tmp_path, short_lease):
    with GcsMock() as gcs:
        for data, settings in STEPS:
            recordio.pack(data, "gs://bucket/a b", storage_options=gcs.options, **settings)
            recordio.pack(data, tmp_path / "a b", **settings)
            assert {name: data for name, (data, _) in gcs.objects.items()} == contents(tmp_path)
        assert gcs.uploads
        assert list(recordio.Reader("gs://bucket/a b", storage_options=gcs.options)) == LARGE
        with (
            recordio.Writer("gs://bucket/c", storage_options=gcs.options),
            pytest.raises(recordio.RecordError, match="another pack is writing"),
        ):
            recordio.Writer("gs://bucket/c", storage_options=gcs.options)


def test_a_large_shard_is_sent_as_it_grows_and_appears_only_whole(s3, url):
    with pytest.raises(KeyError), recordio.Writer(url, storage_options=s3.options) as writer:
        for record in LARGE:
            writer.write(record)
        assert len(unfinished_uploads(s3, url)) == 1
        assert "part-00000" not in s3.contents(url)
        raise KeyError
    assert s3.contents(url) == {}
    assert unfinished_uploads(s3, url) == []


@pytest.mark.parametrize("fault", [503, "drop", "lose_reply"])
def test_every_kind_of_request_may_fail_once(s3, url, proxy, options, tmp_path, fault):
    tries = {}

    def every_other_try(request):
        condition = request.headers.get("If-Match")
        count = tries.setdefault((request.method, request.path, condition), itertools.count())
        is_renewal = condition and request.name == "lock"
        # Each renewal of the lock is a new request, so failing them all would never end.
        return None if next(count) % 2 or (is_renewal and len(tries) % 2) else fault

    recordio.pack(DATA, url, storage_options=s3.options)
    proxy.fault = every_other_try
    recordio.pack(LARGE[:11], url, overwrite=True, storage_options=options)
    recordio.pack(LARGE[:11], tmp_path)
    assert s3.contents(url) == contents(tmp_path)
    assert {request.method for request in proxy.requests if request.fault} >= {"PUT", "POST"}


def test_a_pack_that_loses_the_server_resumes(s3, url, proxy, options, tmp_path):
    proxy.fault = lambda request: 503 if request.name == "part-00002" else None
    with pytest.raises(recordio.StorageError, match=f"cannot write {url}/part-00002: .*503"):
        recordio.pack(DATA, url, shards=4, on_error="skip", storage_options=options)
    with pytest.raises(recordio.RecordError, match="unfinished pack"):
        recordio.Reader(url, storage_options=s3.options)
    assert recordio.pack(DATA, url, shards=4, storage_options=s3.options).reused_shards == 2
    recordio.pack(DATA, tmp_path, shards=4)
    assert s3.contents(url) == contents(tmp_path)


def test_writing_where_it_is_not_allowed(url, proxy, options):
    with pytest.raises(recordio.StorageError, match="HTTP is for reading only"):
        recordio.Writer(f"{proxy.url}/a")
    with pytest.raises(recordio.StorageError, match=f"cannot write {url}/.*403 AccessDenied"):
        recordio.Writer(url, storage_options={**options, **READER})


def test_a_writer_keeps_others_out_for_longer_than_its_lease(s3, url, short_lease):
    with recordio.Writer(url, storage_options=s3.options) as writer:
        time.sleep(4)
        with pytest.raises(recordio.RecordError, match=f"another pack is writing to {url}"):
            recordio.Writer(url, storage_options=s3.options)
        writer.write(DATA[0])
    assert list(recordio.Reader(url, storage_options=s3.options)) == DATA[:1]


def test_of_two_writers_that_both_find_no_lock_one_wins(url, proxy, options):
    both_looked, creations = threading.Barrier(2, timeout=20), itertools.count()

    def hold(request):
        if request.method == "PUT" and next(creations) < 2:
            both_looked.wait()

    proxy.fault = hold
    with ThreadPoolExecutor(2) as pool:
        tries = [pool.submit(recordio.Writer, url, storage_options=options) for _ in range(2)]
    winner, loser = sorted(tries, key=lambda each: each.exception() is not None)
    winner.result().close()
    assert "another pack is writing" in str(loser.exception())


def write_until_stopped(url, options, report):
    try:
        with recordio.Writer(url, shard_size="8kB", storage_options=options) as writer:
            for record in DATA[:20]:
                writer.write(record)
            report.send("stopping")
            os.kill(os.getpid(), signal.SIGSTOP)
    except recordio.StorageError as error:
        report.send(str(error))


def test_a_silent_writer_is_taken_over_and_does_no_harm_when_it_wakes(
    s3, url, tmp_path, short_lease
):
    report, child_end = multiprocessing.Pipe(duplex=False)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=write_until_stopped, args=(url, s3.options, child_end))
    child.start()
    child_end.close()
    try:
        assert report.recv() == "stopping"
        os.waitpid(child.pid, os.WUNTRACED)
        assert recordio.pack(DATA, url, shards=2, overwrite=True, storage_options=s3.options).shards
        os.kill(child.pid, signal.SIGCONT)
        assert "lost its lock" in report.recv()
    finally:
        child.kill()
        child.join()
    recordio.pack(DATA, tmp_path, shards=2)
    assert s3.contents(url) == contents(tmp_path)
