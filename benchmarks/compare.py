"""Runs recordio and its peers in turn, several times over, and writes a table and a chart.

    python benchmarks/compare.py --images DIR --work DIR [--workloads train,small]
        [--python ffcv=ENV/bin/python ...] [--python peers=ENV/bin/python]

A peer runs under the interpreter named for its package, else under that of "peers", else under
this one. With an interpreter named "released", our own contenders also run there, to compare with
an earlier release. One that cannot run is listed as such.
docs/reference/performance.md says how to install them.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
from pathlib import Path

from measure import PEERS

TITLES = {
    "train": "Training on JPEG",
    "antialias": "Training, antialiased",
    "eval": "Evaluation on JPEG",
    "raw": "Training on stored pixels",
    "raw_uint8": "The same, left as uint8",
    "small": "Small arrays",
    "random": "Random reads, one thread",
    "python": "A pure-Python dataset",
    "sequential": "Sequential reads, undecoded",
}
BASELINES = ("opencv_loop", "numpy", "pread", "plain_read")


def repeated(images: Path, work: Path, times: int) -> Path:
    """Links that repeat the folder, so that an epoch is long beside a loader's start-up."""
    folder = work / f"{images.name}-x{times}"
    for path in sorted(images.glob("*/*")):
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            link = folder / path.parent.name / f"{copy}-{path.name}"
            if not link.is_symlink():
                link.symlink_to(path.resolve())
    return folder


def measure_once(
    name: str, workload: str, images: Path, options: argparse.Namespace
) -> float | None:
    pythons, package = dict(options.python), name.split("_")[0]
    name = name.removeprefix("released_")
    is_here = package == "recordio" or name in BASELINES
    python = (
        sys.executable if is_here else pythons.get(package, pythons.get("peers", sys.executable))
    )
    script = Path(__file__).with_name("measure.py")
    places = ["--images", images, "--work", options.work, "--seconds", str(options.seconds)]
    run = subprocess.run(
        [python, script, name, workload, *places],
        capture_output=True,
        text=True,
        env={**os.environ, "BENCH_WORKERS": str(options.workers)},
    )
    if not run.stdout:
        print(f"{workload} {name} did not run: {run.stderr.strip()[-300:]}", file=sys.stderr)
        return None
    return json.loads(run.stdout)["per_second"]


def table(results: dict[str, dict[str, list[float]]]) -> str:
    lines = [
        "| Workload | Loader | Median a second | Range | recordio is |",
        "|---|---|--:|--:|--:|",
    ]
    for workload, runs in results.items():
        ours = statistics.median(runs["recordio"]) if runs.get("recordio") else None
        for name, rates in sorted(
            runs.items(), key=lambda item: -statistics.median(item[1] or [0])
        ):
            if not rates:
                lines.append(f"| {workload} | {name} | did not run | | |")
                continue
            median = statistics.median(rates)
            ratio = f"{ours / median:.2f}x" if ours and name != "recordio" else ""
            spread = f"{min(rates):,.0f} - {max(rates):,.0f}"
            lines.append(f"| {workload} | {name} | {median:,.0f} | {spread} | {ratio} |")
    return "\n".join(lines)


def draw_chart(results: dict[str, dict[str, list[float]]], path: Path, caption: str) -> None:
    from matplotlib.figure import Figure

    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    figure = Figure((4.4 * columns, 2.7 * rows + 0.4), layout="constrained")
    for number, (workload, runs) in enumerate(results.items(), 1):
        medians = {name: statistics.median(rates) for name, rates in runs.items() if rates}
        names = sorted(medians, key=medians.get)
        colors = [
            "#1f6fb2" if name.startswith("recordio") else "#d9d9d9" if name in BASELINES else "#999"
            for name in names
        ]
        axes = figure.add_subplot(rows, columns, number)
        bars = axes.barh(names, [medians[name] for name in names], color=colors)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
        axes.set(
            title=TITLES[workload], xticks=[], ylim=(len(names) - 0.4 - max(len(names), 6), None)
        )
        axes.margins(x=0.25)
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
    figure.suptitle(caption, fontsize=10)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, required=True, help="a folder of class folders")
    parser.add_argument("--work", type=Path, required=True, help="for packed data and the results")
    parser.add_argument("--workloads", default=",".join(PEERS))
    parser.add_argument("--only", default="", help="loaders to run, separated by commas")
    parser.add_argument("--python", action="append", default=[], type=lambda t: t.split("=", 1))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4, help="least time for each measurement")
    parser.add_argument("--repeat", type=int, default=10, help="times to repeat the images")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    images = repeated(options.images, options.work, options.repeat)
    only = set(filter(None, options.only.split(",")))
    results = {
        workload: {name: [] for name in PEERS[workload] if not only or name in only}
        for workload in options.workloads.split(",")
    }
    if "released" in dict(options.python):
        for runs in results.values():
            runs |= {f"released_{name}": [] for name in runs if name.startswith("recordio")}
    for workload, runs in results.items():
        for round_number in range(options.rounds):
            for name, rates in runs.items():
                if len(rates) == round_number:  # One that failed is not tried again.
                    rate = measure_once(name, workload, images, options)
                    rates += [] if rate is None else [rate]
                    print(workload, name, rate, file=sys.stderr, flush=True)

    caption = (
        f"Samples a second, the median of {options.rounds} interleaved runs, with "
        f"{options.workers} workers on {os.cpu_count()} {platform.machine()} cores"
    )
    report = f"{caption}.\n\n{table(results)}\n"
    print(report)
    (options.work / "results.json").write_text(json.dumps(results, indent=1))
    (options.work / "results.md").write_text(report)
    draw_chart(results, options.work / "results.png", f"{caption}. Light bars are plain baselines.")


if __name__ == "__main__":
    main()
