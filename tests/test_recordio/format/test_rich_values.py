"""The values of format version 2: None, nesting, structures, narrow floats and Pillow's images."""

import io
import json
import shutil

import ml_dtypes
import numpy as np
import PIL.Image
import pytest
from cli_runner import fail, succeed
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import noise, save
from shard_files import (
    delimited,
    exact,
    files_in,
    flip,
    message,
    read_all,
    remove_sidecars,
    sealed,
    write,
    write_by_hand,
)

import recordio
from loader import Collator, DataLoader, RecordDataset, RecordStream
from loader.transform import RandomHorizontalFlip

PHOTO = recordio.Image(save(noise(70, 90, 3), "JPEG"))
POINT = np.dtype([("x", "<f4"), ("name", "<U3"), ("inner", [("pair", "<i2", (2,))])])
CHATS = [
    {"score": None, "messages": [], "meta": {}, "photo": None},
    {"score": 2, "messages": [{"role": "user", "images": [PHOTO]}], "meta": None, "photo": PHOTO},
    {"score": None, "messages": [1, 2.5, None, [np.arange(3)]], "meta": {"a/b": 1}, "photo": None},
    {"score": 2**40, "messages": ["flat"], "meta": {"": {"b": b"\0"}}, "photo": PHOTO},
]
CHAT_FIELDS = {
    "score": "optional[int]",
    "messages": "list[any]",
    "meta": "optional[dict]",
    "photo": "optional[image]",
}


def version_of(folder):
    return json.loads((folder / "index.json").read_text())["version"]


@pytest.fixture
def chats(tmp_path):
    recordio.pack(CHATS, tmp_path / "chats", shards=4)
    return tmp_path / "chats"


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
trees = st.recursive(
    leaves | st.sampled_from([PHOTO, np.ones((2, 1), "f2"), np.datetime64(5, "ns")]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@settings(max_examples=60)
@given(st.lists(trees), st.sampled_from([None, "lz4"]))
def test_any_tree_comes_back_exactly(tmp_path_factory, tree, compression):
    records = [{"list": tree, "dict": {"tree": tree}}]
    folder = write(tmp_path_factory.mktemp("tree"), records, compression=compression)
    assert exact(read_all(folder)) == exact(records)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_fields_type_settles_after_its_first_records(tmp_path, workers):
    recordio.pack(CHATS, tmp_path, num_workers=workers)
    assert exact(read_all(tmp_path)) == exact(CHATS)
    assert (recordio.Reader(tmp_path).fields, version_of(tmp_path)) == (CHAT_FIELDS, 2)


def test_none_does_not_let_a_field_change_its_type(tmp_path):
    with pytest.raises(recordio.RecordError, match="record 3: field 'a' is str, not int"):
        write(tmp_path, [{"a": None}, {"a": 1}, {"a": None}, {"a": "1"}])


def test_the_version_rises_only_with_a_value_that_needs_it(tmp_path):
    write(tmp_path, [{"a": 1, "big": bytes(2 << 20)}])
    write(tmp_path, [{"a": 2, "big": b""}], append=True)
    assert version_of(tmp_path) == 1
    write(tmp_path, [{"a": None, "big": b""}], append=True)
    assert version_of(tmp_path) == 2
    assert [record["a"] for record in read_all(tmp_path)] == [1, 2, None]


def test_a_resumed_pack_remembers_the_none_of_a_finished_shard(tmp_path):
    class Stops(list):
        def __getitem__(self, index):
            if index == 4:
                raise OSError("gone")
            return super().__getitem__(index)

    records = [{"a": value} for value in (1, None, 3, 4, 5)]
    with pytest.raises(recordio.RecordError, match="gone"):
        recordio.pack(Stops(records), tmp_path, shards=5, source_id="same")
    assert recordio.pack(records, tmp_path, shards=5, source_id="same").reused_shards >= 2
    assert recordio.Reader(tmp_path).fields == {"a": "optional[int]"}


def nested(levels, width=1):
    value = 0
    for _ in range(levels):
        value = [value] * width
    return value


def test_a_cycle_or_too_deep_a_value_is_refused_by_its_field(tmp_path):
    cycle = {}
    cycle.update(left=cycle, right=[cycle, cycle])
    for value in (cycle, nested(33), nested(100_000)):
        with pytest.raises(recordio.RecordError, match="field 'tree': it holds itself, or is nes"):
            write(tmp_path, [{"tree": value}])
    with pytest.raises(recordio.RecordError, match="field 'tree': its .* items are over"):
        write(tmp_path, [{"tree": nested(30, 10)}])
    assert read_all(write(tmp_path, [{"tree": nested(32)}])) == [{"tree": nested(32)}]


def test_a_stored_value_that_is_nested_too_deeply_is_damage(tmp_path):
    feature = delimited(1, b"") + delimited(14, b"\x08\x09")
    for _ in range(33):
        feature = delimited(1, delimited(1, delimited(2, feature))) + delimited(14, b"\x08\x0b")
    write_by_hand(tmp_path, {"tree": "list[any]"}, {0: sealed(message(tree=feature))})
    with pytest.raises(recordio.CorruptRecordError, match="nested over 32"):
        read_all(tmp_path)


def test_structured_and_narrow_arrays_come_back_exactly(tmp_path):
    points = np.array([(0.5, "né", ([1, 2],)), (-1, "", ([3, 4],))], POINT)
    record = {"points": points, "point": points[0]}
    for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        record[name] = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, name))
        record[f"one {name}"] = record[name][100]
    assert exact(read_all(write(tmp_path, [record]))) == exact([record])
    fields = recordio.Reader(tmp_path).fields
    assert fields["points"] == "array[{x: float32, name: str, inner: {pair: int16[2]}}]"
    assert (fields["one bfloat16"], version_of(tmp_path)) == ("scalar[bfloat16]", 2)


def test_a_structure_comes_back_little_endian_and_without_gaps(tmp_path):
    array = np.array([(1, 2.5)], np.dtype([("a", "u1"), ("b", ">f8")], align=True))
    ((found,),) = map(dict.values, read_all(write(tmp_path, [{"x": array}])))
    assert (found.dtype, found.tolist()) == (np.dtype([("a", "u1"), ("b", "<f8")]), [(1, 2.5)])


@pytest.mark.parametrize("worker_type", ["thread", "process"])
def test_narrow_floats_stay_so_as_tensors(tmp_path, worker_type):
    torch = pytest.importorskip("torch")
    rows = torch.linspace(-2, 2, 80_000).reshape(4, -1)
    kinds = {"half": torch.bfloat16, "quarter": torch.float8_e4m3fn}
    write(tmp_path, [{name: row.to(kind) for name, kind in kinds.items()} for row in rows])
    options = {"output": "torch", "num_workers": 1, "worker_type": worker_type}
    (batch,) = DataLoader(RecordDataset(tmp_path), batch_size=4, **options)
    for name, kind in kinds.items():
        assert batch[name].dtype == kind
        assert torch.equal(batch[name].float(), rows.to(kind).float())


def stored_picture(folder, picture):
    return read_all(write(folder, [{"picture": picture}], overwrite=True))[0]["picture"]


def test_a_pillow_image_is_its_original_file_until_it_changes(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(bytes(PHOTO))
    assert stored_picture(tmp_path / "out", PIL.Image.open(io.BytesIO(bytes(PHOTO)))) == PHOTO
    with PIL.Image.open(path) as picture:
        assert stored_picture(tmp_path / "out", picture) == PHOTO
        picture.putpixel((0, 0), (1, 2, 3))
        changed = stored_picture(tmp_path / "out", picture)
        assert changed.format == "png"
        np.testing.assert_array_equal(changed.decode(), picture)


def test_a_pillow_image_whose_file_was_replaced_keeps_its_own_pixels(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(bytes(PHOTO))
    with PIL.Image.open(path) as picture:
        picture.load()
        for change in (lambda: path.write_bytes(save(noise(70, 90, 3)[::-1], "JPEG")), path.unlink):
            change()
            np.testing.assert_array_equal(stored_picture(tmp_path / "o", picture).decode(), picture)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16", "CMYK"])
def test_a_pillow_image_of_any_usual_mode_loses_nothing(tmp_path, mode):
    picture = PIL.Image.fromarray(noise(9, 11, 3)).convert("L" if mode == "I;16" else mode)
    picture = picture.convert(mode)
    found = PIL.Image.open(io.BytesIO(bytes(stored_picture(tmp_path, picture))))
    assert (found.mode, found.tobytes()) == (mode, picture.tobytes())


@pytest.mark.parametrize("mode", ["I", "F", "HSV"])
def test_a_pillow_image_that_no_file_of_ours_holds_is_refused(tmp_path, mode):
    with pytest.raises(recordio.ImageError, match=f"field 'picture'.*mode {mode}.*np.asarray"):
        stored_picture(tmp_path, PIL.Image.new(mode, (2, 2)))


def test_a_pillow_image_keeps_the_geometry_and_transparency_that_pillow_shows(tmp_path):
    (exif := PIL.Image.Exif())[0x112] = 3
    turned = PIL.Image.open(io.BytesIO(save(noise(8, 16, 3), "JPEG", exif=exif)))
    np.testing.assert_array_equal(stored_picture(tmp_path, turned).decode(), turned)
    keyed = PIL.Image.open(io.BytesIO(save(noise(8, 8, 3)[..., 0], "PNG")))
    keyed.info["transparency"] = 3
    assert PIL.Image.open(io.BytesIO(bytes(stored_picture(tmp_path, keyed)))).info == keyed.info


def test_a_pillow_image_whose_file_is_closed_says_so(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(bytes(PHOTO))
    with PIL.Image.open(path) as picture:
        pass
    with pytest.raises(recordio.ImageError, match="field 'picture'.*closed"):
        stored_picture(tmp_path / "out", picture)


def test_a_turned_pillow_image_is_not_turned_again(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    picture = PIL.Image.open(io.BytesIO(save(noise(8, 16, 3), "JPEG", exif=exif))).convert("L")
    np.testing.assert_array_equal(stored_picture(tmp_path, picture).decode("GRAY")[..., 0], picture)


@pytest.mark.parametrize("kind", [RecordDataset, RecordStream])
@pytest.mark.parametrize("batch_size", [1, 2, 4])
def test_a_batch_holds_chats_and_gaps_as_lists(chats, kind, batch_size):
    batches = list(DataLoader(kind(chats, ("messages", "score")), batch_size=batch_size))
    assert exact([chat for batch in batches for chat in batch[0]]) == exact(
        [chat["messages"] for chat in CHATS]
    )
    assert [score for batch in batches for score in batch[1]] == [c["score"] for c in CHATS]


def reordered(sample):
    return sample["wrapped"], sample["chat"]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "worker_type": "process"}])
def test_a_chat_stays_whole_wherever_it_is_put(tmp_path, options):
    chats = [[{"say": f"{n}a"}, {"say": f"{n}b"}] for n in range(2)]
    dataset = RecordDataset(write(tmp_path, [{"chat": it, "wrapped": {"in": it}} for it in chats]))
    assert Collator()([dataset[0], dataset[1]]) == {"chat": chats, "wrapped": {"in": chats}}
    for source in (dataset, list(dataset), iter(list(dataset))):
        (batch,) = DataLoader(source, batch_size=2, transform=reordered, **options)
        assert batch == [{"in": chats}, chats]


def test_lists_that_mix_ints_and_floats_are_padded(tmp_path):
    dataset = RecordDataset(write(tmp_path, [{"x": [0.5]}, {"x": [0, 0.5]}]))
    (batch,) = DataLoader(dataset, 2, collator=Collator("pad"))
    assert batch["x"].tolist() == [[0.5, 0], [0, 0.5]]


@pytest.mark.parametrize("value", [-100, -np.inf])
def test_a_pad_value_that_a_narrow_float_would_change_is_refused(value):
    rows = [np.ones(n, ml_dtypes.float8_e4m3fn) for n in (1, 2)]
    with pytest.raises(ValueError, match="does not fit"):
        Collator("pad", pad_value=value)(rows)


def test_transforms_and_commands_pass_a_none_by(tmp_path):
    boxes = np.array([[0, 0, 10, 10]], "f4")
    records = [{"image": None, "boxes": boxes}, {"image": PHOTO, "boxes": None}]
    folder = write(tmp_path / "data", [*records, {"image": PHOTO, "boxes": boxes}])
    (batch,) = DataLoader(RecordDataset(folder), 3, transform=RandomHorizontalFlip(1))
    assert batch["image"][0] is None and (batch["image"][1] == PHOTO.decode()[:, ::-1]).all()
    assert [it is not None and it[0, 0] for it in batch["boxes"]] == [0, False, 80]
    assert "Drew 2 images" in succeed("preview", folder, tmp_path / "sheet.png")
    assert "a second" in succeed("bench", folder, "--seconds=0.01", "--workers=0")


def test_padding_fills_the_row_of_a_none(chats):
    dataset = RecordDataset(chats, ("score", "photo"))
    ((scores, photos),) = DataLoader(dataset, batch_size=4, collator=Collator("pad", pad_value=7))
    assert exact(scores) == exact(np.array([7, 2, 7, 2**40]))
    assert (photos[0] == 7).all() and (photos[1] == PHOTO.decode()).all()


def test_the_commands_that_describe_take_them(chats):
    info = succeed("info", chats)
    assert "optional[image], 90 wide and 70 high" in info and "list[any], of length 0 to 4" in info
    assert "[{'role': 'user', 'images': [jpeg image, 90x70" in succeed("show", chats, 1)
    shown = json.loads(succeed("show", chats, 2, "--json"))
    assert shown == {**CHATS[2], "messages": [1, 2.5, None, [[0, 1, 2]]]}
    assert "no damage" in succeed("verify", chats, "--decode")


def test_unpack_writes_the_files_within_a_tree(chats, tmp_path):
    succeed("unpack", chats, out := tmp_path / "out")
    rows = list(map(json.loads, (out / "records.jsonl").read_text().splitlines()))
    assert rows[0] == CHATS[0]
    assert (out / rows[1]["messages"][0]["images"][0]["file"]).read_bytes() == bytes(PHOTO)


def test_structures_and_narrow_floats_are_shown_unpacked_and_packed(tmp_path):
    points = np.array([(0.5, "né", ([1, 2],)), (-1, "", ([3, 4],))], POINT)
    halves = np.array([[0.5], [3]], ml_dtypes.bfloat16)
    write(tmp_path / "data", [{"p": p, "h": h} for p, h in zip(points, halves, strict=True)])
    shown = json.loads(succeed("show", tmp_path / "data", "--json"))
    assert shown == {"p": {"x": 0.5, "name": "né", "inner": {"pair": [1, 2]}}, "h": [0.5]}
    succeed("unpack", tmp_path / "data", tmp_path / "out")
    assert exact(np.load(tmp_path / "out/h.npy")) == exact(halves.astype("f4"))
    succeed("pack", "arrays", f"p={tmp_path}/out/p.npy", tmp_path / "again")
    assert exact([record["p"] for record in read_all(tmp_path / "again")]) == exact(list(points))


def test_the_sidecars_are_rebuilt_byte_for_byte(chats):
    before = files_in(chats)
    remove_sidecars(chats)
    succeed("index", chats)
    assert files_in(chats) == before


@pytest.mark.parametrize("has_sidecars", [True, False])
def test_repair_keeps_records_with_and_without_values(chats, tmp_path, has_sidecars):
    flip(chats / "part-00002", 20)
    if not has_sidecars:
        remove_sidecars(chats)
    recordio.repair(chats, tmp_path / "out")
    assert exact(read_all(tmp_path / "out")) == exact([*CHATS[:2], CHATS[3]])


def test_merge_joins_a_field_of_none_with_any_one_type(tmp_path):
    values = {"none": None, "int": 0, "str": "a"}
    for name, value in values.items():
        write(tmp_path / name, [{"class/label": value}], classes=[name])
    none, number, text = (tmp_path / name for name in values)
    recordio.merge([none, number], tmp_path / "out")
    assert read_all(tmp_path / "out") == [{"class/label": None}, {"class/label": 1}]
    shutil.rmtree(tmp_path / "out")
    assert f"is int in {number} but str in {text}" in fail(
        "merge", none, number, text, tmp_path / "out"
    )
