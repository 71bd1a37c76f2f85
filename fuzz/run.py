"""Fuzzes the C kernels under AddressSanitizer and UBSan, and the Python readers with Atheris.

    python fuzz/run.py [--seconds 600 | --runs 2000] [--keep FOLDER] [TARGET ...]

It needs clang with libFuzzer, and the `fuzz` extra. An input that fails is saved in the current
folder as crash-TARGET-*.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import make_seeds

HERE = Path(__file__).resolve().parent
KERNELS = HERE.parent / "recordio" / "_c"
NATIVE = ("walk", "decode", "gather", "fields", "resize")
MAX_FILE_BYTES = 256 << 20  # A finding may write without end, to its output or to its log.


def native_command(target: str, work: Path) -> list:
    sources = [path for path in KERNELS.glob("*.c") if "bindings.h" not in path.read_text()]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    flags += [f"-DTARGET=fuzz_{target}", f"-I{KERNELS}", "-o", work / "fuzzer"]
    subprocess.run(["clang", *flags, HERE / "native.c", *sources, "-lm"], check=True)
    return [work / "fuzzer"]


def fuzz(target: str, seeds: list[bytes], corpus: Path, work: Path, limit: str) -> bool:
    work.mkdir()
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    if target in NATIVE:
        command = native_command(target, work)
    else:
        command = [sys.executable, HERE / "readers.py", target, work]
    command += [corpus, limit, "-seed=1", "-timeout=20", "-rss_limit_mb=2048"]
    command += [f"-artifact_prefix=crash-{target}-"]
    environment = {**os.environ, "PYTHONHASHSEED": "0"}
    with open(work / "log", "wb") as log:
        status = subprocess.call(command, stdout=log, stderr=log, env=environment)
    text = (work / "log").read_text(errors="replace")
    summary = re.search(r"DONE +cov: (\d+).*^Done (\d+) runs in (\d+)", text, re.S | re.M)
    if status or not summary:
        print(f"{target}: FAILED\n{text[-6000:]}", flush=True)
        return False
    edges, runs, seconds = map(int, summary.groups())
    print(f"{target}: {runs:,} inputs in {seconds} s reached {edges:,} edges", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", help="by default all")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--runs", type=int, help="for each target, instead of a time")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets at once")
    parser.add_argument("--keep", type=Path, help="a folder of inputs that the next run builds on")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    limit = f"-runs={options.runs}" if options.runs else f"-max_total_time={options.seconds}"
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        scratch = Path(folder)
        seeds, corpora = make_seeds(scratch / "seeds"), options.keep or scratch / "corpora"
        if unknown := set(options.targets) - set(seeds):
            parser.error(f"no target {min(unknown)!r}; choose from {', '.join(seeds)}")
        runs = [
            pool.submit(fuzz, name, seeds[name], corpora / name, scratch / name, limit)
            for name in dict.fromkeys(options.targets or seeds)
        ]
        failures = sum(not run.result() for run in runs)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
