import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import ids, pack_numbers

from loader import DataLoader, RecordStream
from recordio._native import kernels

pytest_plugins = ["remote_fixtures"]


@pytest.mark.skipif(sys.platform != "linux" or kernels is None, reason="counts mappings in /proc")
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_unmaps_the_shards_behind_it(tmp_path, monkeypatch, workers):
    monkeypatch.setattr("recordio._streamed._MAPPED_BYTES", 1)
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
    script = Path(__file__).parents[1] / "benchmarks" / "billion.py"
    command = [sys.executable, script, "10kB/256MB", "--sampled-ranks=3"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "1 request to open" in output
    assert "by range: mean 0, most 0" in output
    assert 1 <= float(re.search(r"most ([\d.]+)x", output)[1]) < 1.1
    assert int(re.search(r"peak (\d+) MB", output)[1]) < 100
