"""Fuzzes the C kernels under AddressSanitizer and UBSan, and the Python readers with Atheris.

    python fuzz/run.py [--seconds 600 | --runs 2000] [TARGET ...]

It has never run to completion, and may exhaust the machine: start with one target and `--runs 1`.
It needs clang with libFuzzer, and the atheris package. An input that fails is saved in the
current folder as crash-TARGET-*.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from seeds import make_seeds

HERE = Path(__file__).resolve().parent
KERNELS = HERE.parent / "recordio" / "_c"
NATIVE = ("walk", "splice", "gather", "resize")


def native_command(target: str, work: Path) -> list:
    sources = [path for path in KERNELS.glob("*.c") if "bindings.h" not in path.read_text()]
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    flags += [f"-DTARGET={target}", f"-I{KERNELS}", "-o", work / "fuzzer"]
    subprocess.run(["clang", *flags, HERE / "native.c", *sources, "-lm"], check=True)
    return [work / "fuzzer"]


def fuzz(target: str, seeds: list[bytes], work: Path, limit: str) -> bool:
    corpus = work / "corpus"
    corpus.mkdir(parents=True)
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    if target in NATIVE:
        command = native_command(target, work)
    else:
        command = [sys.executable, HERE / "readers.py", target, work]
    options = [limit, "-seed=1", "-timeout=20", f"-artifact_prefix=crash-{target}-"]
    run = subprocess.run([*command, corpus, *options], capture_output=True, errors="replace")
    summary = re.search(r"^Done \d+ runs.*", run.stderr, re.MULTILINE)
    if run.returncode or not summary:
        print(f"{target}: FAILED\n{run.stdout[-4000:]}{run.stderr[-4000:]}", flush=True)
        return False
    print(f"{target}: {summary[0]}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--runs", type=int, help="for each target, instead of a time")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 28, 1 << 28))  # A finding may fill the disk.
    limit = f"-runs={options.runs}" if options.runs else f"-max_total_time={options.seconds}"
    with tempfile.TemporaryDirectory() as folder:
        seeds = make_seeds(Path(folder) / "seeds")
        targets = options.targets or seeds
        passed = [fuzz(name, seeds[name], Path(folder) / name, limit) for name in targets]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
