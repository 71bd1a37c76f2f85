import multiprocessing
import pickle
import random
import shutil
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from remote_data import contents, samples
from remote_s3 import BUCKET, PUBLIC_BUCKET, READER, free_ports

import recordio
from loader import DataLoader, RecordDataset

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.usefixtures("quick_retries")

DATA = samples(120, size=50_000)
FOLDER = f"{PUBLIC_BUCKET}/read me"


@pytest.fixture(scope="module")
def packed(s3):
    recordio.pack(DATA, f"s3://{FOLDER}", shards=3, classes=["a"], storage_options=s3.options)


@pytest.fixture(params=["s3", "http"])
def reader(request, packed, proxy, anonymous):
    if request.param == "http":
        return recordio.Reader(f"{proxy.url}/{FOLDER}")
    return recordio.Reader(f"s3://{FOLDER}/index.json", storage_options=anonymous)


@pytest.fixture(scope="module")
def plain(s3, tmp_path_factory):
    """A folder with no index, whose one part is longer than a chunk of a download."""
    local = tmp_path_factory.mktemp("plain")
    recordio.pack(DATA, local)
    s3.files.put_file(local / "part-00000", f"{BUCKET}/plain/part-0")
    return f"s3://{BUCKET}/plain"


def whole_story(caught):
    """Everything that a traceback or a debugger would show of the errors."""
    error, story = caught.value, []
    while error is not None:
        story += [repr(error), *traceback.format_exception_only(error)]
        error = error.__cause__ or error.__context__
    return "".join(story)


def hold_part_reads_until(proxy, count):
    """Reads that do not come `count` at a time fail."""
    all_here = threading.Barrier(count, timeout=20)

    def hold(request):
        if request.reads_part:
            all_here.wait()

    proxy.fault = hold


def test_records_come_back_in_order_and_by_number(reader):
    assert (len(reader), reader.classes, reader[-1]) == (120, ["a"], DATA[-1])
    assert list(reader) == DATA
    assert reader.read([90, 2, 90], fields=["id"]) == [{"id": 90}, {"id": 2}, {"id": 90}]


def test_reading_in_order_takes_few_requests_and_stops_at_the_damaged_record(
    s3, url, proxy, options
):
    small = samples(8000, size=20)
    recordio.pack(small, url, storage_options=s3.options)
    reader = recordio.Reader(url, storage_options=options)
    assert list(reader) == small
    assert len(proxy.part_reads) <= 6
    part = s3.files.cat_file(f"{url}/part-00000")
    data = small[7000]["data"]
    s3.files.pipe_file(f"{url}/part-00000", part.replace(data, bytes(len(data))))
    proxy.requests.clear()
    delivered = []
    with pytest.raises(recordio.CorruptRecordError, match="record 7000"):
        delivered.extend(reader)
    assert delivered == small[:7000]
    assert len(proxy.part_reads) < 40


def test_reading_in_order_does_not_multiply_the_retries(reader, proxy):
    proxy.fault = lambda request: 503 if request.reads_part else None
    with pytest.raises(recordio.StorageError, match="after 11 tries"):
        list(reader)
    assert len(proxy.part_reads) == 11


@pytest.mark.parametrize("kind", ["thread", "process"])
def test_a_loader_reads_each_batch_concurrently(packed, proxy, anonymous, kind):
    dataset = RecordDataset(f"s3://{FOLDER}", ("id", "data"), storage_options=anonymous)
    batches = [[100, 10, 50, 30], [5, 15, 25, 115]]
    hold_part_reads_until(proxy, 4)
    with DataLoader(dataset, batches, collator=list, num_workers=1, worker_type=kind) as loader:
        assert list(loader) == [[(n, DATA[n]["data"]) for n in batch] for batch in batches]


def test_a_batch_is_read_concurrently_and_no_further_than_it_needs(reader, proxy):
    wanted = list(range(0, 120, 10))
    hold_part_reads_until(proxy, len(wanted))
    assert reader.read(wanted) == [DATA[number] for number in wanted]
    needed = sum(len(DATA[number]["data"]) for number in wanted)
    assert needed < sum(request.sent for request in proxy.part_reads) < 1.01 * needed


def test_neighbours_share_a_request_and_requests_a_connection(reader, proxy):
    wanted = random.Random(0).sample(range(5, 25), 20)
    assert reader.read(wanted) == [DATA[number] for number in wanted]
    assert len(proxy.part_reads) == 1
    assert proxy.connections == 1


@pytest.mark.parametrize(
    "fault", [503, 500, 429, "drop", "lose_reply", "cut", "shorten", "unframed_cut", "wrong_range"]
)
def test_transient_faults_are_retried(reader, proxy, fault):
    if fault == "unframed_cut":  # Two cuts at one place would pass for the end of the file.
        proxy.spoil(fault, when=lambda request: request.reads_part)
    else:
        proxy.spoil(fault, times=3, when=lambda request: request.reads_part)
    assert reader[39] == DATA[39]
    assert len(proxy.part_reads) == proxy.faults + 1 > 1


@pytest.mark.parametrize("fault", ["no_range", "unframed"])
def test_a_server_that_ignores_range_gives_the_right_records(packed, proxy, anonymous, fault):
    proxy.fault = lambda request: fault
    for path, settings in ((f"s3://{FOLDER}", anonymous), (f"{proxy.url}/{FOLDER}", None)):
        reader = recordio.Reader(path, verify=False, storage_options=settings)
        assert reader.read([119, 0, 55]) == [DATA[119], DATA[0], DATA[55]]


@pytest.mark.parametrize(("fault", "cause"), [(503, "503"), ("cut", ""), ("wrong_range", "range")])
def test_a_lasting_fault_is_a_storage_error_not_damage(reader, proxy, fault, cause):
    proxy.fault = lambda request: fault if request.reads_part else None
    with pytest.raises(recordio.StorageError, match=f"/part-00001: .*{cause}.*after 11 tries"):
        reader[50]
    proxy.fault = lambda request: None
    assert reader[50] == DATA[50]


def test_the_number_of_retries_is_an_option(packed, proxy, options):
    proxy.fault = lambda request: 503
    with pytest.raises(recordio.StorageError, match="503, after 2 tries"):
        recordio.Reader(f"s3://{FOLDER}", storage_options={**options, "retries": 1})
    assert len(proxy.requests) == 2


def test_a_changed_byte_is_damage(reader, proxy):
    proxy.spoil("flip", when=lambda request: request.reads_part)
    with pytest.raises(recordio.CorruptRecordError, match="part-00001: record 50"):
        reader[50]


def test_a_short_or_missing_object_is_named(s3, url):
    recordio.pack(DATA[:9], url, shards=3, storage_options=s3.options)
    s3.files.pipe_file(f"{url}/part-00000", s3.files.cat_file(f"{url}/part-00000")[:100])
    s3.files.rm_file(f"{url}/part-00001")
    reader = recordio.Reader(url, storage_options=s3.options)
    for number in (0, 2):
        with pytest.raises(recordio.CorruptRecordError, match=f"record {number} .* cut short"):
            reader[number]
    with pytest.raises(recordio.RecordError, match=f"{url}/part-00001 is missing"):
        reader[4]
    assert reader[8] == DATA[8]


def test_reading_needs_no_right_to_list(packed, s3, options):
    settings = {**options, **READER}
    assert list(recordio.Reader(f"s3://{FOLDER}", storage_options=settings)) == DATA
    with pytest.raises(recordio.StorageError, match="cannot list .*403"):
        recordio.Reader(f"s3://{FOLDER}/absent", storage_options=settings)


def test_a_folder_without_an_index_streams_and_resumes_a_cut_download(plain, proxy, options):
    reader = recordio.Reader(plain, storage_options=options)
    proxy.requests.clear()
    proxy.spoil("cut", when=lambda request: request.headers["Range"] != "bytes=0-0")
    assert list(reader) == DATA
    _, cut, resumed = proxy.part_reads
    assert cut.fault == "cut"
    assert not resumed.headers["Range"].startswith("bytes=0-")


def test_a_file_replaced_during_a_download_is_not_spliced(s3, plain, url, proxy, options):
    s3.files.copy(f"{plain}/part-0", f"{url}/part-0")
    reader = recordio.Reader(url, storage_options=options)

    def cut_then_replace(request):
        if request.headers["Range"].startswith("bytes=0-"):
            return None if request.headers["Range"] == "bytes=0-0" else "cut"
        s3.files.pipe_file(f"{url}/part-0", bytes(7_000_000))

    proxy.fault = cut_then_replace
    with pytest.raises(recordio.StorageError, match="replaced while it was being read"):
        list(reader)


def test_oneflow_parts_read_as_they_do_locally(s3, url, golden):
    for name, data in contents(golden / "ofrecord").items():
        s3.files.pipe_file(f"{url}/{name}", data)
    remote = list(recordio.Reader(url, storage_options=s3.options))
    assert remote
    np.testing.assert_equal(remote, list(recordio.Reader(golden / "ofrecord")))


def check_in_child(reader):
    assert reader.read(range(0, 120, 7)) == DATA[::7]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_reader_in_use_may_be_forked_or_pickled(reader, method):
    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(lambda: [reader[n] for n in range(60)]) for _ in range(2)]
        child = multiprocessing.get_context(method).Process(target=check_in_child, args=(reader,))
        child.start()
        child.join(120)
        assert child.exitcode == 0
        assert all(each.result() == DATA[:60] for each in busy)
    assert pickle.loads(pickle.dumps(reader))[3] == DATA[3]


def test_credentials_in_a_url_are_sent_but_never_shown(proxy):
    proxy.fault = lambda request: 403
    url = proxy.url.replace("://", "://alice:hunter2@") + "/set/index.json?token=s3%2Fcret"
    with pytest.raises(recordio.StorageError, match=f"{proxy.url}/set/index.json: .*403") as caught:
        recordio.Reader(url, storage_options={"headers": {"X-Key": "letmein"}})
    (request,) = proxy.requests
    assert request.path == "/set/index.json?token=s3%2Fcret"
    assert request.headers["Authorization"].startswith("Basic ")
    assert request.headers["X-Key"] == "letmein"
    assert not any(word in whole_story(caught) for word in ("hunter2", "cret", "letmein"))


def test_a_wrong_key_is_not_retried_or_shown(packed, proxy, options):
    with pytest.raises(recordio.StorageError, match="403 SignatureDoesNotMatch") as caught:
        recordio.Reader(f"s3://{FOLDER}", storage_options={**options, "secret": "hunter2"})
    assert len(proxy.requests) == 1
    assert "hunter2" not in whole_story(caught)
    assert options["key"] not in whole_story(caught)


def test_a_library_message_that_repeats_a_secret_is_masked(proxy, options):
    settings = {**options, "config_kwargs": {"s3": {"addressing_style": "hunter2"}}}
    with pytest.raises(recordio.StorageError, match=r"style \*\*\*") as caught:
        recordio.Reader(f"s3://{FOLDER}", storage_options=settings)
    assert "hunter2" not in whole_story(caught)


def test_a_server_that_is_not_there_is_soon_reported(remote_extra):
    host = f"127.0.0.1:{free_ports(1)[0]}"
    with pytest.raises(recordio.StorageError, match=f"{host}/a.*refused.*4 tries") as caught:
        recordio.Reader(f"http://alice:hunter2@{host}/a?token=hunter2")
    assert "hunter2" not in whole_story(caught)


def test_a_wrong_location_is_explained(proxy, options):
    with pytest.raises(recordio.StorageError, match="NoSuchBucket.*bucket exists"):
        recordio.Reader("s3://absent/a", storage_options=options)
    with pytest.raises(recordio.RecordError, match=f"s3://{BUCKET}/absent is not a dataset"):
        recordio.Reader(f"s3://{BUCKET}/absent", storage_options=options)
    with pytest.raises(recordio.StorageError, match="needs its index.json"):
        recordio.Reader(f"{proxy.url}/{PUBLIC_BUCKET}/absent")


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("s3://key:hun/ter2@bucket/a", "s3://BUCKET/FOLDER"),
        ("s3://bucket/a?signature=hunter2", "s3://BUCKET/FOLDER"),
        ("http://alice:hun/ter2@127.0.0.1/a", "percent-encode"),
        ("ftp://alice:hunter2@127.0.0.1/a", "ftp:// is not supported"),
        (Path("s3://bucket/a"), "Give it as a str"),
    ],
)
def test_a_malformed_url_is_refused_without_being_repeated(location, message):
    with pytest.raises(recordio.StorageError, match=message) as caught:
        recordio.Writer(location)
    assert "hun" not in whole_story(caught)


def test_a_file_url_is_a_path(tmp_path):
    recordio.pack(DATA[:3], (tmp_path / "a b").as_uri())
    shutil.move(tmp_path / "a b", tmp_path / "c d")
    assert list(recordio.Reader((tmp_path / "c d" / "index.json").as_uri())) == DATA[:3]
