import json

import numpy as np
import pytest
from cli_runner import fail, succeed
from samples import damage_record, jpeg, pack_images, pack_numbers

import recordio

BRIEFLY = "--seconds", "0.05", "--workers", "1"


@pytest.mark.parametrize(
    "options",
    [(), ("--stream",), ("--antialias", "--reduced-decode"), ("--worker-type", "process")],
)
def test_images_are_decoded_and_transformed(tmp_path, options):
    result = json.loads(succeed("bench", pack_images(tmp_path), *BRIEFLY, *options, "--json"))
    stages = result["stage_seconds_per_sample"]
    assert list(stages) == ["read", "decode", "transform", "collate"]
    assert stages["decode"] > 0 and stages["transform"] > 0
    assert stages[result["slowest_stage"]] == max(stages.values())
    assert result["samples"] % 23 == 0
    assert result["samples_per_second"] == result["samples"] / result["seconds"]


def test_arrays_are_only_read(tmp_path):
    output = succeed("bench", pack_numbers(tmp_path, 100), *BRIEFLY)
    assert "samples a second" in output and "1 thread worker" in output
    assert "decode           0.0 us" in output


def test_fields_of_any_shape_load(tmp_path):
    records = [
        {
            "boxes": np.zeros((n, 4)),
            "photo": recordio.Image(jpeg(40, 50 + n)),
            "other": recordio.Image(jpeg(20 + n, 30)),
            "big": 2**70,
        }
        for n in range(5)
    ]
    recordio.pack(records, tmp_path)
    assert "The slowest stage is" in succeed("bench", tmp_path, *BRIEFLY)
    assert "The slowest stage is" in succeed("bench", tmp_path, *BRIEFLY, "--field", "boxes")


def test_a_plain_oneflow_folder_is_streamed(tmp_path):
    pack_numbers(tmp_path, 10)
    (tmp_path / "index.json").unlink()
    (tmp_path / "part-00000.idx").unlink()
    assert "RecordStream" in succeed("bench", tmp_path, *BRIEFLY)


def test_bad_input_is_named(tmp_path):
    folder = pack_numbers(tmp_path / "data", 10)
    assert "no field 'z'" in fail("bench", folder, "--field", "z")
    damage_record(folder, 7)
    assert "record 7" in fail("bench", folder, *BRIEFLY)
    recordio.pack([], tmp_path / "empty")
    assert "no records" in fail("bench", tmp_path / "empty")
