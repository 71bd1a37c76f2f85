"""`recordio select`, `annotate`, `split`, `duplicates` and `info --stats`."""

import csv
import json
import os
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas
import pytest
from cli_runner import fail, succeed
from pack_inputs import records
from shard_files import exact

import recordio

CLASSES = ["cat", "dog", "eel"]


def record(n):
    image = recordio.Image(b"P5\n%d 2\n255\n" % (n % 5 + 1) + bytes(2 * (n % 5 + 1)))
    label, score = (0, 0, 0, 1, 1, 2)[n % 6], None if n % 7 == 0 else n / 2
    names = {"filename": f"{n:03d}", "patient": f"p{n // 4}"}
    return {"encoded": image, "class/label": label, **names, "score": score, "n": np.int16(n)}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recordio.pack(list(map(record, range(120))), "data", shards=3, classes=CLASSES)


@pytest.fixture
def without_parts(tmp_path):
    """So that a command which read a record would fail."""
    for part in tmp_path.glob("data/part-?????"):
        part.write_bytes(b"")


def numbers(folder="out"):
    return recordio.Reader(folder).column("n").tolist()


def file(text, name="a.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ('width >= 4 and "class/label" <> 0 and n < 20', [3, 4, 9]),
        ("class = 'eel' AND Record < 12 and height = 2", [5, 11]),
        ("score is null and filename like '01%'", [14]),
        ("score < 1.5 or patient in ('p29') and n % 2 = 0", [1, 2, 116, 118]),
    ],
)
def test_a_condition_sees_fields_classes_and_sizes(without_parts, condition, expected):
    assert f"out has {len(expected)} of 120" in succeed(
        "select", "data", "out", "--where", condition
    )
    assert numbers() == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("wide > 1", "It can use: class/label, filename"),
        ('filename = "001"', "single quotes"),
        ("n > 1; drop table x", "--where"),
        ("n in (select count(*) from read_text('data/index.json'))", "--where"),
        ("class = 'dgo'", "no record"),
    ],
)
def test_a_wrong_condition_leaves_nothing(condition, message):
    assert message in fail("select", "data", "out", "--where", condition)
    assert not os.path.exists("out")


@pytest.mark.parametrize(
    ("text", "name", "on"),
    [
        ("001\n100\n001\ngone\n", "a.txt", "filename"),
        ('\ufeff001 \r\n\r\n"100"\r\ngone', "a.txt", "filename"),
        ("why;filename\nblurred;001\ndark;100\nx;gone\n", "a.csv", "filename"),
        ('{"n": 1}\n{"n": 100}\n{"n": 999}\n', "a.jsonl", "n"),
        ("1\n100.0\n-1\n", "a.txt", "record"),
    ],
)
def test_lists_keep_or_drop_and_report_what_matches_nothing(without_parts, text, name, on):
    output = succeed("select", "data", "kept", "--keep", file(text, name), "--on", on)
    assert "1 key in" in output and numbers("kept") == [1, 100]
    succeed("select", "data", "out", "--drop", name, "--on", on, "--where", "n < 3")
    assert numbers() == [0, 2]


def test_a_list_of_which_nothing_matches_is_refused():
    assert "--on" in fail("select", "data", "out", "--drop", file("a.jpg\n", "a.txt"))
    assert "no key" in fail("select", "data", "out", "--drop=a.txt", "--on=filename")
    assert "makes no key" in fail("select", "data", "out", "--drop=a.txt", "--on=encoded")


@pytest.mark.parametrize("text", ["", "\n", "record,why\n"])
def test_an_empty_list_gets_a_warning(text):
    assert "a.csv lists no records" in succeed("select", "data", "out", "--drop", file(text))


def test_flags_that_would_do_nothing_are_refused():
    assert "needs --embed" in fail("annotate", "data", "out", "--table=a.csv", "--root=.")
    assert "cannot be empty" in fail("select", "data", "out", "--where=n < 3", "--drop=")
    assert "need --keep" in fail("select", "data", "out", "--where=n < 3", "--on=filename")


def test_annotate_replaces_adds_and_keeps_the_rest():
    file("file,label,n,note\n101,eel,-5,=1+1\n002,1,7,\n999,cat,0,x\n")
    columns = "--column=filename=file", "--column=class/label=label"
    output = succeed("annotate", "data", "out", "--table=a.csv", "--on=filename", *columns)
    assert "1 key in a.csv matches no record: '999'" in output
    expected = [{**record(n), "note": None} for n in range(120)]
    expected[101] |= {"class/label": 2, "n": np.int16(-5), "note": "=1+1"}
    expected[2] |= {"class/label": 1, "n": np.int16(7)}
    assert exact(records("out")) == exact(expected)
    output = succeed("annotate", "data", "other", "--table=a.csv", "--on=filename", columns[0])
    assert "--column class/label=label" in output


def test_annotate_joins_any_table_to_every_record_with_its_key(without_parts):
    frame = pandas.DataFrame({"patient": [f"p{n}" for n in range(30)], "age": range(30)})
    frame.assign(v=[[0.5, n] for n in range(30)])[::-1].to_parquet("a.parquet")
    succeed("annotate", "data", "out", "--table=a.parquet", "--on=patient", "--stack=v:float32=v")
    reader = recordio.Reader("out")
    assert reader.column("age").tolist() == [n // 4 for n in range(120)]
    assert exact(reader.read([9], ["v"])) == exact([{"v": np.float32([0.5, 2])}])
    assert (reader.fields["age"], reader.fields["v"]) == ("int", "array[float32]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,score\n001,1\n002,2\n001,1\n", "2 rows of a.csv have the key '001'"),
        ("filename,class/label\n001,cow\n", "is 'cow', which is not one of its classes"),
        ("filename,class/label\n001,3\n", "label 3 is not one of the 3 classes"),
        ("filename,class/label\n001,0.5\n", "0.5"),
        ("filename,n\n001,40000\n", "not of its type, scalar[int16]"),
        ("filename,score\n001,high\n", "not of its type, float"),
        ("filename,encoded\n001,a.jpg\n", "is image, so some of its values cannot be str"),
        ("filename,patient\n001,a\0\n", "is not utf-8 text"),
        ("name,score\n001,1\n", "needs a column 'filename'"),
    ],
)
def test_annotate_refuses_what_would_mislabel(text, message):
    assert message in fail("annotate", "data", "out", "--table", file(text), "--on=filename")
    assert not os.path.exists("out")


def test_a_number_that_is_also_a_classs_name_needs_saying_which():
    recordio.derive("data", "numbered", classes=["1", "10", "2"])
    command = "annotate", "numbered", "out", "--table", file("record,class/label\n0,1\n1,10\n")
    assert "may be a label, or the name" in fail(*command)
    succeed(*command, "--keep-text=class/label")
    assert recordio.Reader("out").column("class/label")[:2].tolist() == [0, 1]


def test_a_list_says_what_it_passes_over_and_what_it_takes_together():
    said = succeed("select", "data", "out", "--on=patient", "--keep", file("# p0\np1\n"))
    assert "no record: '# p0'" in said and "'p1' matches 4" in said and numbers() == [4, 5, 6, 7]


def split(*flags):
    succeed("split", "data", "a=0.7", "b=20%", "c=.1", "--overwrite", *flags)
    return [numbers(name) for name in "abc"]


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--stratify=class/label"],
        ["--group=patient", "--seed=2"],  # Of 30 groups, some seeds leave a tenth with none.
        ["--group=patient", "--stratify=class/label"],
    ],
)
def test_splits_are_disjoint_repeatable_and_outlast_an_append(flags):
    parts = split(*flags)
    assert sorted(n for part in parts for n in part) == list(range(120))
    assert split(*flags) == parts != split(*flags, "--seed=1")
    if "--group=patient" in flags:
        assert all(set(Counter(n // 4 for n in part).values()) == {4} for part in parts)
    else:
        assert [len(part) for part in parts] == pytest.approx([84, 24, 12], abs=1)
    recordio.pack(list(map(record, range(120, 333))), "data", append=True)
    assert [[n for n in part if n < 120] for part in split(*flags)] == parts


@pytest.mark.parametrize("gap", [None, float("nan")])
@pytest.mark.parametrize("flags", [[], ["--stratify=class/label"]])
def test_records_without_a_group_are_dealt_singly(gap, flags):
    recordio.derive("data", "some", columns={"group": [1.0] * 10 + [gap] * 110})
    succeed("split", "some", "a=.5", "b=.5", "--group=group", *flags)
    assert 35 < len(numbers("a")) < 85 and sum(n < 10 for n in numbers("a")) in (0, 10)


def test_stratified_splits_keep_each_classs_share(without_parts):
    for seed in range(5):
        for part, share in zip(
            split("--stratify=class/label", f"--seed={seed}"), (7, 2, 1), strict=True
        ):
            counts = np.bincount([record(n)["class/label"] for n in part])
            assert counts.tolist() == pytest.approx([6 * share, 4 * share, 2 * share], abs=1)


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        (["a=0.5", "b=0.4"], "add up to 0.9"),
        (["a=1"], "two or more"),
        (["a=0.5", "a=0.5"], "different folders"),
        (["a=0.5", "./a=0.5"], "another pack is writing"),
        (["a=0.5", "b=nan"], "two or more"),
        (["a=0.999999", "b=0.000001"], "b would be empty"),
        (["a=0.5", "data=0.5"], "written into"),
    ],
)
def test_a_refused_split_leaves_no_output(shares, message):
    assert message in fail("split", "data", *shares)
    assert os.listdir() == ["data"]


def photo(seed, side=160, suffix=".png", *settings):
    coarse = np.random.default_rng(seed).integers(0, 256, (20, 20, 3), np.uint8)
    pixels = cv2.resize(cv2.resize(coarse, (320, 320)), (side, side), interpolation=cv2.INTER_AREA)
    return recordio.Image(cv2.imencode(suffix, pixels, settings)[1].tobytes())


def pack_photos(folder, images):
    recordio.pack([{"image": it, "filename": f"=cmd|{n}"} for n, it in enumerate(images)], folder)


def listed():
    with open("duplicates.csv", encoding="utf-8-sig") as text:
        return [list(row.values())[:4] for row in csv.DictReader(text)]


def test_duplicates_within_a_dataset_are_listed_shown_and_dropped():
    flat = [recordio.Image(b"P5\n9 9\n255\n" + bytes([level] * 81)) for level in (0, 1)]
    copies = photo(3), photo(5, 90, ".jpg", cv2.IMWRITE_JPEG_QUALITY, 60), photo(5, 300)
    pack_photos("photos", [*map(photo, range(30)), *copies, *flat, None, None])
    assert "3 of 37 records" in succeed("duplicates", "photos")
    assert listed() == [
        ["5", "'=cmd|5", "similar", "32"],  # The largest copy is the one to keep.
        ["30", "'=cmd|30", "equal", "3"],
        ["31", "'=cmd|31", "similar", "32"],
    ]
    assert cv2.imread("duplicates.png").std() > 30 and "--overwrite" in fail("duplicates", "photos")
    for on in ("record", "filename"):
        succeed("select", "photos", on, "--drop=duplicates.csv", "--on", on)
        assert "0 of 34 records" in succeed("duplicates", on, "--out", f"{on}.csv")
    assert "34 of 34" in succeed("select", "record", "again", "--drop=record.csv")
    assert "another dataset" in fail("select", "data", "out", "--drop=duplicates.csv")


def test_a_leak_between_datasets_is_found_however_often_it_recurs():
    pack_photos("train", [photo(0), photo(0), *(photo(7, side) for side in range(100, 130))])
    pack_photos("val", [photo(9), photo(9), photo(7)])
    succeed("duplicates", "train", "val")
    assert [(int(row[0]), row[3]) for row in listed()] == [(n, "2") for n in range(2, 32)]


def test_other_values_are_compared_exactly():
    assert "90 of 120" in succeed("duplicates", "data", "--field=patient")
    assert not os.path.exists("duplicates.png")


@pytest.mark.parametrize("as_arrays", [False, True])
def test_statistics_are_those_of_all_the_pixels(as_arrays):
    images = [photo(n, 20 + 30 * n) for n in range(4)]
    values = [it.decode().transpose(2, 0, 1).astype("f4") for it in images] if as_arrays else images
    rows = [{"x": value, "label": n % 2} for n, value in enumerate([None, *values])]
    recordio.pack(rows, "photos", classes=["$a\x1b[2J", "犬"])
    pixels = np.concatenate([image.decode().reshape(-1, 3) for image in images])
    stats = json.loads(succeed("info", "photos", "--stats", "--json"))["stats"]
    np.testing.assert_allclose([stats["mean"], stats["std"]], [pixels.mean(0), pixels.std(0)])
    output = succeed("info", "photos", "--stats", "--picture=stats.png")
    assert f"{pixels.mean(0)[0]:.5g}" in output and "from 20 " in output and "\x1b" not in output
    assert cv2.imread("stats.png").shape == (450, 1100, 3)
