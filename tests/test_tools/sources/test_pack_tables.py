"""Label tables and class lists, as people and spreadsheets save them."""

import json
import math
import os
import sys

import pytest
from cli_runner import run_process
from pack_inputs import classes, contents, labels, make_tree, pack, records, refusal, skipped

FILES = ["in/a 1.jpg", "in/café.png", "b.jpg"]
CLEAN = "path,label\nin/a 1.jpg,big cat\nin/café.png,dög\nb.jpg,big cat\n"
OBJECTS = [
    dict(zip(("path", "label"), row.split(","), strict=True)) for row in CLEAN.split("\n")[1:4]
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def table(tmp_path, out):
    """Writes a table, and gives the arguments that pack it."""
    make_tree(tmp_path / "src", FILES)

    def write(content, *options):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        source = [tmp_path / "src", out, "--labels", tmp_path / "table"]
        return "images", *source, "--no-shuffle", "--overwrite", *options

    return write


SAME_AS_CLEAN = {
    "spaces inside quotes": '"in/a 1.jpg " " big cat"\n"in/café.png " dög\n"b.jpg " "big cat "\n',
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,\n\n"),
    "title": "Pets, by owner\nExported,2024-01-02\n\n" + CLEAN,
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "header case": CLEAN.replace("path,label", "File Name,LABEL"),
    "unknown header": CLEAN.replace("path,label", "Bild,Tier"),
    "no header": CLEAN.removeprefix("path,label\n"),
    "repeated header": CLEAN.replace("b.jpg", "path,label\nb.jpg"),
    "path case": CLEAN.replace("in/a 1.jpg", "IN/A 1.JPG"),
    "backslashes": CLEAN.replace("in/", ".\\in\\"),
    "another machine": CLEAN.replace("in/", "C:\\data\\src\\in\\"),
    "decomposed": CLEAN.replace("é", "e\u0301").replace("ö", "o\u0308"),
    "no suffixes": CLEAN.replace(".jpg", "").replace(".png", ""),
    "no-break space": CLEAN.replace("big cat", "big\xa0cat", 1),
    "quotes and spaces": "".join(f'"{o["path"]}", "{o["label"]}" \n' for o in OBJECTS),
    "margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "label first": "".join(f"{o['label']},{o['path']}\n" for o in OBJECTS),
    "list": CLEAN.removeprefix("path,label\n").replace(",", "  "),
    "list with header": CLEAN.replace(",", " "),
    "json lines": "".join(json.dumps(item) + "\n\n" for item in OBJECTS),
    "json": json.dumps(OBJECTS, indent=1),
    "oneflow": "".join(json.dumps({o["path"]: o["label"]}) + "\n" for o in OBJECTS),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_same_result_as_a_clean_table(table, out, name):
    pack(*table(CLEAN))
    assert labels(out) == {"in/a 1.jpg": 0, "in/café.png": 1, "b.jpg": 0}
    assert classes(out) == ["big cat", "dög"]
    clean = contents(out)
    pack(*table(SAME_AS_CLEAN[name]))
    assert contents(out) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "line 3: 'in/caf"),
        (b"PK\x03\x04sheet", "a spreadsheet"),
        ("", "none of its first rows names an image"),
        ("gone.jpg,cat\nb.jpg,dog\n", "line 1: 'gone.jpg' is not a file"),
        ("gone,cat\nb,dog\n", "line 1: it may be the header"),
        ("id,label\ngone,cat\nb,dog\n", "line 2: 'gone' is not a file"),
        (CLEAN + "../table,cat\n", "line 5: '../table' lies outside"),
        (CLEAN + "B.JPG,dög\n", "b.jpg more than once"),
        (CLEAN.replace("dög", ""), "line 3: it has no label"),
        (CLEAN.replace("dög", "#N/A"), "line 3: it has no label"),
        (CLEAN.replace("dög", "Big Cat"), "differ only in letter case"),
        (CLEAN.replace("dög", "dog, small"), "line 3: it has 3 cells"),
        (CLEAN.replace("dög", '"dog'), "line 3: its quotes do not pair up"),
        (CLEAN.replace("big cat", "1"), "line 3: the label 'dög' is not a whole number"),
        ("path,label\nb.jpg,0.37\n", "--label-column none"),
        ("path,label\nb.jpg,1.2E+11\n", "not a whole number"),
        ("b.jpg,\nin/a 1.jpg,2\nin/café.png,3\n", "line 1: it has no label"),
        (CLEAN.replace("dög", "\x1b[32mdog"), "line 3: its label '\\x1b[32mdog' holds"),
        ("path,breed,owner\nb.jpg,pug,Ann\n", "Choose one of breed, owner with --label-column"),
        ("path,label,Label\nb.jpg,a,b\n", "two columns called 'label'"),
        ('{"path": "b.jpg", "label": 1}\n{"path": \n', "line 2: invalid JSON"),
        ('{"path": "b.jpg", "label": 1, "label": 2}\n', "'label' is repeated"),
        ('{"path": "b.jpg", "label": [1, 2]}\n', "its label is a list"),
    ],
)
def test_doubtful_table_is_refused_with_its_cause(table, out, content, message):
    assert message in refusal(*table(content))
    assert not out.exists()


def test_numbers_are_the_labels(table, out):
    pack(*table("b.jpg 1.000e+01\nin/a 1.jpg 2.0\nin/café.png -1\n"))
    assert labels(out) == {"b.jpg": 10, "in/a 1.jpg": 2, "in/café.png": -1}
    assert classes(out)[10] == "10"


def test_further_columns_get_one_type_each(table, out):
    header = "path;label;n;weight;zip;ok;gaps;doubt;filename;note\n"
    rows = 'b.jpg;a;1;0,5;007;TRUE;3;1,234;x;"two\nlines"\nin/a 1.jpg;a;-2;2;123;false;;2,500;y\n'
    summary = pack(*table(header + rows))
    first, second = (list(record.items())[3:] for record in records(out))
    assert first == [
        *{"n": 1, "weight": 0.5, "zip": "007", "ok": True, "gaps": 3.0}.items(),
        *{"doubt": "1,234", "table/filename": "x", "note": "two\nlines"}.items(),
    ]
    assert [type(value) for _, value in second] == [int, float, str, bool, float, str, str, str]
    assert math.isnan(dict(second)["gaps"])
    assert "doubt is kept as text" in summary
    assert "1 image (not in the table): in/café.png" in summary


@pytest.mark.parametrize("cell", ["1.200", "1,200", "1 200", "about 3"])
def test_a_doubtful_number_stays_text_and_is_reported(table, out, cell):
    summary = pack(*table(f"path;label;n\nb.jpg;a;3\nin/a 1.jpg;a;{cell}\n"))
    assert [record["n"] for record in records(out)] == ["3", cell]
    assert f"Column n is kept as text: {cell!r}" in summary


def test_json_values_keep_their_types(table, out):
    rows = [
        {"file": "b.jpg", "class": 1, "box": [1, 2.5], "tags": ["x"], "meta": {"a": 1}, "id": "7"},
        {"file": "in/a 1.jpg", "class": 0, "box": [3, 4], "tags": [], "id": "8"},
    ]
    pack(*table("\n".join(map(json.dumps, rows))))
    assert [repr(list(record.values())[3:]) for record in records(out)] == [
        "[[1.0, 2.5], ['x'], '{\"a\": 1}', '7']",
        "[[3.0, 4.0], [], 'null', '8']",
    ]


def test_choosing_the_label_column(table, out):
    content = "path,breed,owner\nb.jpg,pug,Ann\n"
    for choice in ("Owner", "3"):
        pack(*table(content, "--label-column", choice))
        assert (classes(out), records(out)[0]["breed"]) == (["Ann"], "pug")
    pack(*table(content, "--label-column=none"))
    assert list(records(out)[0]) == ["encoded", "filename", "breed", "owner"]
    assert "Choose from: breed, owner" in refusal(*table(content, "--label-column=age"))
    pack(*table("image,caption\nb.jpg,A pug.\n"))
    assert (classes(out), records(out)[0]["caption"]) == ([], "A pug.")


def test_bad_rows_are_skipped_on_request(table, out, tmp_path):
    pack(*table(CLEAN.replace("dög", "") + "gone.jpg,ant\n", "--on-error=skip"))
    assert labels(out) == {"in/a 1.jpg": 0, "b.jpg": 0}
    assert list(skipped(out)) == [f"{tmp_path / 'table'}, line {line}" for line in (3, 5)]


def test_a_name_that_fits_two_files(table, tmp_path):
    make_tree(tmp_path / "src", ["b.png"])
    assert "may mean 'b.jpg' or 'b.png'" in refusal(*table(CLEAN.replace("b.jpg", "b")))


@pytest.mark.parametrize(
    "content",
    [
        "dög\nant\nbig cat\n".encode("utf-16"),
        '\ufeff# pets\r\n"dög",,\r\n ant \r\nBig Cat\r\n\r\n'.encode(),
        "id,name\n2,big cat\n0,dög\n1,ant\n".encode(),
        "dög\t0.0\nant\t1\nbig cat\t2\n".encode(),
        "0 dög\n1 ant\n2 big cat\n".encode(),
        json.dumps(["dög", "ant", "big cat"]).encode(),
        json.dumps({"big cat": 2, "dög": 0, "ant": 1}).encode(),
        json.dumps({"2": "big cat", "0": "dög", "1": "ant"}).encode(),
    ],
)
def test_class_lists(table, out, tmp_path, content):
    (tmp_path / "classes").write_bytes(content)
    pack(*table(CLEAN, "--classes-from", tmp_path / "classes"))
    assert labels(out) == {"in/a 1.jpg": 2, "in/café.png": 0, "b.jpg": 2}
    pack(*table("b.jpg 1\n", "--classes-from", tmp_path / "classes"))
    assert classes(out)[labels(out)["b.jpg"]] == "ant"
    assert "'3' is not among" in refusal(
        *table("b.jpg 3\n", "--classes-from", tmp_path / "classes")
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Class\ndög\nbig cat\n", "line 1: 'Class' may be a heading"),
        ("My pets\n\ndög\nbig cat\n", "line 2: the blank line"),
        ("dög\nbig cat\ndög\n", "'dög' twice"),
        ("0,dög\n0,big cat\n", "is also that of 'dög'"),
        ('{"dög": 0, "big cat": 1000000000000}', "out of range"),
        ("0,dög\n1,big cat\nant\n", "line 3: 'ant' is not numbered"),
        ("id,en,de\n0,dög,x\n1,big cat,y\n", "line 1: it has over two columns"),
        ("id,name,note\n0,dög,x\n1,,y\n", "line 3: '1,,y' lacks"),
        ('{"dög": 0, "big cat": null}', "the label of 'big cat' is not a whole number"),
        ("\n", "has no class names"),
    ],
)
def test_doubtful_class_lists(table, tmp_path, content, message):
    (tmp_path / "classes").write_bytes(content.encode())
    assert message in refusal(*table(CLEAN, "--classes-from", tmp_path / "classes"))


@pytest.mark.parametrize(
    "content",
    [
        'Pets\nNote;Class name;ID\n"a;b";big cat;1\n;dög;0\n',
        '{"big cat": 1.0, "dög": "0"}',
        "```\ndög\nbig cat\n```\n",
    ],
)
def test_class_lists_as_other_programs_write_them(table, out, tmp_path, content):
    (tmp_path / "classes").write_bytes(content.encode())
    pack(*table(CLEAN, "--classes-from", tmp_path / "classes"))
    assert classes(out) == ["dög", "big cat"]


@pytest.mark.parametrize(
    ("label", "message"),
    [("big cat.", "may be one"), ("ｂｉｇ cat", "may be one"), ("#DIV/0!", "it has no label")],
)
def test_a_slip_makes_no_new_class(table, label, message):
    assert message in refusal(*table(CLEAN.replace("dög", label)))


def test_a_label_column_with_no_values_is_not_taken_for_none(table):
    assert "line 2: it has no label" in refusal(*table("file\tclass\nb.jpg\t\nin/a 1.jpg\t\n"))


@pytest.mark.parametrize("cell", ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "１２３４．５"])
def test_numbers_as_other_countries_write_them(table, out, cell):
    pack(*table(f"path;label;weight\nb.jpg;３;{cell}\nin/a 1.jpg;0;#DIV/0!\n"))
    first, second = records(out)
    assert (first["class/label"], first["weight"]) == (3, 1234.5) and math.isnan(second["weight"])


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are always Unicode")
def test_a_locale_that_cannot_spell_a_path_is_named(table):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "PYTHONUTF8=1" in run_process("pack", *table(CLEAN), env=os.environ | locale).stderr
