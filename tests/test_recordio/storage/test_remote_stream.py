import errno
import itertools
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from remote_data import samples
from remote_s3 import PUBLIC_BUCKET

import recordio
from loader import DataLoader, RecordStream

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("quick_retries")

DATA = samples(800, size=20_000)
URL = f"s3://{PUBLIC_BUCKET}/stream"
SHARDS = 40


@pytest.fixture(scope="module")
def local(s3, tmp_path_factory):
    """The same dataset as at URL."""
    folder = tmp_path_factory.mktemp("local")
    recordio.pack(DATA, folder, shards=SHARDS)
    recordio.pack(DATA, URL, shards=SHARDS, storage_options=s3.options)
    return folder


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def open_stream(local, anonymous, cache):
    def open_stream(path=URL, **settings):
        defaults = {"shuffle": True, "window": 40, "cache_dir": cache, "storage_options": anonymous}
        return RecordStream(path, ("id", "data"), **{**defaults, **settings})

    return open_stream


def ids(samples):
    """The samples' numbers, once their data has been checked."""
    found = list(samples)
    assert all(data == DATA[number]["data"] for number, data in found)
    return [number for number, _ in found]


def as_list(samples):
    return list(samples)


def loader_of(stream, **settings):
    return DataLoader(stream, batch_size=10, collator=as_list, **settings)


def epoch(loader):
    return ids(sample for batch in loader for sample in batch)


def part_sizes(folder):
    return [path.stat().st_size for path in folder.glob("part-?????")]


def size_of(cache):
    """Includes the downloads in progress. A listing that changes meanwhile is taken again."""
    while True:
        names = sorted(os.listdir(cache))
        try:
            size = sum((cache / name).stat().st_size for name in names if len(name) >= 64)
        except FileNotFoundError:
            continue
        if names == sorted(os.listdir(cache)):
            return size


def fetch_threads():
    return [thread for thread in threading.enumerate() if thread.name == "recordio-fetch"]


@pytest.mark.parametrize(("workers", "kind"), [(0, "auto"), (2, "thread"), (2, "process")])
def test_each_shard_is_fetched_once_and_the_order_is_the_local_one(
    open_stream, local, proxy, workers, kind
):
    expected = loader_of(open_stream(local))
    with loader_of(open_stream(), num_workers=workers, worker_type=kind) as loader:
        assert epoch(loader) == epoch(expected)
        assert sorted(request.sent for request in proxy.part_reads) == sorted(part_sizes(local))
        proxy.requests.clear()
        assert epoch(loader) == epoch(expected)
    assert proxy.requests == []


def test_shards_are_fetched_ahead_but_not_without_end(open_stream, proxy):
    stream = iter(loader_of(open_stream()))
    next(stream)
    deadline = time.monotonic() + 60
    while len(proxy.part_reads) < 6 and time.monotonic() < deadline:
        time.sleep(0.01)
    stream.close()
    assert 6 <= len(proxy.part_reads) <= 10


def test_plain_iteration_over_http_uses_the_default_cache(
    local, proxy, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert list(RecordStream(URL.replace("s3:/", proxy.url))) == DATA
    assert len(os.listdir(tmp_path / "recordio")) == 2 * SHARDS
    assert not caplog.records


def test_arrays_are_gathered_from_the_cache_as_from_local_shards(s3, url, cache):
    records = [{"x": np.full((2, 3), number, np.uint8), "y": number} for number in range(200)]
    recordio.pack(records, url, shards=4, storage_options=s3.options)
    stream = RecordStream(
        url, ("x", "y"), shuffle=True, cache_dir=cache, storage_options=s3.options
    )
    x, y = map(np.concatenate, zip(*DataLoader(stream, batch_size=32), strict=True))
    assert sorted(y) == list(range(200))
    assert (x == y[:, None, None]).all()


@pytest.mark.parametrize("fraction", [0.25, 0.001])
def test_the_cache_keeps_its_limit(open_stream, local, proxy, cache, fraction):
    sizes = part_sizes(local)
    limit, peaks = int(sum(sizes) * fraction), []
    proxy.fault = lambda request: peaks.append(size_of(cache)) if request.reads_part else None
    loader = loader_of(open_stream(cache_size=limit))
    for _ in range(2):
        assert sorted(epoch(loader)) == list(range(800))
    in_use = 2 * (max(sizes) + 1000)  # A window, which here is two shards.
    assert limit * 0.7 < max(peaks) <= limit + in_use
    assert size_of(cache) <= limit
    assert len(proxy.part_reads) <= 2 * SHARDS


def test_eviction_spares_other_files_and_another_readers_shards(open_stream, proxy, cache):
    cache.mkdir()
    (cache / "notes.txt").write_text("mine")
    paused = iter(loader_of(open_stream(shuffle=False, cache_size=1)))
    assert ids(next(paused)) == list(range(10))
    assert len(epoch(loader_of(open_stream(cache_size=1)))) == 800
    proxy.requests.clear()
    assert ids(next(paused)) == list(range(10, 20))
    assert "part-00000" not in {request.name for request in proxy.requests}
    paused.close()
    assert os.listdir(cache) == ["notes.txt"]


def read_all(stream):
    assert sorted(ids(stream)) == list(range(800))


def test_processes_that_share_a_cache_fetch_each_shard_once(open_stream, proxy):
    proxy.delay = 0.01
    context = multiprocessing.get_context("fork")
    readers = [context.Process(target=read_all, args=(open_stream(),)) for _ in range(3)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(120)
    assert [reader.exitcode for reader in readers] == [0, 0, 0]
    assert len(proxy.part_reads) == SHARDS


def test_a_reader_killed_in_mid_download_holds_nobody_up(open_stream, proxy, cache):
    began, released = threading.Event(), threading.Event()

    def stall(request):
        if request.reads_part:
            began.set()
            released.wait(60)

    proxy.fault = stall
    victim = multiprocessing.get_context("fork").Process(target=read_all, args=(open_stream(),))
    victim.start()
    assert began.wait(60)
    victim.kill()
    victim.join()
    released.set()
    assert list(cache.glob("*.tmp"))
    read_all(open_stream())
    assert {path.suffix for path in cache.iterdir()} == {"", ".idx"}


@pytest.mark.parametrize(("shards", "ranks", "window"), [(1, 4, None), (3, 8, None), (40, 2, 40)])
def test_a_rank_reads_little_more_than_its_share(
    s3, public_url, open_stream, proxy, tmp_path, shards, ranks, window
):
    size = recordio.pack(DATA, public_url, shards=shards, storage_options=s3.options).bytes
    seen = []
    for rank in range(ranks):
        proxy.requests.clear()
        stream = open_stream(public_url, window=window, cache_dir=tmp_path / str(rank))
        seen += epoch(loader_of(stream, world_size=ranks, rank=rank))
        assert sum(request.sent for request in proxy.requests) < 1.25 * size / ranks
    assert sorted(seen) == list(range(800))


def test_a_rank_that_must_read_much_by_range_says_so(
    s3, public_url, open_stream, caplog, monkeypatch
):
    monkeypatch.setattr("recordio._reading.needs._MANY_REQUESTS", 9)
    recordio.pack(DATA[:80], public_url, shards=2, storage_options=s3.options)
    assert len(ids(open_stream(public_url, window=80, world_size=2, rank=0))) == 40
    (warning,) = caplog.messages
    assert "Pack smaller shards" in warning


def test_a_state_moves_between_disk_and_store_and_world_sizes(open_stream, local):
    seen, state = [], None
    for path, ranks, steps in ((URL, 2, 13), (local, 5, 3), (URL, 3, None)):
        earlier = state
        for rank in range(ranks):
            with loader_of(open_stream(path), world_size=ranks, rank=rank) as loader:
                if earlier:
                    loader.load_state_dict(earlier)
                seen += epoch(itertools.islice(loader, steps))
                state = loader.state_dict()
    assert sorted(seen) == list(range(800))


def test_a_resumed_stream_fetches_only_what_is_left(open_stream, local, proxy):
    first = loader_of(open_stream(local))
    batches = iter(first)
    seen = ids(sample for _ in range(61) for sample in next(batches))
    second = loader_of(open_stream())
    second.load_state_dict(first.state_dict())
    assert sorted(seen + epoch(second)) == list(range(800))
    assert len(proxy.part_reads) == 10


@pytest.mark.parametrize("fault", [503, "drop", "cut", "flip", "no_range"])
def test_a_spoilt_download_is_made_again(open_stream, proxy, cache, local, fault):
    proxy.spoil(fault, when=lambda request: request.name == "part-00007")
    read_all(open_stream())
    assert proxy.faults == 1
    cached = {path.read_bytes() for path in cache.iterdir()}
    assert cached == {path.read_bytes() for path in local.glob("part-*[!l]")}


def test_a_damaged_shard_is_never_cached_and_its_record_is_named(
    s3, public_url, open_stream, cache, caplog
):
    recordio.pack(DATA[:40], public_url, shards=2, storage_options=s3.options)
    part = bytearray(s3.files.cat_file(f"{public_url}/part-00001"))
    part[-100] ^= 1
    s3.files.pipe_file(f"{public_url}/part-00001", bytes(part))
    with pytest.raises(recordio.CorruptRecordError, match=f"{public_url}/part-00001: record 39"):
        list(open_stream(public_url, verify=False))
    assert "part-00001 is not cached: its SHA-256" in caplog.text
    assert sorted(epoch(loader_of(open_stream(public_url), on_error="skip"))) == list(range(39))
    assert len(os.listdir(cache)) == 2


@pytest.mark.parametrize("change", ["another part", "another part and .idx", "records swapped"])
def test_a_shard_of_other_sound_records_is_neither_cached_nor_read(
    s3, public_url, open_stream, cache, change
):
    alike = [{"id": 1, "data": bytes([number]) * 1000} for number in range(60)]
    recordio.pack(alike, public_url, shards=3, storage_options=s3.options)
    first, second = f"{public_url}/part-00001", f"{public_url}/part-00002"
    if change == "records swapped":
        part = s3.files.cat_file(first)
        size = len(part) // 20
        s3.files.pipe_file(first, part[: -2 * size] + part[-size:] + part[-2 * size : -size])
    else:
        for suffix in ("", ".idx") if ".idx" in change else ("",):
            s3.files.pipe_file(first + suffix, s3.files.cat_file(second + suffix))
    with pytest.raises(recordio.RecordError, match=r"part-00001.*(not the one|another shard)"):
        list(open_stream(public_url, verify=False, window=60))
    assert len(os.listdir(cache)) == 4


@pytest.mark.parametrize("suffix", ["", ".idx"])
def test_a_damaged_copy_is_replaced(open_stream, cache, suffix):
    read_all(open_stream())
    path = next(path for path in sorted(cache.iterdir()) if path.suffix == suffix)
    original = path.read_bytes()
    path.write_bytes(original[:-99] + bytes(99))
    for _ in range(2):
        read_all(open_stream(verify=False))
    assert path.read_bytes() == original


def test_a_lasting_outage_is_an_error_even_when_skipping(open_stream, proxy):
    loader = loader_of(open_stream(), on_error="skip")
    proxy.fault = lambda request: 403 if request.name == "part-00007" else None
    with pytest.raises(recordio.StorageError, match="part-00007: the server answered 403"):
        epoch(loader)


def test_a_missing_shard_is_not_blamed_on_the_cache(open_stream, proxy, caplog):
    proxy.fault = lambda request: 404 if request.name == "part-00007" else None
    with pytest.raises(recordio.RecordError, match="part-00007 is missing"):
        list(open_stream())
    assert "part-00007 is not cached" in caplog.text


def test_a_disk_that_fills_is_not_blamed_on_the_server(open_stream, cache, monkeypatch):
    def write_all(file, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("recordio._storage.download.write_all", write_all)
    with pytest.raises(recordio.StorageError, match="cannot use the cache .* No space left"):
        list(open_stream())
    assert not list(cache.glob("*.tmp"))


def test_an_abandoned_pass_ends_its_threads_and_downloads(open_stream, proxy, cache):
    released = threading.Event()

    def stall(request):
        if request.reads_part and request.name != "part-00000":
            released.wait(60)

    proxy.fault = stall
    loader = loader_of(open_stream(shuffle=False))
    with ThreadPoolExecutor(1) as pool:
        batches = iter(loader)
        next(batches)
        assert fetch_threads()
        pool.submit(batches.close).result(30)
    released.set()
    assert not fetch_threads()
    assert sorted(path.suffix for path in cache.iterdir()) == ["", ".idx"]
    for _ in loader:
        break
    assert not fetch_threads()


def test_an_unusable_cache_is_explained(open_stream, local, cache):
    assert len(list(open_stream(local))) == 800
    assert not cache.exists()
    cache.write_text("")
    with pytest.raises(recordio.StorageError, match="cannot use the cache .* another cache_dir"):
        list(open_stream())
    with pytest.raises(ValueError, match="not a size"):
        open_stream(cache_size="plenty")
    with pytest.raises(ValueError, match="local folder"):
        open_stream(cache_dir=URL)
