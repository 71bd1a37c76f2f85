"""`recordio pack table`, on files that pandas, Arrow and openpyxl wrote."""

import bz2
import datetime
import decimal
import gzip
import json

import numpy as np
import openpyxl
import pandas
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from pack_inputs import contents, make_tree, pack, picture, records, refusal, skipped
from shard_files import exact

import recordio

ROWS = [
    {"id": 2**53 + 1, "zip": "007", "day": "2024-01-02", "score": None, "ok": True, "note": "NA"},
    {"id": -1, "zip": "123", "day": "2024-01-03", "score": 0.1, "ok": None, "note": ' a,"b"\nc '},
    {"id": None, "zip": None, "day": "2024-01-04", "score": 2.0, "ok": False, "note": "né"},
]
FRAME = pandas.DataFrame(ROWS, dtype=object).astype({"id": "Int64", "score": "Float64"})


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packed(*arguments):
    pack("table", *arguments, "out", "--overwrite")
    return records("out")


def text_file(text, name="a.csv", encoding="utf-8"):
    with open(name, "w", encoding=encoding, newline="") as file:
        file.write(text)
    return name


def json_lines(rows, name="a.jsonl"):
    return text_file("".join(json.dumps(row) + "\n" for row in rows), name)


def arrow_stream(path):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def zstd_lines(path):
    with pa.output_stream(path, "zstd") as stream:
        stream.write("".join(json.dumps(row) + "\n" for row in ROWS).encode())


SAVERS = {
    "a.parquet": lambda path: FRAME.to_parquet(path, row_group_size=2),
    "a.feather": FRAME.to_feather,
    "a.arrow": arrow_stream,
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "a.csv.xz": lambda path: FRAME.to_csv(path, index=False),
    "semicolons.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=","),
    "a.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.jsonl.zst": zstd_lines,
    "a.json": lambda path: FRAME.to_json(path, orient="records", indent=2),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_records(name):
    SAVERS[name](name)
    assert exact(packed(name)) == exact(ROWS)
    assert sorted(map(str, packed(name, "--shuffle", "--seed=1"))) == sorted(map(str, ROWS))


@pytest.mark.parametrize("table", [FRAME, pa.Table.from_pandas(FRAME)], ids=["pandas", "arrow"])
def test_a_table_in_memory_packs_to_the_bytes_of_its_file(tmp_path, table):
    FRAME.to_parquet("a.parquet")
    pack("table", "a.parquet", "out", "--shuffle")
    recordio.pack(table, "direct", shuffle=True, num_workers=1)
    assert contents(tmp_path / "direct") == contents(tmp_path / "out")


def test_a_workbook_keeps_the_types_of_its_cells():
    sheet = (book := openpyxl.Workbook()).active
    for row in (
        ["Report"],
        [],
        ["id", "code", "x", "day"],
        [1, "12", 1, datetime.date(2024, 1, 2)],
    ):
        sheet.append(row)
    sheet.append([2, " 7", "#N/A"])
    sheet.append([3, None, 2.5])
    book.create_sheet("empty")
    book.save("a.xlsx")
    assert exact([list(record.values()) for record in packed("a.xlsx")]) == exact(
        [[1, "12", 1.0, "2024-01-02"], [2, " 7", None, None], [3, None, 2.5, None]]
    )
    book["empty"].append(["more"])
    book.save("a.xlsx")
    assert "several sheets" in refusal("table", "a.xlsx", "other")


def test_arrow_types_keep_their_values():
    moment = np.datetime64("2024-01-02T03:04:05.123456789")
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(
        np.arange(12, dtype="f4").reshape(2, 2, 3)
    )
    columns = {
        "big": pa.array([2**64 - 1, 1], pa.uint64()),
        "at": pa.array([moment, None]).cast(pa.timestamp("ns", "Asia/Tokyo")),
        "day": [datetime.date(2024, 1, 2), None],
        "price": [decimal.Decimal("1.10"), None],
        "kind": pa.array(["a", None]).dictionary_encode(),
        "tokens": [[1, None], []],
        "chat": [[{"at": datetime.timedelta(seconds=1), "role": "user"}, None], None],
        "map": pa.array([[("k", 1)], [("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())),
        "tensor": tensors,
        "nothing": [None, None],
    }
    pq.write_table(pa.table(columns).slice(0, 1), "a.parquet")
    turn = {"at": np.timedelta64(10**6, "us"), "role": "user"}
    values = [2**64 - 1, moment, np.datetime64("2024-01-02"), "1.10", "a", [1, None], [turn, None]]
    values += [{"k": 1}, np.arange(6, dtype="f4").reshape(2, 3), None]
    assert exact(packed("a.parquet")) == exact([dict(zip(columns, values, strict=True))])
    recordio.pack(pa.table(columns).slice(1), "second")
    assert exact(records("second")[0]["tensor"]) == exact(
        np.arange(6, 12, dtype="f4").reshape(2, 3)
    )
    assert records("second")[0]["map"] == [["k", 1], ["k", 2]]


@pytest.mark.parametrize("workers", [0, 2])
def test_numbers_pack_to_the_bytes_of_their_rows(tmp_path, workers):
    ids = np.arange(5000) ** 3 - 2**31 - 5
    table = pa.table({"id": ids, "x": (ids / 7).astype("f4"), "even": ids % 2 == 0})
    pq.write_table(table, "a.parquet", row_group_size=1500)
    pack("table", "a.parquet", "out", f"--workers={workers}", "--shards=3")
    recordio.pack(table.to_pylist(), "rows", shards=3)
    assert contents(tmp_path / "out") == contents(tmp_path / "rows")


def test_a_named_index_of_pandas_is_kept():
    frame = pandas.DataFrame({"x": [1, 2, 3]}, pandas.RangeIndex(10, 16, 2, name="id"))
    frame.to_parquet("a.parquet", row_group_size=2)
    recordio.pack(frame, "direct")
    assert packed("a.parquet") == records("direct") == frame.reset_index().to_dict("records")


def test_types_that_settle_late_apply_to_every_row():
    early = [{"a": 1, "b": 1, "c": None, "d": "x"}] * 30_000
    late = {"a": 0.5, "b": "n/k", "c": 7, "d": "x"}
    pandas.DataFrame([*early, late], dtype=object).to_csv("a.csv", index=False)
    for name in ("a.csv", json_lines([*early, late])):
        assert "b is kept as text" in pack("table", name, "out", "--overwrite")
        found = recordio.Reader("out").read([0, -1])
        assert exact(found) == exact([{"a": 1.0, "b": "1", "c": None, "d": "x"}, late])


def test_json_keeps_its_nesting_and_keys_that_only_some_rows_have():
    chat = [{"role": "user", "content": [{"text": "hi"}]}, {"role": "bot", "content": "12"}]
    rows = [{"chat": chat, "id": 10**30}, {"id": 1, "extra": {"when": "2024-01-02"}}]
    assert packed(json_lines(rows)) == [{**rows[0], "extra": None}, {**rows[1], "chat": None}]
    assert packed(json_lines([{"v": "a"}, {"v": ["a"]}])) == [{"v": '"a"'}, {"v": '["a"]'}]


def test_several_files_join_their_columns():
    expected = [{"a": 1.0, "b": "x", "c": None}, {"a": 0.5, "b": None, "c": 2}]
    names = text_file("a,b\n1,x\n"), text_file("c;a\n2;0,5\n".replace("0,5", "0.5"), "b.csv")
    assert exact(packed(*names)) == exact(expected)
    pq.write_table(pa.table({"a": [1], "b": ["x"]}), "a.parquet")
    pq.write_table(pa.table({"c": [2], "a": [0.5]}), "b.parquet")
    assert exact(packed("a.parquet", "b.parquet")) == exact(expected)
    assert "different kinds" in refusal("table", "a.parquet", "a.csv", "other")
    pq.write_table(pa.table({"a": [2**53 + 1]}), "c.parquet")
    assert "c.parquet does not fit" in refusal("table", "b.parquet", "c.parquet", "other")


CLEAN = [{"name": "cat", "n": 1, "x": 1234.5}, {"name": "dog", "n": None, "x": 0.25}]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffname,n,x\r\ncat,1,1234.5\r\ndog,,0.25\r\n\r\n",
        "My animals,,\n,,\nname,n,x\ncat,1,1234.5\n,,\ndog,NA,.25",
        '# saved today, by me, at noon\nname, n, x\ncat, 1, "1,234.5"\ndog, #N/A, 2.5e-01\n',
        "sep=;\nname;n;x;\ncat;1;1234,5;\nname;n;x;\ndog;;0,25;\n",
    ],
)
def test_a_csv_file_as_people_save_it_gives_the_clean_files_records(text):
    assert exact(packed(text_file(text))) == exact(CLEAN)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("1,a\n2,b\n", ["--no-header"], [{"1": 1, "2": "a"}, {"1": 2, "2": "b"}]),
        ("land,2020\nx,5\n", ["--header"], [{"land": "x", "2020": 5}]),
        ("zip,v\n123,1.10\n", ["--keep-text=zip", "--keep-text=v"], [{"zip": "123", "v": "1.10"}]),
        ('a\tb\n"Hi" she said\tx\n', ["--no-quotes"], [{"a": '"Hi" she said', "b": "x"}]),
        ("tags\na;b\nc;d\n", ["--delimiter=,"], [{"tags": "a;b"}, {"tags": "c;d"}]),
        (",x\n0,12345678901234567890\n", [], [{"1": 0, "x": 12345678901234567890}]),
        ('x\n1\n""\n', [], [{"x": 1}, {"x": None}]),
    ],
)
def test_flags_settle_what_a_file_leaves_open(text, flags, expected):
    assert exact(packed(text_file(text), *flags)) == exact(expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "1,a\n2,b\n", "--header or --no-header"),
        ("a.csv", "a,a\nx,y\n", "two columns called 'a'"),
        ("a.csv", "a,b\nx,y\nx,y\nx,y,z\n", "a.csv, line 4: it has 3 cells"),
        ("a.csv", 'a,b\nx,"y\nx,y\n', "line 2: its quotes do not pair up"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b\n\udce9,x\n", "--encoding"),
        ("a.jsonl", '{"a": 1}\n{"a": \n{"a": 1}\n', "a.jsonl, line 2: it is invalid JSON"),
        ("a.jsonl", '{"a": 1}\n{"a": 1, "a": 2}\n', "'a' is repeated"),
        ("a.jsonl", '{"a": 1}\n7\n', "line 2: 7 is no JSON object"),
        ("a.jsonl", '{"a": 1}\n{"a": ' + "[" * 9999 + "\n", "line 2"),
        ("a.json", '{"a": {"0": 1, "1": 2}}', 'orient="records"'),
    ],
    ids=range(11),
)
def test_a_doubtful_or_broken_table_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(text.encode(errors="surrogateescape"))
    assert message in refusal("table", name, "out")
    assert not (tmp_path / "out/index.json").exists()


def test_a_row_of_totals_gets_a_warning():
    assert "Total, became a record" in pack("table", text_file("a,b\nx,1\nTotal,1\n"), "out")


def test_bad_rows_are_skipped_and_listed(tmp_path):
    assert packed(text_file("a,b\n1,x\n2\n3,z\n"), "--on-error=skip") == [
        {"a": 1, "b": "x"},
        {"a": 3, "b": "z"},
    ]
    assert list(skipped(tmp_path / "out")) == ["a.csv, line 3"]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.arrow", "a.jsonl.gz", "a.jsonl.zst"])
def test_a_cut_file_is_refused_even_when_skipping(tmp_path, name):
    SAVERS[name](name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    assert f"{name} is cut short" in refusal("table", name, "out", "--on-error=skip")


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress])
def test_a_compressed_parquet_file_is_read(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(FRAME.to_parquet()))
    assert exact(packed("a")) == exact(ROWS)


def test_what_expands_past_the_limit_is_refused(monkeypatch):
    pq.write_table(pa.table({"x": [bytes(50_000)]}), "a.parquet")
    pandas.DataFrame({"x": ["a" * 30_000]}).to_excel("a.xlsx")
    monkeypatch.setattr(recordio.limits, "record_bytes", 20_000)
    assert "has rows of over 20,000 bytes" in refusal("table", "a.parquet", "out")
    assert "expands to" in refusal("table", "a.xlsx", "out")


def test_columns_are_stacked_into_arrays():
    text_file("y,p1,p2,p3,q\n1,1,2,3,0.5\n0,4,5,6,\n")
    found = packed("a.csv", "--stack=p:uint8=p*", "--stack=rest=p3..q")
    assert exact(found[1]) == exact({"y": 0, "p": np.uint8([4, 5, 6]), "rest": np.r_[6, np.nan]})
    assert "line 2: uint8 cannot hold 0.5" in refusal("table", "a.csv", "x", "--stack=v:uint8=q")
    assert "no column is 'z'" in refusal("table", "a.csv", "x", "--stack=v=z")
    assert "two fields would be called 'y'" in refusal("table", "a.csv", "x", "--stack=y=p1,p2")
    text_file(f"a,b\n{2**53 + 1},0.5\n")
    assert "float64 cannot hold" in refusal("table", "a.csv", "x", "--stack=v=a,b")


def test_a_column_of_lists_becomes_arrays():
    pq.write_table(pa.table({"v": pa.array([[1, 2], [], None], pa.list_(pa.int16()))}), "a.parquet")
    expected = [{"v": np.int16([1, 2])}, {"v": np.int16([])}, {"v": None}]
    assert exact(packed("a.parquet", "--stack=v=v")) == exact(expected)
    json_lines([{"v": [1, 2]}, {"v": []}, {}])
    assert exact(packed("a.jsonl", "--stack=v:int16=v")) == exact(expected)


def test_the_files_that_a_column_names_are_embedded(tmp_path):
    make_tree(tmp_path / "data", {"a/1.jpg": picture("1"), "b.wav": b"RIFF", "c.txt": b"hi"})
    rows = [{"image": "a\\1.jpg", "more": ["b.wav", "c.txt"]}, {"image": None}, {"image": "x.jpg"}]
    json_lines(rows, "data/a.jsonl")
    flags = "--embed=image", "--embed=more"
    assert "line 3: column 'image'" in refusal("table", "data/a.jsonl", "other", *flags)
    first, second = packed("data/a.jsonl", *flags, "--on-error=skip")
    assert (first["image"], first["more"]) == (recordio.Image(picture("1")), [b"RIFF", "hi"])
    assert (first["image/path"], second["image"]) == ("a\\1.jpg", None)
