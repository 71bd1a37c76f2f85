import json
import sys

import numpy as np
import pytest
from cli_runner import fail, succeed
from image_files import noise, save
from shard_files import exact, files_in, numbered, read_all, write

import recordio


def png(number):
    return save(np.full((2, 2), number, np.uint8), "PNG")


def table(out):
    return list(map(json.loads, (out / "records.jsonl").read_text().splitlines()))


def round_trip(source, tmp_path):
    succeed("pack", "images", source, tmp_path / "data", "--workers", 0)
    succeed("unpack", tmp_path / "data", tmp_path / "out")
    return files_in(tmp_path / "out")


def test_class_folders_come_back_as_they_were(tmp_path):
    for number, name in enumerate(["cat/a.b.png", "cat/deep/图 1.JPG", "dog/a.b.png"]):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_bytes(png(number))
    assert round_trip(tmp_path / "source", tmp_path) == files_in(tmp_path / "source")


def test_real_photos_come_back_as_they_were(public_data, tmp_path):
    assert round_trip(public_data / "photos", tmp_path) == files_in(public_data / "photos")


def test_labels_that_the_tree_does_not_show_are_in_a_table(tmp_path):
    record = {"encoded": recordio.Image(png(0)), "class/label": 1, "filename": "a.png"}
    write(tmp_path / "data", [{**record, "boxes": np.ones((1, 4))}], classes=["cat", "dog"])
    succeed("unpack", tmp_path / "data", tmp_path / "out")
    expected = {**record, "encoded": {"file": "a.png"}, "boxes": [[1, 1, 1, 1]]}
    assert table(tmp_path / "out") == [expected]
    assert json.loads((tmp_path / "out" / "classes.json").read_text()) == ["cat", "dog"]


def test_arrays_come_back_as_npy_files(tmp_path):
    arrays = {"x": noise(5, 2, 3).astype("f2"), "y": noise(5), "ok": noise(5, below=2) > 0}
    np.savez(tmp_path / "source.npz", **arrays)
    succeed("pack", "arrays", tmp_path / "source.npz", tmp_path / "data", "--workers", 0)
    succeed("unpack", tmp_path / "data", tmp_path / "out")
    assert sorted(files_in(tmp_path / "out")) == ["ok.npy", "x.npy", "y.npy"]
    assert exact({name: np.load(tmp_path / "out" / f"{name}.npy") for name in arrays}) == exact(
        arrays
    )


def test_any_other_record_loses_nothing(tmp_path):
    records = [
        {
            "n": 2**53 + n,
            "big": 2 ** (70 * n),
            "text": f"line\n{n}",
            "ragged": np.arange(n),
            "blob": bytes([255, n]),
            "tags": [b"a", b"\0"],
            "photo": recordio.Image(png(n)),
        }
        for n in range(2)
    ]
    out = tmp_path / "out"
    succeed("unpack", write(tmp_path / "data", records), out)
    files = files_in(out)
    assert np.load(out / "n.npy").tolist() == [2**53, 2**53 + 1]
    for row, record in zip(table(out), records, strict=True):
        assert (row["big"], row["text"], row["tags"][0]) == (record["big"], record["text"], "a")
        assert exact(np.load(out / row["ragged"]["file"])) == exact(record["ragged"])
        found = [files[cell["file"]] for cell in (row["blob"], row["tags"][1], row["photo"])]
        assert found == [record["blob"], b"\0", bytes(record["photo"])]


def test_a_plain_oneflow_folder(golden, tmp_path):
    succeed("unpack", golden / "ofrecord", tmp_path)
    assert np.load(tmp_path / "class" / "label.npy").tolist() == [83 * n + 7 for n in range(12)]
    last = read_all(golden / "ofrecord")[11]
    assert (tmp_path / "encoded" / "00000011.jpg").read_bytes() == last["encoded"]
    assert table(tmp_path)[11]["name"] == "图_11.jpg"


def test_no_name_escapes_or_replaces_a_file(tmp_path):
    out, outside = tmp_path / "deep" / "er" / "out", tmp_path / "outside.png"
    names = [
        *(str(outside), "../../../outside.png", "a/../../b.png", "..\\..\\c.png", "C:\\d.png"),
        *("same.png", "same.png", "./same.png", "same.png/inside.png", "dir/x.png", "dir"),
        *("", ".", "..", "/", "nul\0.png", "\ud800.png", "\x1b[2J.png/", "图" * 300 + ".png"),
        *("图" * 300 + ".png", "long/" * 2000 + "x.png"),
    ]
    records = [
        {"encoded": recordio.Image(png(n)), "filename": name} for n, name in enumerate(names)
    ]
    write(tmp_path / "data", records)
    before = files_in(tmp_path)
    output = succeed("unpack", tmp_path / "data", out)
    assert "Renamed" in output and "\x1b" not in output
    others = {name: data for name, data in files_in(tmp_path).items() if "/out/" not in name}
    assert others == before
    files, rows = files_in(out), table(out)
    assert [row["filename"] for row in rows] == names
    assert [files[row["encoded"]["file"]] for row in rows] == list(map(png, range(len(names))))


def test_field_names_do_not_escape_either(tmp_path):
    write(tmp_path / "data", [{"../x": 1, str(tmp_path / "y"): b"\0"}])
    succeed("unpack", tmp_path / "data", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]
    assert len(files_in(tmp_path / "out")) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_folder_that_holds_anything_is_refused(tmp_path):
    write(tmp_path / "data", [{"encoded": recordio.Image(png(0)), "filename": "link/a.png"}])
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "link").symlink_to(tmp_path)
    assert "not empty" in fail("unpack", tmp_path / "data", tmp_path / "out")
    assert not (tmp_path / "a.png").exists()


def test_damage_stops_it(tmp_path):
    (write(tmp_path / "data", numbered(4), shard_size=200) / "part-00001").write_bytes(b"")
    assert "recordio repair" in fail("unpack", tmp_path / "data", tmp_path / "out")


def test_a_stored_file_keeps_the_name_of_the_table(tmp_path):
    write(tmp_path / "data", [{"encoded": png(0), "filename": "records.jsonl", "n": 3}])
    assert "records~1.jsonl has" in succeed("unpack", tmp_path / "data", tmp_path / "out")
    files = files_in(tmp_path / "out")
    assert (files.pop("records.jsonl"), list(files)) == (png(0), ["records~1.jsonl"])
    assert json.loads(files["records~1.jsonl"])["n"] == 3
