"""What rows and mixes fetch from a URL."""

import itertools

import numpy as np
import pytest
from remote_proxy import FolderServer, Proxy

import recordio
from loader import DataLoader, MixedStream, PackedSequences, RecordDataset, RecordStream

pytest_plugins = ["remote_fixtures"]

SHARDS = 12


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lengths = np.random.default_rng(0).integers(1, 200, 14_400)
    records = [{"t": np.full(length, at, np.int64)} for at, length in enumerate(lengths, 1)]
    recordio.pack(records, folder / "text", shards=SHARDS)
    return folder


@pytest.fixture
def served(remote_extra, folder):
    with FolderServer(folder) as server, Proxy(server.server_port) as proxy:
        yield proxy


def fetched_share(served, folder):
    whole = sum(part.stat().st_size for part in folder.glob("text/part-?????"))
    return sum(request.sent for request in served.part_reads) / whole


def batches(dataset, field="t", **options):
    rows = PackedSequences(dataset, field, 256, split=options.pop("split"))
    return np.concatenate([batch["input_ids"] for batch in DataLoader(rows, 64, **options)])


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("ranks", [1, 3])
def test_shuffled_rows_of_a_stream_come_from_whole_shards(served, folder, tmp_path, split, ranks):
    options = {"split": split, "world_size": ranks, "rank": ranks - 1}
    remote = RecordStream(f"{served.url}/text", shuffle=True, cache_dir=tmp_path)
    found = batches(remote, **options)
    assert np.array_equal(found, batches(RecordStream(folder / "text", shuffle=True), **options))
    assert (
        len(served.part_reads) < len(found) / 3
        if ranks > 1
        else len(served.part_reads) <= 2 * SHARDS
    )
    assert fetched_share(served, folder) < 1.6 / ranks  # Two shards are shared with other ranks.


def test_a_row_at_random_takes_one_request(served):
    rows = PackedSequences(RecordDataset(f"{served.url}/text"), "t", 1024)
    assert len(np.unique(rows[100]["input_ids"])) > 5 and len(served.part_reads) == 1


@pytest.mark.parametrize(("on_this_machine", "requests", "share"), [(4, SHARDS, 1), (1, 500, 0.1)])
def test_a_mix_downloads_shards_only_where_its_ranks_share_a_cache(
    served, folder, tmp_path, monkeypatch, on_this_machine, requests, share
):
    def drawn(path):
        mix = MixedStream([RecordStream(path, shuffle=True, cache_dir=tmp_path)], [1])
        loader = DataLoader(mix, 50, collator=list, world_size=4, rank=1)
        return [it["t"][0] for batch in itertools.islice(loader, 6) for it in batch]

    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(on_this_machine))
    assert drawn(f"{served.url}/text") == drawn(folder / "text")
    assert len(served.part_reads) <= requests and fetched_share(served, folder) <= share
