"""What one of 1,024 ranks spends on a stream of a billion records, before it reads any.

    python benchmarks/billion.py

It writes the real index.json of each such dataset, serves it on loopback, and has a new process
open it and plan the downloads of an epoch with the loader's own code. No shard exists or is read.
It needs Linux and the `remote` extra.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from remote_proxy import QuietHandler, QuietServer

from loader import DataLoader, RecordStream
from loader._order import World
from loader._sources import downloads
from recordio._format import Index, Shard, idx, part_name
from recordio._writing import parse_size

RECORDS, RANKS = 10**9, 1024
CASES = ["1kB/32MB", "10kB/256MB", "110kB/256MB", "110kB/1GB"]


class IndexHandler(QuietHandler):
    def do_GET(self) -> None:
        self.server.requests += 1
        self.answer(200, self.server.index)


def index_of(record_bytes: int, shard_bytes: int) -> Index:
    step, shards = shard_bytes // record_bytes, []
    for start in range(0, RECORDS, step):
        count, digest = min(step, RECORDS - start), hashlib.sha256(b"%d" % start).hexdigest()
        shards.append(Shard(part_name(len(shards)), count, count * record_bytes, digest, True))
    return Index({"data": "bytes"}, [], shards)


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def one_rank(url: str, sampled_ranks: int) -> list[str]:
    importlib.import_module("fsspec.implementations.http")
    before, start = megabytes("VmRSS"), time.process_time()
    stream = RecordStream(url, shuffle=True)
    DataLoader(stream, batch_size=256, world_size=RANKS, rank=0).state_dict()
    order = stream._traversal(shuffle=True).order
    lookup = order.lookup(0, 0)
    seconds = time.process_time() - start

    figures = []
    for rank in np.linspace(0, RANKS - 1, sampled_ranks).astype(int).tolist():
        share = order.share(World(RANKS, rank))
        needs = list(downloads(stream._store.shards, order.window, lookup, share))
        by_range = share.length - sum(need.records for need in needs)
        fetched = sum(need.shard.records for need in needs) + by_range
        figures.append((len(needs), by_range, fetched / share.length))
    means, most = np.mean(figures, 0), np.max(figures, 0)
    held, peak = megabytes("VmRSS") - before, megabytes("VmHWM") - before
    return [
        f"start-up: {seconds:.2f} s of processor time",
        f"memory over the imports: {held:,.0f} MB, at its peak {peak:,.0f} MB",
        f"shards downloaded by a rank: mean {means[0]:,.1f}, most {most[0]:,.0f}",
        f"records read by range: mean {means[1]:,.0f}, most {most[1]:,.0f}",
        f"bytes against its share: mean {means[2]:.2f}x, most {most[2]:.2f}x",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", default=CASES, metavar="RECORD_SIZE/SHARD_SIZE")
    parser.add_argument("--sampled-ranks", type=int, default=16)
    arguments = parser.parse_args()
    for case in arguments.cases:
        index = index_of(*map(parse_size, case.split("/")))
        tables = sum(idx.file_size(shard.records) for shard in index.shards)
        with (
            QuietServer(IndexHandler) as server,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            server.index, server.requests = index.to_json().encode(), 0
            lines = pool.submit(one_rank, server.url, arguments.sampled_ranks).result()
        print(
            f"{case}: {len(index.shards):,} shards, index.json {len(server.index) / 1e6:.1f} MB, "
            f".idx files {tables / 1e9:.1f} GB, {server.requests} request to open",
            *lines,
            sep="\n  ",
        )


if __name__ == "__main__":
    main()
