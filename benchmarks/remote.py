"""A first epoch from an S3 server that takes 30 ms to answer, against one from the page cache.

    python benchmarks/remote.py --images DIR --work DIR [--workers 1] [--python released=PYTHON]

SeaweedFS's `weed` must be on PATH, and it needs Linux. The server and the proxy that delays it
stand for other machines, so they get a quarter of the cores, at least one, and the loader the rest.

Each measurement has a process and a cache of its own, so that nothing piles up over the rounds.
WORK/s3 holds the server's copy of each release's dataset and one cache, and is removed before and
after a run.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from compare import add_options, interleaved
from remote_proxy import Proxy
from remote_s3 import BUCKET, S3Server
from report import table


def split_cores(are_shared: bool) -> tuple[list[int], list[int]]:
    """The server's cores and the loader's."""
    cores = sorted(os.sched_getaffinity(0))
    if are_shared or len(cores) == 1:
        return cores, cores
    count = max(len(cores) // 4, 1)
    return cores[:count], cores[count:]


@contextlib.contextmanager
def emptied(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run left.
    folder.mkdir(parents=True)
    try:
        yield folder.resolve()
    finally:
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_options(parser)
    parser.add_argument("--delay", type=float, default=0.03, help="seconds added to a request")
    parser.add_argument(
        "--shared-cores", action="store_true", help="run server, proxy and loader on every core"
    )
    parser.set_defaults(workers=None, seconds=0)
    options = parser.parse_args()
    if shutil.which("weed") is None:
        parser.error("`weed` is not on PATH; conda-forge's seaweedfs package has it")
    server_cores, loader_cores = split_cores(options.shared_cores)
    options.workers = len(loader_cores) if options.workers is None else options.workers

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the folder is removed.
    os.environ["GOMEMLIMIT"] = "2GiB"  # The server's, which has no limit by default.
    os.sched_setaffinity(0, server_cores)  # Of this thread, and of what it starts from now on.
    with (
        emptied(options.work / "s3") as scratch,
        S3Server(scratch) as server,
        Proxy(server.port, options.delay) as proxy,
    ):
        os.sched_setaffinity(0, loader_cores)
        store = {**server.options, "endpoint_url": proxy.url}
        os.environ["BENCH_S3"] = json.dumps([BUCKET, store, str(scratch)])
        runs = interleaved("remote", options)
    print(f"Workers: {options.workers}. The loader's cores: {len(loader_cores)}.\n")
    print(table({"remote": runs}))


if __name__ == "__main__":
    main()
