"""What was released keeps working: its data, its saved states and its names."""

import hashlib
import importlib
import json
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import public_api
import pytest
from cli_runner import succeed
from released_samples import CLASSES, LARGE, VALUES, documents, loaders, summary, version_2_values
from shard_files import exact, flip

import recordio

RELEASED = Path(__file__).with_name("released")
FIRST, SECOND = RELEASED / "0.1.0", RELEASED / "0.2.0"
DIGESTS = {FIRST: "ca31ffccdaffd2042968370f", SECOND: "26bb1b4ee5812ed9f05900ff"}
STATES = json.loads((RELEASED / "v1" / "states.json").read_text())


def test_version_1_values_read_back():
    reader = recordio.Reader(RELEASED / "v1" / "values")
    assert reader.classes == CLASSES
    for record, expected in zip(reader, VALUES, strict=True):
        assert list(record) == list(expected)
        for name, value in expected.items():
            assert type(record[name]) is type(value), name
            np.testing.assert_array_equal(record[name], value, strict=True)


def test_version_1_can_be_appended_to_with_values_of_version_2(tmp_path):
    folder = shutil.copytree(RELEASED / "v1" / "values", tmp_path / "values")
    added = {**VALUES[0], "float": None, "words": [["nested"]]}
    recordio.pack([added], folder, append=True)
    reader = recordio.Reader(folder)
    assert exact(list(reader)) == exact([*VALUES, added]) and recordio.verify(folder)
    assert reader.column("float").tolist() == [0, 1 / 3, 2 / 3, None]


def test_version_2_values_read_back():
    assert exact(list(recordio.Reader(RELEASED / "v2" / "values"))) == exact(version_2_values())


def test_tokens_of_the_second_release_read_back():
    assert exact(list(recordio.Reader(RELEASED / "v2" / "chosen_tokens"))) == exact(
        documents()[600:0:-41]
    )


def test_version_2_derived_datasets_read_back():
    first, _, last = version_2_values()
    expected = [{**last, "n": 7, "more": None}, {**first, "name": "fixed", "n": 8, "more": 0.5}]
    assert exact(list(recordio.Reader(RELEASED / "v2" / "annotated"))) == exact(expected)


def test_version_2_columns_answer_without_the_parts(tmp_path):
    folder = shutil.copytree(RELEASED / "v2" / "values", tmp_path / "values")
    for part in folder.glob("part-?????"):
        part.write_bytes(b"")
    reader = recordio.Reader(folder)
    assert reader.column("score").tolist() == [None, 0.5, 1]
    assert reader.column("name").tolist() == ["né 0", "né 1", "né 2"]
    assert reader.shapes("points").tolist() == [[0], [1], [2]]


def test_version_2_block_checksums_verify_a_part_alone(tmp_path):
    shutil.unpack_archive(RELEASED / "v2" / "large.zip", tmp_path)
    assert exact(recordio.Reader(tmp_path)[0]) == exact(LARGE)
    flip(tmp_path / "part-00000", 500_000)
    assert exact(recordio.Reader(tmp_path).array(0, "volume")[-3:]) == exact(LARGE["volume"][-3:])


@pytest.mark.parametrize("name", ["v1/values", "v1/photos", "v2/values", "v2/annotated"])
def test_released_datasets_verify(name):
    assert "no damage" in succeed("verify", RELEASED / name, "--decode")


@pytest.mark.parametrize("name", STATES)
def test_version_1_states_go_on_with_the_same_batches(name):
    loader = loaders(RELEASED / "v1")[name]
    loader.load_state_dict(STATES[name]["state"])
    assert summary([*loader, *loader]) == STATES[name]["then"]


def test_public_names_signatures_and_flags_are_as_recorded():
    """A line of api.txt may gain an optional parameter at its end. It never goes away."""
    assert list(public_api.lines()) == (RELEASED / "api.txt").read_text().splitlines()


each_release = pytest.mark.parametrize("release", DIGESTS, ids=lambda folder: folder.name)


@each_release
def test_the_files_of_a_release_are_as_it_made_them(release):
    contents = b"".join(path.read_bytes() for path in sorted(release.glob("*.*")))
    assert hashlib.sha256(contents).hexdigest().startswith(DIGESTS[release])


@each_release
def test_a_program_for_a_release_gets_the_same_batches(release, monkeypatch):
    monkeypatch.syspath_prepend(release)
    monkeypatch.delitem(sys.modules, "program", raising=False)
    found = importlib.import_module("program").digests()
    assert found == json.loads((release / "batches.json").read_text())


def test_states_of_the_second_release_go_on_with_the_same_batches_on_other_ranks():
    resumed = runpy.run_path(str(SECOND / "program.py"))["resumed"]
    saved = json.loads((SECOND / "states.json").read_text())
    found = {name: resumed(name, entry["state"]) for name, entry in saved.items()}
    assert found == {name: entry["then"] for name, entry in saved.items()}


def test_an_image_that_the_first_release_pickled_loads():
    image = pickle.loads((FIRST / "image.pickle").read_bytes())
    stored = recordio.Reader(RELEASED / "v1" / "photos")[0]["encoded"]
    assert image == stored
    np.testing.assert_array_equal(image.decode(crop=(8, 8, 40, 40)), stored.decode()[8:48, 8:48])


@each_release
def test_every_name_of_a_release_takes_what_it_took(release):
    def parts(line):
        name, _, parameters = line.removesuffix(")").partition("(")
        return name, re.sub(r", \*\*\w+$", "", parameters)

    today = dict(map(parts, public_api.lines()))
    for name, parameters in map(parts, (release / "api.txt").read_text().splitlines()):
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
