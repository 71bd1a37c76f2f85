"""Installs the package as a user would, outside the checkout, and runs the README's main job.

    python .ci/install_check.py {wheel,sdist,git} [--python PYTHON] [--oldest] [--no-compiler]
                                [--extras NAME,...] [--pytest ARGUMENTS]

It checks what is committed. It runs the demo, then packs with workers and loads on threads and on
processes. An epoch's batches must be those of the frozen sample in the tests, however the package
was installed. The environment sees the packages of PYTHON itself only with the extra `torch`,
whose old releases are small only as conda packages.

The wheel is that of `make wheel`, and is installed and run with no compiler on PATH.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MAIN_JOB = ["tests/test_release.py", "tests/test_platforms.py"]
TEST_RUNNER = ["hypothesis", "ml-dtypes", "pytest", "pytest-timeout"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def require(condition, problem):
    if not condition:
        sys.exit(problem)


def built(kind, python, work):
    """What to give pip."""
    if kind == "git":
        return f"git+file://localhost{ROOT}"  # An older pip wants a host after a name and "@".
    clone = work / kind
    run("git", "clone", ROOT, clone)
    if kind == "sdist":
        run(python, "-m", "venv", work / "builder")
        run(work / "builder/bin/pip", "install", "build")
        run(work / "builder/bin/python", "-m", "build", "--sdist", clone, cwd=work)
    else:
        old = run(python, "-V").stdout.startswith("Python 3.10.")
        run("make", "wheel", f"WHEEL_PYTHON={'3.10' if old else '3.11'}", cwd=clone)
    (file,) = (clone / "dist").iterdir()
    if kind == "wheel":
        names = zipfile.ZipFile(file).namelist()
        packages = {name.split("/")[0] for name in names if ".dist-info/" not in name}
        require(packages == {"loader", "recordio", "recordio_tools"}, f"it holds {packages}")
        require(all(f"{name}/py.typed" in names for name in packages), "py.typed is missing")
        require(old or "-cp311-abi3-" in file.name, f"{file.name} is not abi3")
        require("manylinux_2_17" in file.name, f"{file.name} is not for glibc 2.17")
    return file.as_uri()


def oldest_dependencies(extras):
    """A pin for each bound: numpy>=2.0 gives numpy==2.0.0.*"""
    for group in PROJECT["dependencies"], *(PROJECT["optional-dependencies"][x] for x in extras):
        for requirement in group:
            name, least = requirement.split(">=")
            yield f"{name}=={least}{'.0' * (2 - least.count('.'))}.*"


def is_free_threaded(python):
    return "free-threading" in run(python, "-VV").stdout


def check(kind, options, work):
    python = work / "env/bin/python"
    install = python, "-m", "pip", "install", "--no-cache-dir", "--no-compile"
    pins = list(oldest_dependencies(options.extras)) if options.oldest else []
    package = built(kind, options.python, work)
    environment = dict(os.environ)
    if kind == "wheel" or options.no_compiler:
        environment["CC"] = "/no/compiler"
    if kind == "wheel":
        environment["PATH"] = str(python.parent)
    if is_free_threaded(python):
        settings = f"-DCMAKE_PROJECT_OpenCV_INCLUDE={ROOT}/.ci/opencv.cmake -DFOR_TESTS=ON"
        environment["CMAKE_ARGS"] = settings
    outside = {"cwd": work, "env": environment}
    run(*install, f"{PROJECT['name']}[{','.join(options.extras)}] @ {package}", *pins, **outside)

    native = kind == "wheel" or not options.no_compiler
    status = "in use" if native else "not built"
    version = run(work / "env/bin/recordio", "--version", **outside)
    require(f"native extension {status}" in version.stdout, version.stdout)
    demo = run(python, ROOT / "examples/demo.py", **outside)
    accuracy = float(re.search(r"held-out images: ([\d.]+)%", demo.stdout)[1])
    require(accuracy >= 90, demo.stdout)
    require(("not built" in demo.stderr) != native, demo.stderr)

    tools = PROJECT["optional-dependencies"]["test"] if options.pytest else TEST_RUNNER
    run(*install, *tools, *pins)
    environment.setdefault("RECORDIO_TEST_DATA", str(ROOT.parent / "shared/data"))
    if is_free_threaded(python):
        environment["PYTHON_GIL"] = "0"  # The demo ran with it, since OpenCV turns it on.
    pytest = python, "-m", "pytest", "--timeout=300", "-o", "pythonpath=tests/support"
    tests = run(*pytest, *MAIN_JOB, *options.pytest, **outside)
    outcome = tests.stdout.splitlines()[-1].strip("= ")
    print(run(python, "-V").stdout.strip(), *pins)
    print(f"  from {kind}: extension {status}, demo {accuracy}%, {outcome}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["wheel", "sdist", "git"])
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--oldest", action="store_true", help="the least declared dependencies")
    parser.add_argument("--no-compiler", action="store_true", help="a wheel never has one")
    parser.add_argument("--extras", type=lambda names: names.split(","), default=[])
    parser.add_argument("--pytest", type=shlex.split, default=[], help="more tests to run")
    options = parser.parse_args()
    os.environ.pop("PYTHONPATH", None)  # It could lead back to the checkout.
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        shared = ["--system-site-packages"] if "torch" in options.extras else []
        run(options.python, "-m", "venv", *shared, work / "env")
        shutil.copytree(ROOT / "tests", work / "tests")
        check(options.kind, options, work)


if __name__ == "__main__":
    main()
