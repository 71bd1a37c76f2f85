"""A derived dataset works wherever a dataset does, and cannot harm or mistake its base."""

import contextlib
import pickle
import shutil
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest
from cli_runner import fail, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import noise, save
from shard_files import exact, files_in, flip, read_all

import recordio
from loader import DataLoader, RecordDataset, RecordStream
from loader.transform import Compose, RandomHorizontalFlip, RandomResizedCrop

pytest_plugins = ["remote_fixtures"]

RECORDS = [
    {
        "encoded": recordio.Image(save(noise(72 + n, 80, 3), "JPEG")),
        "class/label": n % 3,
        "name": f"né {n}" * (n % 4),
        "x": np.full(2, n, np.float32),
    }
    for n in range(12)
]
KEEP, LABELS = [9, 1, 2, 10, 0], np.array([2, 2, 1, 0, 1])
COLUMNS = {"class/label": LABELS, "more": [{"a": n} for n in range(5)]}
EXPECTED = [
    {**RECORDS[n], "class/label": int(LABELS[at]), "more": {"a": at}} for at, n in enumerate(KEEP)
]


@pytest.fixture(scope="module")
def shared_base(tmp_path_factory):
    recordio.pack(RECORDS, folder := tmp_path_factory.mktemp("base"), shards=3, classes=list("abc"))
    return folder


@pytest.fixture
def base(tmp_path, shared_base):
    return shutil.copytree(shared_base, tmp_path / "all/base")


@pytest.fixture
def derived(base):
    recordio.derive(base, base.parent / "derived", keep=KEEP, columns=COLUMNS)
    return base.parent / "derived"


def annotated(folder, out, rows):
    """With values for only some records, which the command makes."""
    lines = "".join(f"{at},{at % 3},new {at},{at / 2}\n" for at in rows)
    (table := out.with_suffix(".csv")).write_text("record,class/label,name,score\n" + lines)
    succeed("annotate", folder, out, "--table", table)


@settings(max_examples=25)
@given(st.data())
def test_any_chain_reads_as_a_packed_copy_does(tmp_path_factory, shared_base, data):
    work, folder, records = tmp_path_factory.mktemp("chain"), shared_base, RECORDS
    for level in range(data.draw(st.integers(1, 3))):
        rows = data.draw(st.lists(st.integers(0, len(records) - 1), min_size=1, unique=True))
        if data.draw(st.booleans()):
            annotated(folder, folder := work / str(level), rows)
            new = {at: {"class/label": at % 3, "name": f"new {at}", "score": at / 2} for at in rows}
            records = [
                {**it, "score": it.get("score"), **new.get(at, {})} for at, it in enumerate(records)
            ]
        else:
            columns = (
                {"x": np.ones((len(rows), 2), "f4") * level} if data.draw(st.booleans()) else {}
            )
            recordio.derive(folder, folder := work / str(level), keep=rows, columns=columns)
            records = [{**records[n], **{k: v[0] for k, v in columns.items()}} for n in rows]
    recordio.pack(records, work / "copy")
    reader, copy = (
        pickle.loads(pickle.dumps(recordio.Reader(folder))),
        recordio.Reader(work / "copy"),
    )
    assert exact(list(reader)) == exact(records) and exact(reader[-1]) == exact(records[-1])
    for name in copy.fields:
        assert reader.column(name).tolist() == copy.column(name).tolist()
        assert reader.shapes(name).tolist() == copy.shapes(name).tolist()
    crop = Compose([RandomResizedCrop(8), RandomHorizontalFlip()])
    for fields, transform in [
        (("encoded", "class/label"), crop),
        (("x", "class/label"), None),
        (("name", "x"), None),
    ]:
        found, expected = (
            list(DataLoader(RecordDataset(it, fields), 4, transform, shuffle=True, seed=1))
            for it in (folder, work / "copy")
        )
        assert exact(found) == exact(expected)
    streamed = [
        it["encoded"].height for it in RecordStream(folder, shuffle=True, window=2, decode=False)
    ]
    assert sorted(streamed) == sorted(it["encoded"].height for it in records)


def test_handles_reach_the_right_layer(base, tmp_path):
    volumes = np.arange(2 * 300_000, dtype="i4").reshape(2, -1)
    recordio.derive(base, tmp_path / "out", keep=[5, 3], columns={"volume": volumes})
    reader = recordio.Reader(tmp_path / "out")
    assert exact(reader.array(1, "volume")[-3:]) == exact(volumes[1, -3:])
    assert reader.open(1, "encoded").read() == bytes(RECORDS[3]["encoded"])


def test_a_mask_a_replaced_image_and_new_classes(base, tmp_path):
    mask = np.arange(12) > 9
    columns = {"encoded": [RECORDS[0]["encoded"]] * 2, "class/label": [3, 0]}
    with pytest.raises(recordio.RecordError, match="label 3 is not one of the 3 classes"):
        recordio.derive(base, tmp_path / "out", keep=mask, columns=columns)
    recordio.derive(base, tmp_path / "out", keep=mask, columns=columns, classes=list("abcd"))
    dataset = RecordDataset(tmp_path / "out", ("encoded", "class/label"))
    ((images, labels),) = DataLoader(dataset, 2, transform=RandomHorizontalFlip(0))
    assert (images == RECORDS[0]["encoded"].decode()).all() and labels.tolist() == dataset.targets
    assert (dataset.targets, dataset.classes) == ([3, 0], list("abcd"))


@pytest.mark.parametrize(
    ("field", "labels"),
    [
        ("class/label", [1, 2]),
        ("class/label", [None, np.uint8(2)]),
        ("class/label", [[], [0, 2]]),
        ("class/label", [None, np.ones(3, bool)]),
        ("boxes_category", [np.array([1]), np.array([2, 0])]),
    ],
)
@pytest.mark.parametrize("classes", [None, list("abc")])
def test_new_classes_must_cover_the_kept_labels(tmp_path, field, labels, classes):
    base, out = tmp_path / "base", tmp_path / "out"
    recordio.pack([{field: label} for label in labels], base, classes=classes)
    with pytest.raises(recordio.RecordError, match="label 2 is not one of the 2 classes"):
        recordio.derive(base, out, classes=["x", "y"])
    assert not out.exists()
    for options in ({"keep": [0]}, {"columns": {field: [1, 0]}}):
        recordio.derive(base, out, classes=["x", "y"], overwrite=True, **options)
        assert recordio.Reader(out).classes == ["x", "y"]


@pytest.mark.parametrize("kind", [RecordDataset, RecordStream])
def test_ranks_cover_it_and_a_state_resumes_only_on_it(base, derived, kind):
    def loader(folder, **options):
        return DataLoader(kind(folder, ["x"]), batch_size=1, shuffle=True, **options)

    def numbers(batches):
        return [int(batch[0][0, 0]) for batch in batches]

    first = loader(derived)
    seen = numbers([next(iter(first))])
    for rank in range(2):
        rest = loader(derived, world_size=2, rank=rank, num_workers=1, worker_type="process")
        rest.load_state_dict(first.state_dict())
        seen += numbers(rest)
    assert sorted(seen) == sorted(KEEP)
    recordio.derive(base, base.parent / "other", keep=KEEP[::-1], columns=COLUMNS)
    with pytest.raises(ValueError, match="dataset"):
        loader(base.parent / "other").load_state_dict(first.state_dict())


def test_the_commands_take_it(derived, base, tmp_path):
    info = succeed("info", derived)
    assert (
        f"derived from {base}" in info
        and "5 records in 2 shards" in info
        and "2  2   40.0%" in info
    )
    assert "no damage in 5 records" in succeed("verify", derived, "--decode")
    assert "Drew 5 images" in succeed("preview", derived, tmp_path / "sheet.png")
    assert "né 9" in succeed("show", derived) and "5 records" in succeed(
        "unpack", derived, tmp_path / "u"
    )
    succeed("merge", derived, tmp_path / "merged")
    succeed("export", derived, tmp_path / "a.parquet")
    succeed("pack", "table", tmp_path / "a.parquet", tmp_path / "exported", "--workers=0")
    assert exact(read_all(tmp_path / "merged")) == exact(EXPECTED)
    assert exact(read_all(tmp_path / "exported")) == exact(EXPECTED)
    for command in (["index", derived], ["repair", derived, tmp_path / "r"]):
        assert "derived dataset" in fail(*command)


def test_a_shard_with_nothing_selected_is_never_read(base, derived):
    (base / "part-00001").write_bytes(b"")
    assert len(list(RecordStream(derived, shuffle=True))) == 5 and recordio.verify(derived)


def test_at_a_url_it_streams_through_the_cache(derived, url, s3, options, proxy, tmp_path):
    import s3fs

    for name, data in files_in(derived.parent).items():
        s3fs.S3FileSystem(**s3.options).pipe_file(f"{url}/{name}", data)
    recordio.derive(f"{url}/derived", f"{url}/deep/er", keep=[4, 0, 1], storage_options=options)
    recordio.derive(f"{url}/deep/er", tmp_path / "local", storage_options=options)
    expected = [EXPECTED[4], EXPECTED[0], EXPECTED[1]]
    for place in (f"{url}/deep/er", tmp_path / "local"):
        assert exact(list(recordio.Reader(place, storage_options=options))) == exact(expected)
    settings = {"storage_options": options, "cache_dir": tmp_path / "cache", "shuffle": True}
    stream = RecordStream(tmp_path / "local", ("x", "class/label"), **settings)
    for epoch in range(2):
        proxy.requests.clear()
        ((x, labels),) = DataLoader(stream, batch_size=3)
        assert sorted(zip(x[:, 0], labels, strict=True)) == [(0, 1), (1, 2), (9, 2)]
        names = {request.name.removesuffix(".idx")[:10] for request in proxy.requests}
        assert len(names) == 3 * (not epoch) and "part-00001" not in names
    with pytest.raises(recordio.RecordError, match="Upload the base first"):
        recordio.derive(derived, f"{url}/other", storage_options=options)


def test_moving_both_or_appending_changes_nothing(base, derived, tmp_path):
    before, fingerprint = files_in(base), RecordDataset(derived).fingerprint
    recordio.derive(base, derived.parent / "all")
    assert files_in(base) == before
    recordio.pack([{**RECORDS[0], "name": None}], base, append=True, classes=list("abcd"))
    moved = base.parent.rename(tmp_path / "moved")
    assert exact(read_all(moved / "derived")) == exact(EXPECTED)
    assert RecordDataset(moved / "derived").fingerprint == fingerprint
    reader = recordio.Reader(moved / "all")
    assert (len(reader), reader.classes, reader.fields["name"]) == (12, list("abc"), "str")


def test_a_missing_or_replaced_base_is_named(base, derived):
    recordio.pack(RECORDS[::-1], base, shards=3, overwrite=True)
    with pytest.raises(recordio.RecordError, match=f"{base}, which now holds other records"):
        recordio.Reader(derived)
    shutil.rmtree(base)
    assert f"{base}, which is missing" in fail("info", derived)
    derived.rename(base)
    assert "over 100 bases" in fail("info", base)


def test_nothing_is_written_over_or_into_a_base(base, derived, shared_base):
    recordio.derive(derived, top := base.parent / "top")
    before = files_in(base.parent)
    for source, out in [
        (top, base),
        (top, derived),
        (top, top),
        (base, base / "in"),
        (base, base / "..in"),
        (shared_base, base),
    ]:
        with pytest.raises(recordio.RecordError, match="written into|not empty"):
            recordio.derive(source, out, overwrite=True)
    with pytest.raises(recordio.RecordError, match="also a source"):
        recordio.merge([top], base, overwrite=True)
    for options in ({"append": True}, {"overwrite": True}):
        with pytest.raises(recordio.RecordError):
            recordio.pack(RECORDS, derived, **options)
    assert files_in(base.parent) == before


def test_overwriting_replaces_it_whole_or_not_at_all(base, derived):
    before = files_in(derived)
    with pytest.raises(recordio.RecordError, match="not empty"):
        recordio.derive(base, derived)
    with pytest.raises(recordio.RecordError, match="cannot store"):
        recordio.derive(base, derived, keep=[0], columns={"a": [1], "b": [{1}]}, overwrite=True)
    assert files_in(derived) == before
    recordio.derive(base, derived, overwrite=True)
    assert list(files_in(derived)) == ["index.json"] and len(recordio.Reader(derived)) == 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": [1, 1]}, "1 twice"),
        ({"keep": [12]}, "has 12, but the base has 12 records"),
        ({"keep": [-1]}, "has -1"),
        ({"keep": [0.5]}, "float64"),
        ({"keep": [True]}, "a bool for each of the 12"),
        ({"keep": [0], "columns": {"a": [1, 2]}}, "2 values for 1 kept"),
    ],
)
def test_wrong_arguments_leave_nothing(base, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        recordio.derive(base, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_no_flip_or_cut_of_its_own_files_gives_other_records(base, tmp_path):
    recordio.derive(base, out := tmp_path / "out", keep=[7, 3], columns={"class/label": [2, 1]})
    for name, whole in files_in(out).items():
        changed = [
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))
        ]
        for data in [
            *changed[:: 1 + len(whole) // 150],
            *(whole[:n] for n in range(0, len(whole), 13)),
        ]:
            (out / name).write_bytes(data)
            with contextlib.suppress(recordio.RecordError), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                reader = recordio.Reader(out)
                assert reader.column("class/label").tolist() == [2, 1]
                assert [(it["x"][0], it["class/label"]) for it in reader] == [(7, 2), (3, 1)]
        (out / name).write_bytes(whole)


def test_verify_lists_the_damage_that_it_would_meet(base, derived):
    flip(base / "part-00002", 9000)
    assert [damage.lost for damage in recordio.verify(derived).damage] == [1]
    flip(next(derived.glob("numbers-*")), 5)
    assert "derive it again" in fail("verify", derived)


KILLED = """
import os, signal, sys, recordio
replace, left = os.replace, int(sys.argv[3])
def counted(*names):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*names)
os.replace = counted
recordio.derive(sys.argv[1], sys.argv[2], keep=[3], columns={"a": [1]})
"""


@pytest.mark.parametrize("renames", [0, 3, 4])
def test_a_killed_derive_leaves_nothing_that_opens_and_can_be_repeated(base, tmp_path, renames):
    done = subprocess.run([sys.executable, "-c", KILLED, base, tmp_path / "out", str(renames)])
    assert done.returncode == -signal.SIGKILL
    with pytest.raises(recordio.RecordError):
        recordio.Reader(tmp_path / "out")
    recordio.derive(base, tmp_path / "out", keep=[4])
    assert len(files_in(tmp_path / "out")) == 2 and read_all(tmp_path / "out")[0]["x"][0] == 4


def test_an_indexed_oneflow_folder_may_be_a_base(golden, tmp_path):
    plain = shutil.copytree(golden / "ofrecord", tmp_path / "plain")
    with pytest.raises(recordio.RecordError, match="recordio index"):
        recordio.derive(plain, tmp_path / "out")
    succeed("index", plain)
    recordio.derive(plain, tmp_path / "out", keep=[2], columns={"new": ["a"]})
    assert exact(read_all(tmp_path / "out")) == exact([{**read_all(plain)[2], "new": "a"}])
