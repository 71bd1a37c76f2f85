"""What was released keeps working: its data, its saved states and its names."""

import hashlib
import importlib
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import public_api
import pytest
from cli_runner import succeed
from released_samples import CLASSES, VALUES, loaders, summary

import recordio

RELEASED = Path(__file__).with_name("released")
FIRST = RELEASED / "0.1.0"
STATES = json.loads((RELEASED / "v1" / "states.json").read_text())


def test_version_1_values_read_back():
    reader = recordio.Reader(RELEASED / "v1" / "values")
    assert reader.classes == CLASSES
    for record, expected in zip(reader, VALUES, strict=True):
        assert list(record) == list(expected)
        for name, value in expected.items():
            assert type(record[name]) is type(value), name
            np.testing.assert_array_equal(record[name], value, strict=True)


@pytest.mark.parametrize("name", ["values", "photos"])
def test_version_1_datasets_verify(name):
    assert "no damage" in succeed("verify", RELEASED / "v1" / name, "--decode")


@pytest.mark.parametrize("name", STATES)
def test_version_1_states_go_on_with_the_same_batches(name):
    loader = loaders(RELEASED / "v1")[name]
    loader.load_state_dict(STATES[name]["state"])
    assert summary([*loader, *loader]) == STATES[name]["then"]


def test_public_names_signatures_and_flags_are_as_recorded():
    """A line of api.txt may gain an optional parameter at its end. It never goes away."""
    assert list(public_api.lines()) == (RELEASED / "api.txt").read_text().splitlines()


def test_the_files_of_the_first_release_are_as_it_made_them():
    contents = b"".join(path.read_bytes() for path in sorted(FIRST.glob("*.*")))
    assert hashlib.sha256(contents).hexdigest().startswith("ca31ffccdaffd2042968370f")


def test_a_program_for_the_first_release_gets_the_same_batches(monkeypatch):
    monkeypatch.syspath_prepend(FIRST)
    found = importlib.import_module("program").digests()
    assert found == json.loads((FIRST / "batches.json").read_text())


def test_an_image_that_the_first_release_pickled_loads():
    image = pickle.loads((FIRST / "image.pickle").read_bytes())
    stored = recordio.Reader(RELEASED / "v1" / "photos")[0]["encoded"]
    assert image == stored
    np.testing.assert_array_equal(image.decode(crop=(8, 8, 40, 40)), stored.decode()[8:48, 8:48])


def test_every_name_of_the_first_release_takes_what_it_took():
    def parts(line):
        name, _, parameters = line.removesuffix(")").partition("(")
        return name, re.sub(r", \*\*\w+$", "", parameters)

    today = dict(map(parts, public_api.lines()))
    for name, parameters in map(parts, (FIRST / "api.txt").read_text().splitlines()):
        assert today[name].startswith(parameters), name
        added = today[name].removeprefix(parameters).split(", ")[1:]
        assert all("=" in parameter or "*" in parameter for parameter in added), name


def test_every_export_has_a_docstring():
    defined = [(name, value) for name, value in public_api.exports() if callable(value)]
    assert [name for name, value in defined if not value.__doc__] == []


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


def test_importing_loads_no_extra():
    code = f"import sys, recordio_tools.cli, {', '.join(public_api.MODULES)}; print(*sys.modules)"
    loaded = {name.split(".")[0] for name in run_python(code).decode().split()}
    assert not loaded & {"torch", "PIL", "fsspec", "s3fs", "gcsfs", "aiohttp", "ray", "pyarrow"}


WITHOUT_LINUX = """
import os, sys
for name in ("memfd_create", "posix_fallocate", "posix_fadvise", "sched_getaffinity", "fdatasync"):
    vars(os).pop(name, None)
import numpy as np, recordio, recordio_tools.cli
from loader import DataLoader, RecordDataset
recordio.pack([dict(x=np.full(10**5, n)) for n in range(6)], {folder!r}, num_workers=2)
batches = DataLoader(RecordDataset({folder!r}), 3, num_workers=2, worker_type="process")
print(*(batch["x"][:, -1] for batch in batches))
"""


def test_it_runs_without_the_calls_that_only_linux_has(tmp_path):
    assert run_python(WITHOUT_LINUX.format(folder=str(tmp_path))) == b"[0 1 2] [3 4 5]\n"
