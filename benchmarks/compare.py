"""Runs recordio and its peers in turn, several times over, and prints a table.

    python benchmarks/compare.py --images DIR --work DIR [--workloads train,small]
        [--python ffcv=ENV/bin/python ...] [--python peers=ENV/bin/python]

A peer runs under the interpreter named for its package, else under that of "peers", else under
this one. With an interpreter named "released", our own contenders also run there, on data that it
packed itself, to compare with an earlier release. One that cannot run is listed as such.
The work folder keeps the packed data for later runs, and the results for report.py.
docs/reference/performance.md says how to install the peers.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from measure import PEERS
from photos import photos_for
from report import BASELINES, TITLES, Rounds, save, table

WORKLOADS = [name for name in TITLES if name != "remote"]  # That one needs remote.py's server.


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, required=True, help="a folder of class folders")
    parser.add_argument("--work", type=Path, required=True, help="for packed data and the results")
    parser.add_argument("--only", default="", help="loaders to run, separated by commas")
    parser.add_argument("--python", action="append", default=[], type=lambda t: t.split("=", 1))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=4, help="least time for each measurement")
    parser.add_argument("--repeat", type=int, default=10, help="times to repeat the images")
    parser.add_argument("--workers", type=int, default=2)


def measure_once(
    name: str, workload: str, images: Path, options: argparse.Namespace
) -> dict[str, float] | None:
    pythons, package = dict(options.python), name.split("_")[0]
    is_here = package == "recordio" or name in BASELINES
    python = (
        sys.executable if is_here else pythons.get(package, pythons.get("peers", sys.executable))
    )
    script = Path(__file__).with_name("measure.py")
    work = options.work / (package if package in ("recordio", "released") else "peers")
    places = ["--images", images, "--work", work, "--seconds", str(options.seconds)]
    run = subprocess.run(
        [python, script, name.removeprefix("released_"), workload, *places],
        capture_output=True,
        text=True,
        env={**os.environ, "BENCH_WORKERS": str(options.workers)},
    )
    if not run.stdout:
        print(f"{workload} {name} did not run: {run.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    result = json.loads(run.stdout)
    print(workload, name, result["per_second"], file=sys.stderr, flush=True)
    return result


def interleaved(workload: str, options: argparse.Namespace) -> dict[str, Rounds]:
    images = photos_for(workload, options.images, options.work, options.repeat)
    names = list(PEERS[workload])
    if "released" in dict(options.python):
        names[1:1] = [f"released_{name}" for name in names if name.startswith("recordio")]
    runs = {name: [] for name in names if not options.only or name in options.only.split(",")}
    for round_number in range(options.rounds):
        for name, rounds in runs.items():
            has_failed = len(rounds) < round_number
            if not has_failed and (result := measure_once(name, workload, images, options)):
                rounds.append(result)
    save(options.work, {workload: runs})
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workloads", default=",".join(WORKLOADS))
    add_options(parser)
    options = parser.parse_args()
    workloads = options.workloads.split(",")
    if unknown := set(workloads) - set(WORKLOADS):
        parser.error(f"no workload is called {unknown.pop()}; choose from {', '.join(WORKLOADS)}")
    print(table({workload: interleaved(workload, options) for workload in workloads}))


if __name__ == "__main__":
    main()
