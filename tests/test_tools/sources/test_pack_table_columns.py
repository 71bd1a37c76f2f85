"""Which columns of a label table are taken, in which files, and with how many labels."""

import bz2
import gzip
import io
import json

import pytest
from cli_runner import fail, succeed
from pack_inputs import classes, contents, labels, make_tree, pack, records, refusal, skipped

import recordio
from loader import DataLoader, RecordDataset

pandas = pytest.importorskip("pandas")

PETS = {"5.jpg": "dog", "4.jpg": "dog", "3.jpg": "cat", "2.jpg": "dog", "0.jpg": "cat"}
FRAME = pandas.DataFrame({"filename": list(PETS), "label": list(PETS.values())})
TAGS = {"0.jpg": ["haze", "road"], "1.jpg": ["road"], "2.jpg": ["haze", "water"]}


@pytest.fixture(scope="module")
def src(tmp_path_factory):
    return make_tree(tmp_path_factory.mktemp("src"), [f"{n}.jpg" for n in range(6)])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def table(src, tmp_path, out):
    """Writes a table, and gives the arguments that pack it."""

    def write(content, *options, to=out):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        mode = [] if "--append" in options else ["--overwrite"]
        return "images", src, to, "--labels", tmp_path / "table", "--no-shuffle", *mode, *options

    return write


def named(out):
    names = classes(out)
    return {path: names[label] for path, label in labels(out).items()}


def tags(out):
    names = classes(out)
    return {
        path: sorted(name for name, is_on in zip(names, hot, strict=True) if is_on)
        for path, hot in labels(out).items()
    }


def pets(header, row):
    rows = (row.format(n=n, id=path[0], pet=pet) for n, (path, pet) in enumerate(PETS.items()))
    return "\n".join([header, *rows]) + "\n"


def xlsx(frame, **options):
    pytest.importorskip("openpyxl")
    frame.to_excel(file := io.BytesIO(), **options)
    return file.getvalue()


def parquet(frame):
    pytest.importorskip("pyarrow")
    return frame.to_parquet()


@pytest.mark.parametrize(
    ("header", "row", "column"),
    [
        (",filename,label", "{n},{id}.jpg,{pet}", "filename"),
        (",Unnamed: 0,Bild,Tier", "{n},{n},{id}.jpg,{pet}", "Bild"),
        (",image_id,breed", "{n},{id},{pet}", "image_id"),
        (",id,label", "{n},{id},{pet}", "id"),
        ("id,file,label", "{n},{id}.jpg,{pet}", "file"),
        ("id,fold,label", "{id},1,{pet}", "id"),
        ("sample_id fold label", "{id} 1 {pet}", "sample_id"),
        (",label", "{id},{pet}", "1"),
        (",0,1", "{n},{id}.jpg,{pet}", "0"),
        ('"","file","label"', '"{n}","{id}.jpg","{pet}"', "file"),
        ('"file" "label"', '"{n}" "{id}.jpg" "{pet}"', "file"),
    ],
)
def test_row_numbers_are_not_taken_for_paths(table, out, header, row, column):
    options = ["--label-column=1"] * (header == ",0,1")
    assert f"Paths come from column {column}." in pack(*table(pets(header, row), *options))
    assert named(out) == PETS


def test_a_missing_image_does_not_change_the_column(table, out):
    content = FRAME.to_csv() + "5,77.jpg,cat\n"
    assert "line 7: '77.jpg' is not a file" in refusal(*table(content))
    pack(*table(content, "--on-error=skip"))
    assert named(out) == PETS


@pytest.mark.parametrize("first", ["", "Unnamed: 0", "id", "row"])
def test_two_columns_of_numbers_need_a_choice(table, out, first):
    content = pets(f"{first},sample_id,label", "{n},{id},{pet}")
    assert "sample_id with --path-column" in refusal(*table(content))
    assert "--path-column" in refusal(*table(content + "5,0,cat\n"))
    for choice in ("Sample ID", "2"):
        pack(*table(content, "--path-column", choice))
        assert named(out) == PETS


def test_columns_that_agree_in_every_row_count_as_one(table, out):
    content = pets("image_id,Bild,label", "{id},{id}.jpg,{pet}")
    assert "Paths come from column Bild." in pack(*table(content))
    assert (named(out), records(out)[0]["image_id"]) == (PETS, 5)
    assert "--path-column" in refusal(*table(content + "77,1.jpg,cat\n"))


def test_a_heading_and_suffixes_that_disagree_need_a_choice(table):
    content = pets("image_id,mask,label", "{id},{n}.jpg,{pet}")
    assert "image_id, mask with --path-column" in refusal(*table(content))


@pytest.mark.parametrize("header", [",name,label", "id,filename,label"])
def test_row_numbers_do_not_stand_in_for_absent_images(table, header):
    row = "{n},x{id},{pet}" if header[0] == "," else "{n},x{id}.jpg,{pet}"
    assert "--path-column" in refusal(*table(pets(header, row), "--on-error=skip"))


@pytest.mark.parametrize("header", ["", "sample,digit\n", "id,label\n"])
def test_labels_that_happen_to_name_files(table, out, header):
    options = ["--label-column=digit"] * ("digit" in header)
    pack(*table(header + "5,1.0\n4,0\n3,1\n2,1\n", *options))
    assert labels(out) == {"5.jpg": 1, "4.jpg": 0, "3.jpg": 1, "2.jpg": 1}


@pytest.mark.parametrize("cell", ["NA", "<NA>", "nan", "NULL", "\\N"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_missing_label_is_no_class(table, out, tmp_path, cell, quote):
    content = f'"0.jpg","cat"\n"1.jpg",{quote}{cell}{quote}\n'
    assert "line 2: it has no label" in refusal(*table(content))
    (tmp_path / "classes").write_text(f"cat\n{cell}\n")
    pack(*table(content, "--classes-from", tmp_path / "classes"))
    assert named(out) == {"0.jpg": "cat", "1.jpg": cell}


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("ImageId,PredictionString\n0,n03 8 1 49 27\n1,n03 1 2 3 4\n", "about one each"),
        ("image_name,tags\n0,haze road\n1,road haze\n2,road\n3,road\n", "--multi-label"),
        ("file,label\n0,a|b\n1,c\n2,c\n", "'a|b' became one class"),
        ("file,split\n0,train\n1,train\n", "all 2 images have one class"),
        ("0.jpg,cat\n1.jpg,None\n2.jpg,cat\n", "'None' became a class"),
        ("0.jpg,1,0,0\n1.jpg,0,1,0\n2.jpg,0,0,1\n", "no header says what the 4 columns are"),
    ],
)
def test_a_result_that_is_seldom_meant_has_a_warning(table, content, warning):
    assert warning in pack(*table(content)).partition("Warning: ")[2]


def test_an_ordinary_table_has_no_warning(table):
    assert "Warning" not in pack(*table(FRAME.to_csv().replace("cat", "hot dog")))


def test_a_row_whose_label_is_a_heading_is_no_header(table):
    assert "line 2: 'gone' is not a file" in refusal(*table("id,label\ngone,photo\n4,art\n"))


def test_an_error_cell_is_no_comment(table):
    assert "line 3: '#N/A' is not a file" in refusal(*table("id,label\n0,cat\n#N/A,dog\n"))


def test_the_sheet_that_names_images_is_taken(table, out):
    def workbook(*frames):
        pytest.importorskip("openpyxl")
        with pandas.ExcelWriter(file := io.BytesIO()) as writer:
            for number, frame in enumerate(frames):
                frame.to_excel(writer, sheet_name=f"s{number}", index=False)
        return file.getvalue()

    pack(*table(workbook(pandas.DataFrame({"Read me": ["Pets"]}), FRAME)))
    assert named(out) == PETS
    assert "several sheets (s0, s1)" in refusal(*table(workbook(FRAME[:2], FRAME[2:])))


def test_one_hot_columns_are_refused(table):
    assert "cat, dog with --label-column" in refusal(*table("file,cat,dog\n0,1,0\n1,0,1\n"))


SHUFFLED = FRAME.set_axis([3, 9, 0, 1, 2])
FORMS = {
    "xlsx": lambda: xlsx(FRAME, index=False, startrow=2),
    "parquet": lambda: parquet(SHUFFLED),
    "parquet by path": lambda: parquet(FRAME.set_index("filename")),
    "gzip": lambda: gzip.compress(FRAME.to_csv(index=False).encode("utf-16")),
    "bzip2": lambda: bz2.compress(FRAME.to_json(orient="records", lines=True).encode()),
    "columns": SHUFFLED.to_json,
    "index": lambda: SHUFFLED.to_json(orient="index", indent=1),
    "split": lambda: SHUFFLED.to_json(orient="split"),
    "table": lambda: SHUFFLED.to_json(orient="table"),
    "values": lambda: FRAME.to_json(orient="values", indent=1),
    "columns by path": FRAME.set_index("filename").to_json,
    "index by path": lambda: FRAME.set_index("filename").to_json(orient="index"),
    "lists": lambda: json.dumps(FRAME.to_dict("list")),
    "lists with a header": lambda: json.dumps([["file", "class"], *PETS.items()]),
    "lines of lists": lambda: "\n".join(map(json.dumps, PETS.items())),
    "wrapped": lambda: json.dumps({"labels": list(PETS.items())}),
    "rooted": lambda: pets("", "/{id}.jpg {pet}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_records(table, out, form):
    pack(*table(FRAME.to_csv(index=False)))
    clean = contents(out)
    pack(*table(FORMS[form]()))
    assert contents(out) == clean


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: xlsx(FRAME)[:-40], "no readable xlsx"),
        (lambda: parquet(FRAME)[:-40], "no readable Parquet"),
        (lambda: parquet(FRAME.assign(pixels=b"\xff")), "a column of bytes"),
        (lambda: gzip.compress(FRAME.to_csv().encode())[:-9], "cut short"),
        (lambda: xlsx(FRAME.replace("cat", None)), "row 4: it has no label"),
        (lambda: FRAME.replace("cat", None).to_json(), "row 3: it has no label"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(table, make, cause):
    assert cause in refusal(*table(make()))


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "café"), ("gbk", "狗")])
def test_an_encoding_serves_the_table_and_the_class_list(table, out, tmp_path, encoding, name):
    (tmp_path / "classes").write_bytes(f"dog\n{name}\n".encode(encoding))
    content = f"0.jpg,{name}\n".encode(encoding)
    assert "--encoding" in refusal(*table(content))
    assert "no text encoding" in refusal(*table(content, "--encoding=hex"))
    pack(*table(content, "--encoding", encoding, "--classes-from", tmp_path / "classes"))
    assert (labels(out), classes(out)) == ({"0.jpg": 1}, ["dog", name])


def test_long_cells_and_lines(table, out, monkeypatch):
    pack(*table(f"file,label,mask\n0.jpg,cat,{'1 2 ' * 40_000}3\n"))
    assert len(records(out)[0]["mask"]) == 160_001
    content = '[{"file": "0.jpg",' + " " * (65 << 20) + '"label": 3}]'
    pack(*table(content))
    assert labels(out) == {"0.jpg": 3}
    monkeypatch.setattr(recordio.limits, "record_bytes", 1 << 20)
    assert "the limit of 1,048,576 characters" in refusal(*table(content))


def test_a_name_with_spaces_follows_a_stem(table, out):
    pack(*table("0 707-320\n1 707-320\n2 707-320\n3 Cessna 172\n5 Boeing 707\n"))
    assert (labels(out)["5.jpg"], classes(out)) == (1, ["707-320", "Boeing 707", "Cessna 172"])
    pack(*table("5 cat 0.5\n4 dog 1.5\n"))
    assert (classes(out), records(out)[1]["column_3"]) == (["cat", "dog"], 1.5)


@pytest.mark.parametrize(
    ("listed", "label", "name"),
    [
        ("n02 crane\nn01 tench, Tinca tinca\nn03 crane\n", "n01", "n01 tench, Tinca tinca"),
        ("n02 crane\nn01 tench\n", "tench", "n01 tench"),
        ("/a/abbey 0\n/a/alley 1\n", "1", "/a/alley"),
        ("Grade 0\nGrade 1\n", "Grade 1", "Grade 1"),
    ],
)
def test_published_class_lists(table, out, tmp_path, listed, label, name):
    sheet = xlsx(pandas.Series(listed.splitlines()), index=False, header=False)
    for content in (listed.encode(), gzip.compress(listed.encode()), sheet):
        (tmp_path / "classes").write_bytes(content)
        pack(*table(f"0.jpg,{label}\n", "--classes-from", tmp_path / "classes"))
        assert (labels(out), named(out)) == ({"0.jpg": 1}, {"0.jpg": name})


LISTS = pandas.DataFrame({"image_name": list(TAGS), "tags": list(TAGS.values())})
SEVERAL = {
    "spaces": lambda: "image_name,tags\n0,road haze\n1,road\n2,haze  water\n",
    "bars": lambda: "image_name,tags\n0,haze|road\n1,road|road\n2,haze | water\n",
    "list": lambda: "0.jpg haze road\n1.jpg road\n2.jpg haze water\n",
    "lists in csv": LISTS.to_csv,
    "arrays in csv": lambda: LISTS.to_csv().replace("', '", "' '"),
    "rows": lambda: LISTS.explode("tags").reset_index(drop=True).to_csv(),
    "json": LISTS.to_json,
    "oneflow": lambda: json.dumps(TAGS),
    "parquet": lambda: parquet(LISTS),
}


@pytest.mark.parametrize("form", SEVERAL)
def test_several_labels_an_image(table, out, form):
    pack(*table(SEVERAL[form](), "--multi-label"))
    assert (tags(out), classes(out)) == (TAGS, ["haze", "road", "water"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('file,tags\n0,"a,b|c"\n', "--label-separator"),
        ("file,tags\n0,a b\n1,b c\n2,a c;\n", "--label-separator"),
        ("file,tags\n0,big cat\n0,dog\n", "--label-separator"),
        ("file,label,sure\n0,cat,1\n0.jpg,dog,0\n", "line 3: it has the image of line 2"),
        ("file,tags\n0,1 -1\n", "labels from 0"),
        ("file,tags\n0,0 1 1\n", "a yes or no for each class"),
        ("file,tags\n0,a\n1,NA\n", "line 3: it has no label"),
    ],
)
def test_doubtful_labels_of_several(table, content, cause):
    assert cause in refusal(*table(content, "--multi-label"))


def test_separators_numbers_and_images_of_no_class(table, out):
    pack(*table("file,tags\n0,big cat\n0,dog\n", "--multi-label", "--label-separator=none"))
    assert tags(out) == {"0.jpg": ["big cat", "dog"]}
    summary = pack(*table("file,tags\n0,3/1\n1,\n", "--multi-label", "--label-separator=/"))
    assert (tags(out), len(classes(out))) == ({"0.jpg": ["1", "3"], "1.jpg": []}, 4)
    assert "1 image got no class" in summary
    pack(*table("file,tags\n0,a\n1,a\n1,nan\n", "--multi-label", "--on-error=skip"))
    assert (tags(out), len(skipped(out))) == ({"0.jpg": ["a"]}, 1)


def test_several_labels_through_the_other_commands(table, out, tmp_path):
    pack(*table(json.dumps(TAGS), "--multi-label"))
    batch = next(iter(DataLoader(RecordDataset(out), batch_size=3)))
    assert batch["class/label"].tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1]]
    assert "true at 0 (haze), 2 (water)" in succeed("show", out, 2)
    balance = json.loads(succeed("info", out, "--json"))["balance"]["classes"]
    assert {row["name"]: row["records"] for row in balance} == {"haze": 2, "road": 2, "water": 1}

    pack(*table("3.jpg water\n", "--multi-label", "--append"))
    assert "recordio merge" in refusal(*table("4.jpg fog\n", "--multi-label", "--append"))
    assert "class/label" in refusal(*table("4.jpg road\n", "--append"))
    other, both = tmp_path / "other", tmp_path / "both"
    pack(*table("4.jpg water\n", "--multi-label", "--classes-from", out, to=other))
    assert labels(other)["4.jpg"].tolist() == [False, False, True]
    pack(*table("4.jpg water fog\n", "--multi-label", to=other))
    succeed("merge", out, other, both)
    assert tags(both) == {**TAGS, "3.jpg": ["water"], "4.jpg": ["fog", "water"]}
    pack(*table("4.jpg water\n", to=other))
    assert "same fields" in fail("merge", out, other, both, "--overwrite")


def test_a_series_that_pandas_saved(table, out):
    succeed("pack", *table(pandas.Series(PETS).to_csv()))
    assert named(out) == PETS


def test_a_first_row_that_may_be_the_header_of_pandas_is_announced(table):
    nameless = pandas.DataFrame([(5, 1), (4, 1), (3, 0)])
    assert "If it is a header" in succeed("pack", *table(nameless.to_csv(index=False)))
    assert "header" not in succeed("pack", *table(nameless.to_csv(index=False, header=False)))


def test_an_index_that_parquet_holds_only_as_a_range(table, out):
    pets = pandas.DataFrame(
        {"label": ["dog", "dog", "cat"]}, pandas.RangeIndex(5, 2, -1, name="id")
    )
    succeed("pack", *table(pets.to_parquet()))
    assert named(out) == {"5.jpg": "dog", "4.jpg": "dog", "3.jpg": "cat"}


def test_an_id_of_words_counts_as_a_path(tmp_path, out):
    src = make_tree(tmp_path / "words", ["a.jpg", "b.jpg"])
    arguments = "images", src, out, "--labels", tmp_path / "table"
    (tmp_path / "table").write_text("mask,id,label\nb.jpg,a,cat\na.jpg,b,dog\n")
    assert "mask, id with --path-column" in refusal(*arguments)
    (tmp_path / "table").write_text("original,id,label\nx.jpg,a,cat\ny.jpg,b,dog\n")
    pack(*arguments)
    assert named(out) == {"a.jpg": "cat", "b.jpg": "dog"}


def test_a_missing_first_image_is_not_dropped_as_a_header(table):
    assert "line 1: it may be the header" in refusal(*table("gone,photo\n4,art\n"))
    assert "'gone' was read as a heading" in pack(*table("gone,target\n4,arrow\n"))


def test_a_name_with_a_space_among_commas(table, out):
    pack(*table('file,tags\n0,"cat,dog"\n1,"cat,fox"\n2,sea lion\n', "--multi-label"))
    assert classes(out) == ["cat", "dog", "fox", "sea lion"]


def test_a_point_in_the_text_of_a_workbook_may_part_thousands(table, out):
    summary = pack(*table(xlsx(FRAME[:2].assign(typed=[3, "1.200"], n=[3, 1.234]), index=False)))
    assert [(record["typed"], record["n"]) for record in records(out)] == [
        ("3", 3),
        ("1.200", 1.234),
    ]
    assert "typed is kept as text: '1.200'" in summary
