import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import damage_record, ids, pack_numbers

import recordio
from loader import ConcatDataset, DataLoader, RecordDataset, RecordStream
from recordio._common.native import kernels

pytest_plugins = ["remote_fixtures"]


@pytest.mark.skipif(sys.platform != "linux" or kernels is None, reason="counts mappings in /proc")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_unmaps_the_shards_behind_it(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("recordio._reading.streamed._MAPPED_BYTES", 1)
    folder = pack_numbers(tmp_path / "d", 600, shards=60)
    stream = RecordStream(folder, ["id"], shuffle=True, window=20)
    seen, mapped = [], []
    for batch in DataLoader(stream, batch_size=5, num_workers=workers):
        seen += ids([batch])
        maps = Path("/proc/self/maps").read_text()
        mapped.append(len(set(re.findall(rf"{re.escape(str(folder))}/part-\d+", maps))))
    assert sorted(seen) == list(range(600))
    assert 0 < max(mapped) <= 20


def test_a_spawned_worker_of_torchs_loader_keeps_its_rank(tmp_path):
    torch = pytest.importorskip("torch")
    fake = pytest.importorskip("torch.testing._internal.distributed.fake_pg")
    stream = RecordStream(pack_numbers(tmp_path / "d", 12), ["id"])
    # As under torch.multiprocessing.spawn, no variable tells the rank.
    torch.distributed.init_process_group("fake", rank=1, world_size=3, store=fake.FakeStore())
    try:
        stock = torch.utils.data.DataLoader(stream, num_workers=1, multiprocessing_context="spawn")
        assert ids(stock) == [4, 5, 6, 7]
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_rank_of_a_billion_records_downloads_little_more_than_its_share(remote_extra):
    script = Path(__file__).parents[3] / "benchmarks" / "billion.py"
    command = [sys.executable, script, "10kB/256MB", "--sampled-ranks=3"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "1 request to open" in output
    assert "by range: mean 0, most 0" in output
    assert 1 <= float(re.search(r"most ([\d.]+)x", output)[1]) < 1.1
    assert int(re.search(r"peak (\d+) MB", output)[1]) < 100


def mapped_files(folder):
    return re.findall(rf"{re.escape(str(folder))}/(.*)", Path("/proc/self/maps").read_text())


@pytest.fixture
def budget(monkeypatch):
    """Leaves room for 40 more mappings than the process has of shards."""
    if sys.platform != "linux" or kernels is None:
        pytest.skip("counts the extension's mappings in /proc")
    gc.collect()
    held = Path("/proc/self/maps").read_text().count(" r--s ")
    monkeypatch.setattr("recordio._reading.mapped._BUDGET", held + 40)
    return held + 40


@pytest.mark.parametrize("workers", [0, 3])
def test_datasets_share_one_budget_and_never_map_in_turns(tmp_path, budget, monkeypatch, workers):
    count = budget // 2  # Shards in each of the four.
    folders = [pack_numbers(tmp_path / str(n), 2 * count, count, 2 * count * n) for n in range(4)]
    dataset = ConcatDataset([RecordDataset(folder, ["id"]) for folder in folders])
    loader = DataLoader(dataset, batch_size=16, shuffle=True, num_workers=workers)
    assert sorted(ids(loader)) == list(range(8 * count))
    mapped = mapped_files(tmp_path)
    assert 30 < len(mapped) <= budget

    # From now on no read needs Python to open a file, whether or not its shard is mapped.
    monkeypatch.delattr("recordio._storage.LocalFolder.open")
    monkeypatch.delattr("recordio._storage.LocalFolder.read")
    assert sorted(ids(loader)) == [dataset[n][0] for n in range(8 * count)]
    assert mapped_files(tmp_path) == mapped


def test_a_closed_dataset_gives_its_mappings_back(tmp_path, budget):
    pack_numbers(tmp_path, budget + 5, budget + 5)
    counts = []
    for _ in range(2):
        with recordio.Reader(tmp_path) as reader:
            assert [record["id"] for record in reader] == list(range(budget + 5))
            counts.append(len(mapped_files(tmp_path)))
    assert 30 < counts[0] == counts[1] and not mapped_files(tmp_path)


def test_a_large_dataset_leaves_mappings_for_the_next(tmp_path, budget, monkeypatch):
    monkeypatch.setattr("recordio._reading.mapped._FIRST_SHARDS", 2)
    train = recordio.Reader(pack_numbers(tmp_path / "train", budget, budget))
    validation = recordio.Reader(pack_numbers(tmp_path / "validation", 2, 2))
    assert (len(list(train)), len(list(validation))) == (budget, 2)
    assert sorted(mapped_files(tmp_path / "validation")) == ["part-00000", "part-00001"]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda folder: damage_record(folder, 3), "record 3.*checksum"),
        (lambda folder: os.truncate(folder / "part-00000", 20), "cut short"),
        (lambda folder: os.remove(folder / "part-00000"), "part-00000 is missing"),
        (lambda folder: os.truncate(folder / "part-00000.idx", 70), "idx is cut or damaged"),
    ],
)
def test_damage_is_found_in_a_shard_that_is_not_mapped(tmp_path, monkeypatch, harm, message):
    monkeypatch.setattr("recordio._reading.mapped._BUDGET", 0)
    dataset = RecordDataset(pack_numbers(tmp_path, 6))
    assert dataset[0]["id"] == 0
    harm(tmp_path)
    for read in (lambda: dataset[3], lambda: list(DataLoader(dataset, batch_size=6))):
        with pytest.raises(recordio.RecordError, match=message):
            read()
