import fcntl
import io
import os
import signal
import subprocess
import sys
import threading
import time

import ml_dtypes
import numpy as np
import pytest
from ray_cluster import Flawed, Slow, Unsteady, ray_environment
from remote_data import contents, samples
from remote_s3 import free_ports

import recordio

pytest_plugins = ["remote_fixtures"]

DATA = samples(103)
MIXED = [*DATA[:40], {"id": "forty", "data": b""}, *DATA[41:]]


@pytest.fixture(scope="module")
def ray(ray_extra, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ray_environment(tmp_path_factory.mktemp("home")).items():
            patch.setenv(name, value)
        import ray

        ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
        try:
            assert ray.get_runtime_context().gcs_address.startswith("127.0.0.1:")
            yield ray
        finally:
            ray.shutdown()


@pytest.fixture
def pack_both(ray, tmp_path):
    """Packs locally and on Ray, and checks that results, errors and files agree."""

    def attempt(dataset, name, settings):
        try:
            return recordio.pack(dataset, tmp_path / name, ray=name == "ray", **settings)
        except recordio.RecordError as error:
            return str(error).replace(str(tmp_path / name), "OUT")

    def pack(dataset, **settings):
        outcome = attempt(dataset, "local", settings)
        assert attempt(dataset, "ray", settings) == outcome
        assert contents(tmp_path / "ray") == contents(tmp_path / "local")
        return outcome

    return pack


@pytest.mark.parametrize(
    ("dataset", "settings", "records"),
    [
        (DATA, {}, 103),
        (DATA, {"shard_size": "9kB", "shuffle": True, "seed": 3, "compression": "lz4"}, 103),
        (DATA, {"shard_size": "9kB", "classes": [letter * 999 for letter in "abcd"]}, 103),
        (DATA[:50], {"shard_size": 1}, 50),  # More tasks than are submitted at once.
        (DATA, {"shards": 7, "shuffle": True, "classes": ["a"], "fields": ["data"]}, 103),
        (DATA[:3], {"shards": 8}, 3),
        ([], {"shards": 2}, 0),
        (Flawed(MIXED, {0, 1, 50, 102}), {"shard_size": "9kB", "on_error": "skip"}, 98),
        (Flawed(DATA, range(40)), {"shards": 7, "on_error": "skip", "classes": ["a"]}, 63),
    ],
)
def test_the_bytes_are_those_of_a_local_pack(pack_both, dataset, settings, records):
    assert pack_both(dataset, **settings).records == records


def test_append_and_overwrite(pack_both):
    pack_both(DATA, shards=3, classes=["a"])
    assert pack_both(DATA[:20], shard_size="9kB", classes=["a", "b"], append=True).records == 123
    assert "field 'x'" in pack_both([{"x": 1}], shards=1, append=True)
    assert pack_both(DATA[50:], shards=2, overwrite=True).records == 53


@pytest.mark.parametrize(
    ("dataset", "settings", "message"),
    [
        (Flawed(DATA, {3, 90}), {"shards": 4}, "sample 3: ValueError: no sample 3"),
        (Flawed(DATA, {3, 90}), {}, "sample 3: ValueError: no sample 3"),
        (MIXED[:90], {"shards": 2}, "sample 40: field 'id' is str, not int"),
        (Flawed(DATA, range(103)), {"on_error": "skip"}, "all 103 samples failed"),
    ],
)
def test_a_bad_sample_gives_the_error_of_a_local_pack(pack_both, dataset, settings, message):
    assert message in pack_both(dataset, **settings)


@pytest.mark.parametrize("source_id", [None, "v1"])
@pytest.mark.parametrize(
    ("cut", "first_on_ray"),
    [({"shards": 6}, True), ({"shards": 6}, False), ({"shard_size": "15kB"}, False)],
)
def test_a_failed_pack_resumes(ray, tmp_path, cut, first_on_ray, source_id):
    settings = {**cut, "source_id": source_id, "classes": ["a"]}
    with pytest.raises(recordio.RecordError, match="sample 60"):
        recordio.pack(Flawed(DATA, {60}), tmp_path / "out", ray=first_on_ray, **settings)
    # A source that vouches for itself is not read again where its shards are finished.
    mended = Flawed(DATA, {2} if source_id else ())
    assert recordio.pack(mended, tmp_path / "out", ray=True, **settings).reused_shards > 0
    recordio.pack(DATA, tmp_path / "clean", **settings)
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


@pytest.mark.parametrize("cut", [{"shards": 40}, {"shard_size": "1MB"}], ids=["write", "measure"])
@pytest.mark.parametrize("cause", [recordio.RecordError, KeyboardInterrupt])
def test_no_task_outlives_a_pack_that_stops(ray, tmp_path, cut, cause):
    log, driver = tmp_path / "reads", os.getpid()

    def upset():
        if cause is recordio.RecordError:
            raise ValueError("no sample")
        os.kill(driver, signal.SIGINT)

    # A shell's background job ignores SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(cause):
            recordio.pack(Slow(log, upset), tmp_path / "out", ray=True, **cut)
    finally:
        signal.signal(signal.SIGINT, handler)
    reads = log.stat().st_size
    assert reads < 999  # No task ran to its end.
    time.sleep(0.3)
    assert log.stat().st_size == reads
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_an_output_that_workers_do_not_see_is_refused(ray, tmp_path):
    opened = os.open(tmp_path, os.O_RDONLY)
    descriptor = fcntl.fcntl(opened, fcntl.F_DUPFD, 900)  # A number that no worker has open.
    os.close(opened)
    try:
        with pytest.raises(recordio.StorageError, match="node does not see the pack in /proc"):
            recordio.pack(DATA, f"/proc/self/fd/{descriptor}/out", ray=True)
    finally:
        os.close(descriptor)
    assert not (tmp_path / "out").exists()


def test_a_resume_notices_a_changed_source(pack_both, tmp_path):
    for name in ("local", "ray"):
        with pytest.raises(recordio.RecordError):
            recordio.pack(Flawed(DATA, {80}), tmp_path / name, shards=6)
    changed = [*DATA[:40], DATA[0], *DATA[41:]]
    assert "the source has changed" in pack_both(changed, shards=6)
    assert pack_both(changed, shards=6, overwrite=True).reused_shards == 2


def test_workers_that_die_measuring_and_writing_leave_no_trace(ray, tmp_path):
    log = tmp_path / "reads"
    deadly = Flawed(DATA, fatal={50: (log, {1, 3})})
    recordio.pack(deadly, tmp_path / "ray", shard_size="20kB", ray=True)
    recordio.pack(DATA, tmp_path / "local", shard_size="20kB")
    assert log.read_bytes() == b"...."
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")


def test_a_sample_that_always_kills_ends_the_pack(ray, tmp_path, monkeypatch):
    monkeypatch.setattr("recordio._ray.cluster._RETRIES", 1)
    deadly = Flawed(DATA, fatal={50: (tmp_path / "reads", range(99))})
    with pytest.raises(RuntimeError, match="workers died 2 times"):
        recordio.pack(deadly, tmp_path / "out", shards=1, ray=True)
    assert not (tmp_path / "out").exists()


def test_sources_that_ray_cannot_pack_are_refused(ray, tmp_path):
    with pytest.raises(ValueError, match="any position"):
        recordio.pack(iter(DATA), tmp_path / "out", ray=True)
    with pytest.raises(recordio.RecordError, match="cannot be sent to Ray.*lock"):
        recordio.pack(Flawed(DATA, [threading.Lock()]), tmp_path / "out", ray=True)
    with pytest.raises(recordio.RecordError, match="when read a second time"):
        recordio.pack(Unsteady(tmp_path / "reads"), tmp_path / "out", ray=True)
    with pytest.raises(ValueError, match="already joined"):
        recordio.pack(DATA, tmp_path / "out", ray=f"127.0.0.1:{free_ports(1)[0]}")
    assert not (tmp_path / "out").exists()


def test_workers_obey_the_limits(pack_both, monkeypatch):
    monkeypatch.setattr(recordio.limits, "record_bytes", 1400)
    assert pack_both(DATA, on_error="skip").skipped


def test_ray_writes_to_and_reads_from_s3(ray, s3, url, tmp_path):
    recordio.pack(DATA, url, shard_size="30kB", ray=True, storage_options=s3.options)
    recordio.pack(DATA, tmp_path, shard_size="30kB")
    assert s3.contents(url) == contents(tmp_path)
    rows = recordio.read_ray(url, storage_options=s3.options).take_all()
    assert sorted(rows, key=lambda row: row["id"]) == DATA


def test_a_ray_dataset_has_every_kind_of_value(ray, tmp_path):
    from PIL import Image

    png = io.BytesIO()
    Image.new("RGB", (3, 2)).save(png, "PNG")
    records = [
        {
            "id": 2**53 + number,
            "bytes": bytes(number % 3),
            "text": "é\0" * number,
            "flag": number % 2 == 0,
            "real": number / 3,
            "words": ["a"] * (number // 20),
            "half": np.float32(number),
            "fixed": np.full((2, 3), number, np.uint8),
            "boxes": np.ones((number % 3, 4), np.float32),
            "photo": recordio.Image(png.getvalue()),
        }
        for number in range(50)
    ]
    recordio.pack(records, tmp_path, shards=3)
    dataset = recordio.read_ray(tmp_path)
    assert isinstance(dataset, ray.data.Dataset)
    assert dataset.count() == 50
    rows = sorted(dataset.take_all(), key=lambda row: row["id"])
    np.testing.assert_equal(rows, [{**record, "photo": png.getvalue()} for record in records])
    (batch,) = recordio.read_ray(tmp_path, fields=["fixed"]).iter_batches(batch_size=50)
    assert list(batch) == ["fixed"]
    assert (batch["fixed"].shape, batch["fixed"].dtype) == ((50, 2, 3), np.uint8)


def test_a_ray_dataset_has_gaps_trees_structures_and_narrow_floats(ray, tmp_path):
    def record(number, point, weights):
        messages = [{"role": "user", "files": [b"x"] * number}] * (number % 3)
        late = {"score": number / 2, "tags": {"a": number}, "boxes": [[1.0, 2.0]] * number}
        gaps = late if number > 5 else dict.fromkeys(late)
        return {"id": number, "messages": messages, "point": point, "weights": weights, **gaps}

    point, weights = np.array((1, 2.5), "i2,f4")[()], np.array([1, 0.5], ml_dtypes.bfloat16)
    recordio.pack([record(number, point, weights) for number in range(12)], tmp_path, shards=3)
    dataset = recordio.read_ray(tmp_path)
    rows = sorted(dataset.take_all(), key=lambda row: row["id"])
    assert rows == [record(number, {"f0": 1, "f1": 2.5}, [1, 0.5]) for number in range(12)]
    assert sum(len(batch["id"]) for batch in dataset.iter_batches(batch_size=12)) == 12


def test_times_keep_their_values_in_a_ray_dataset(ray, tmp_path):
    days, tens = np.array([1, 2], "M8[D]"), np.timedelta64(3, "10s")
    recordio.pack([{"days": days[:count], "tens": tens} for count in (1, 2) * 200], tmp_path)
    for row in recordio.read_ray(tmp_path).take_all():
        assert (row["days"][0], row["tens"]) == (days[0], tens)


def test_a_ray_dataset_of_plain_parts_or_of_nothing(ray, tmp_path, golden):
    plain = golden / "ofrecord"
    assert len(recordio.read_ray(plain).take_all()) == len(list(recordio.Reader(plain)))
    recordio.pack([], tmp_path)
    assert recordio.read_ray(tmp_path).take_all() == []
    with pytest.raises(recordio.RecordError, match="no field 'x'"):
        recordio.read_ray(plain, fields=["x"])


def test_a_ray_dataset_reports_what_it_cannot_deliver(ray, tmp_path):
    recordio.pack([{"big": 2**70, "data": bytes(99)}], tmp_path)
    with pytest.raises(recordio.RecordError, match="'big' of records 0 to 0 does not fit"):
        recordio.read_ray(tmp_path).take_all()
    part = tmp_path / "part-00000"
    part.write_bytes(part.read_bytes().replace(bytes(9), b"x" * 9, 1))
    with pytest.raises(Exception, match="record 0 at offset 0 is damaged"):
        recordio.read_ray(tmp_path, fields=["data"]).take_all()


def pack_command(*arguments, cwd):
    command = [sys.executable, "-m", "recordio_tools", "pack", "images", "photos", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


@pytest.fixture
def photos(tmp_path):
    from PIL import Image

    for number in range(12):
        folder = tmp_path / "photos" / "abc"[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20 + number, 16), (number, 0, 0)).save(folder / f"{number}.jpg")


@pytest.mark.parametrize("joins", [True, False])
def test_the_command_joins_a_cluster_or_starts_one(ray, photos, tmp_path, monkeypatch, joins):
    monkeypatch.setenv("RAY_ADDRESS", "" if joins else "local")
    address = [ray.get_runtime_context().gcs_address] if joins else []
    result = pack_command("ray", "--progress", "--shard-size=3kB", "--ray", *address, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "measuring" in result.stderr
    pack_command("local", "--shard-size=3kB", cwd=tmp_path)
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")


def test_the_command_reports_a_cluster_that_is_not_there(ray, photos, tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    result = pack_command("out", "--ray", address, cwd=tmp_path)
    assert result.returncode == 1
    assert f"cannot join the Ray cluster at {address}" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()
