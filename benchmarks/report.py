"""Prints the results that compare.py and remote.py have saved, and draws them.

python benchmarks/report.py WORK [--workloads train,small] [--chart FILE.png]
"""

import argparse
import json
from pathlib import Path
from statistics import median

Rounds = list[dict[str, float]]  # What measure.py printed in each round.
Results = dict[str, dict[str, Rounds]]  # By workload, then by loader.

BASELINES = ("opencv_loop", "imdecode", "numpy", "pread", "plain_read")
TITLES = {
    "train": "Training on JPEG",
    "antialias": "Training, antialiased",
    "bicubic": "Training, antialiased bicubic",
    "deit": "DeiT's recipe",
    "trivial": "With TrivialAugmentWide",
    "dino": "DINO's ten views",
    "web": "Training on JPEG of quality 75",
    "eval": "Evaluation on JPEG",
    "large": "Training on 12 megapixels",
    "large_reduced": "The same, with reduced_decode",
    "decode": "Whole photos, one thread",
    "raw": "Training on stored pixels",
    "raw_uint8": "The same, left as uint8",
    "small": "Small arrays",
    "random": "Random reads, one thread",
    "python": "A pure-Python dataset",
    "sequential": "Sequential reads, undecoded",
    "pack": "Packing photos",
    "remote": "A first epoch from S3",
}


def load(work: Path) -> Results:
    path = work / "results.json"
    return json.loads(path.read_text()) if path.exists() else {}


def save(work: Path, results: Results) -> None:
    """Other workloads keep their last results."""
    (work / "results.json").write_text(json.dumps(load(work) | results, indent=1))


def rates(rounds: Rounds) -> list[float]:
    return [result["per_second"] for result in rounds]


def summary(values: list[float], form: str) -> str:
    if not values:
        return ""
    return f"{median(values):{form}} ({min(values):{form}}-{max(values):{form}})"


def table(results: Results) -> str:
    """A ratio is taken within each round, since a machine's speed drifts between them."""
    lines = [
        "| Workload | Loader | Samples a second | recordio's rate over it | Peak MB |",
        "|---|---|--:|--:|--:|",
    ]
    for workload, runs in results.items():
        ours = rates(runs.get("recordio", []))
        for name, rounds in runs.items():
            ratios = [a / b for a, b in zip(ours, rates(rounds), strict=False)]
            peaks = [result["peak_megabytes"] for result in rounds if "peak_megabytes" in result]
            speed = summary(rates(rounds), ",.0f") or "did not run"
            ratio = "" if name == "recordio" else summary(ratios, ".2f")
            lines.append(f"| {workload} | {name} | {speed} | {ratio} | {summary(peaks, '.0f')} |")
    return "\n".join(lines)


def draw_chart(results: Results, path: Path) -> None:
    """Of our own contenders it shows only the default."""
    from matplotlib.figure import Figure

    columns = min(len(results), 3)
    rows = -(-len(results) // columns)
    figure = Figure((4.4 * columns, 2.7 * rows + 0.4), layout="constrained")
    for number, (workload, runs) in enumerate(results.items(), 1):
        shown = {name: it for name, it in runs.items() if it and "recordio_" not in name}
        medians = {name: median(rates(rounds)) for name, rounds in shown.items()}
        names = sorted(medians, key=medians.get)
        colors = [
            "#1f6fb2" if name == "recordio" else "#d9d9d9" if name in BASELINES else "#999"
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
    figure.suptitle("Median samples a second. Light bars are plain baselines.", fontsize=10)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path, help="the work folder of the runs")
    parser.add_argument("--workloads", help="separated by commas; by default, all that were run")
    parser.add_argument("--chart", type=Path, help="a picture to write; needs matplotlib")
    options = parser.parse_args()
    if not (saved := load(options.work)):
        parser.error(f"{options.work} holds no results; run compare.py first")
    workloads = options.workloads.split(",") if options.workloads else list(saved)
    if absent := set(workloads) - set(saved):
        parser.error(f"{absent.pop()} was not run; choose from {', '.join(saved)}")
    results = {workload: saved[workload] for workload in workloads}
    print(table(results))
    if options.chart:
        draw_chart(results, options.chart)


if __name__ == "__main__":
    main()
