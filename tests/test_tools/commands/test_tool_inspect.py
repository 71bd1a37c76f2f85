"""`info` and `show`."""

import json

import numpy as np
import pytest
from cli_runner import fail, run, succeed
from image_files import noise, save
from shard_files import write

import recordio

PHOTO = save(noise(20, 30, 3), "JPEG")


@pytest.fixture
def folder(tmp_path):
    records = [
        {"encoded": recordio.Image(PHOTO), "class/label": label, "x": np.full((4, 5), n, "f4")}
        for n, label in enumerate([0, 1, 1, 1])
    ]
    return write(tmp_path, records, classes=["cat", "dog", "eel"], shard_size=3000)


def test_info_gives_fields_counts_sizes_and_balance(folder):
    summary = json.loads(succeed("info", folder, "--json"))
    sizes = {path.name: path.stat().st_size for path in folder.glob("part-?????")}
    assert {shard["name"]: shard["bytes"] for shard in summary["shards"]} == sizes
    assert (summary["records"], summary["bytes"]) == (4, sum(sizes.values()))
    assert summary["fields"] == {"encoded": "image", "class/label": "int", "x": "array[float32]"}
    rows = [tuple(row.values()) for row in summary["balance"]["classes"]]
    assert rows == [(0, "cat", 1), (1, "dog", 3), (2, "eel", 0)]
    text = succeed("info", folder / "index.json")
    for part in (f"4 records in {len(sizes)} shards", "shape (4, 5)", "1  3   75.0%  dog"):
        assert part in text


def test_a_large_dataset_without_columns_is_sampled_unless_exact(tmp_path, monkeypatch):
    monkeypatch.setattr("recordio_tools.contents.balance._READ_RECORDS", 200)
    write(tmp_path, [{"y": np.uint8(n >= 900)} for n in range(1000)])
    assert "in a sample" not in succeed("info", tmp_path)
    (tmp_path / "part-00000.col").unlink()
    assert "in a sample of 200" in succeed("info", tmp_path)

    def counts(*options):
        balance = json.loads(succeed("info", tmp_path, "--json", *options))["balance"]
        return [row["records"] for row in balance["classes"]]

    assert sum(counts()) == 200 and 8 < counts()[1] < 35
    assert counts("--exact") == [900, 100]


def test_a_plain_oneflow_folder(golden):
    text = succeed("info", golden / "ofrecord")
    assert "12 records in 2 shards" in text and "recordio index" in text
    text = succeed("show", golden / "ofrecord", 11, 0)
    assert text.index("record 11") < text.index("920") < text.index("record 0")
    assert "jpeg image" in text
    assert "12 records" in fail("show", golden / "ofrecord", 12)
    assert "recordio index" in fail("show", golden / "ofrecord", -1)


def test_an_empty_dataset(tmp_path):
    assert "0 records in 0 shards" in succeed("info", write(tmp_path, []))
    assert "no record 0" in fail("show", tmp_path)


def test_show_prints_records_by_index(folder):
    lines = succeed("show", folder, -1, 0).splitlines()
    assert lines[0::4] == ["record 3", "record 0"]
    assert "jpeg image, 30x20" in lines[1] and lines[2].endswith("1 (dog)")
    assert "float32 array of shape (4, 5): [3.0, 3.0," in lines[3] and "8 more" in lines[3]
    assert "no record 4" in fail("show", folder, 4)
    assert "'--jsno'" in fail("show", folder, "--jsno")


def test_show_json_is_standard_and_whole(tmp_path):
    record = {
        "x": np.array([[np.nan, 0.5]], "f2"),
        "n": np.uint64(2**64 - 1),
        "huge": 16**5000,
        "day": np.datetime64("2020-01-02"),
        "z": np.complex64(1j),
        "tags": [b"a"],
        "text": "x" * 999,
    }
    assert "999 characters" in succeed("show", write(tmp_path, [record]))
    assert json.loads(succeed("show", tmp_path, "--json"), parse_constant=pytest.fail) == {
        "x": [["nan", 0.5]],
        "n": 2**64 - 1,
        "huge": "0x1" + "0" * 5000,
        "day": "2020-01-02",
        "z": "1j",
        "tags": ["a"],
        "text": "x" * 999,
    }


@pytest.mark.parametrize("arguments", [["info"], ["info", "--json"], ["show"], ["show", "--json"]])
def test_stored_text_cannot_drive_the_terminal(tmp_path, arguments):
    text = "\x1b]0;title\x07\r\x9b\u202e\udcff\nforged"
    record = {text: text, "class/label": 0, "array": np.array([text]), "list": [text]}
    output = run(*arguments, write(tmp_path, [record], classes=[text])).stdout_bytes.decode()
    assert "title" in output and "\nforged" not in output
    assert all(line.isprintable() for line in output.replace("\r\n", "\n").split("\n"))
