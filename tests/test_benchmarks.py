"""The benchmarks run, at sizes that are too small to measure anything."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from PIL import Image

pytest_plugins = ["remote_fixtures"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sets affinities and reads /proc")

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def options(tmp_path):
    for number in range(8):
        folder = tmp_path / "photos" / f"class{number % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        # Dark and light ones, so that a batch has the spread that measure.py checks for.
        Image.new("L", (64, 48), 36 * number).convert("RGB").save(folder / f"{number}.jpg")
    places = ["--images", tmp_path / "photos", "--work", tmp_path / "work"]
    return [*places, "--rounds=1", "--seconds=0", "--repeat=1"]


def command(script, *arguments):
    return [sys.executable, BENCHMARKS / script, *arguments]


def rows(script, *arguments):
    """The rate in each row of the script's table, by workload and loader."""
    output = subprocess.check_output(command(script, *arguments), text=True)
    cells = [line.split("|")[1:4] for line in output.splitlines() if line.startswith("| ")]
    return {(workload.strip(), name.strip()): rate.strip() for workload, name, rate in cells[1:]}


def test_comparisons_add_up_to_one_report(tmp_path, options):
    ours = "recordio,recordio_wrapped,recordio_derived,recordio_batch_transform,released_recordio"
    released = f"--python=released={sys.executable}"
    first = rows("compare.py", *options, "--workloads=train", f"--only={ours}", released)
    second = rows("compare.py", *options, "--workloads=decode")
    assert set(first) == {("train", name) for name in ours.split(",")}
    assert set(second) == {("decode", "recordio"), ("decode", "imdecode")}
    assert "did not run" not in (first | second).values()
    assert rows("report.py", tmp_path / "work") == first | second


def test_our_recipes_run(options):
    rates = rows("compare.py", *options, "--workloads=deit,trivial,dino", "--only=recordio")
    assert len(rates) == 3 and "did not run" not in rates.values()


def test_the_benchmark_of_records_runs_each_case():
    rates = rows("records.py", "--scale=0.001", "--rounds=1", "--seconds=0")
    assert len(rates) == 15 and "did not run" not in rates.values()


def test_the_benchmarks_of_sequences_run(tmp_path):
    cases = "ids", "mixed_rows", "mixed_arrays"
    rates = rows("sequences.py", *cases, "--scale=0.001", "--rounds=1", "--seconds=0")
    assert len(rates) >= 14 and "did not run" not in rates.values()
    plans = command("plans.py", "--work", tmp_path, "--documents=3000")
    assert subprocess.check_output(plans, text=True).count("% |") == 3


def test_the_benchmark_of_tables_runs_each_case(options):
    rates = rows("tables.py", *options[:2], "--rounds=1", "--repeat=1", "--rows=50")
    assert len(rates) == 5 and "did not run" not in rates.values()


def test_the_benchmarks_of_deriving_run(options):
    output = subprocess.check_output(command("deriving.py", "--records=200"), text=True)
    assert output.count("| 200 |") == 7
    output = subprocess.check_output(command("duplicates.py", *options[:2]), text=True)
    assert "| Half the size |" in output


def test_a_first_epoch_from_s3_leaves_no_files(tmp_path, options, weed):
    rates = rows("remote.py", *options, "--only=recordio")
    assert rates["remote", "recordio"] != "did not run"
    assert not (tmp_path / "work" / "s3").exists()


def test_the_s3_server_ends_with_a_killed_benchmark(options, weed):
    with psutil.Popen(command("remote.py", *options)) as benchmark:
        while not (servers := [each for each in benchmark.children() if each.name() == "weed"]):
            assert benchmark.poll() is None
            time.sleep(0.05)
        benchmark.kill()
    assert not psutil.wait_procs(servers, timeout=30)[1]


def test_the_benchmark_of_growth_runs():
    assert len(rows("growth.py", "--records=10", "tfrecord", "annotate", "PascalVOC")) == 3
