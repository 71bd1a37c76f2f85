import dataclasses
import json
import pickle

import numpy as np
import pytest
from image_files import noise, save
from shard_files import (
    bytes_list,
    exact,
    files_in,
    flip,
    frame_offsets,
    message,
    numbered,
    read_all,
    remove_sidecars,
    write,
    write_plain,
)

import recordio


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def damaged(tmp_path):
    """Ten records, of which number 3 is damaged."""
    folder = write(tmp_path / "damaged", numbered(10), classes=["cat", "dog"])
    flip(folder / "part-00000", frame_offsets(folder / "part-00000")[3] + 20)
    return folder


def labelled(folder, classes, labels, field="class/label"):
    return write(folder, [{field: label} for label in labels], classes=classes)


def test_a_sound_dataset_verifies_as_true(tmp_path):
    result = recordio.verify(write(tmp_path / "data", numbered(10), shard_size=1), decode=True)
    assert result
    assert vars(result) == {"records": 10, "shards": 10, "damage": (), "checksummed": True}
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.records = 0


def test_verify_returns_all_damage_and_writes_nothing(damaged):
    (damaged / "part-00007").write_bytes(b"stray")
    before = files_in(damaged)
    result = recordio.verify(damaged)
    assert not result and result.records == 9
    assert [(d.file, d.lost) for d in result.damage] == [("part-00007", 0), ("part-00000", 1)]
    assert result.damage[1].problem.startswith("record 3 at offset")
    assert str(result.damage[0]) == "part-00007: index.json does not list it"
    assert pickle.loads(pickle.dumps(result)) == result
    assert files_in(damaged) == before


def test_only_decoding_finds_a_cut_image_in_a_plain_part(tmp_path):
    cut = save(noise(40, 40, 3), "PNG")[:-200]
    write_plain(tmp_path, [message(image=bytes_list(cut))])
    result = recordio.verify(tmp_path)
    assert result and not result.checksummed
    (damage,) = recordio.verify(tmp_path, decode=True).damage
    assert "field 'image' of record 0" in damage.problem


def test_a_path_without_a_dataset_raises(tmp_path):
    missing, out = tmp_path / "missing", tmp_path / "out"
    with pytest.raises(recordio.RecordError, match="not a dataset"):
        recordio.verify(missing)
    with pytest.raises(recordio.RecordError, match="not a dataset"):
        recordio.repair(missing, out)
    with pytest.raises(recordio.RecordError, match="not a dataset"):
        recordio.merge([missing], out)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("has_index", [True, False])
def test_repair_saves_every_intact_record(damaged, tmp_path, has_index):
    if not has_index:
        remove_sidecars(damaged)
    out = tmp_path / "out"
    result = recordio.repair(damaged, out, shard_size="1kB")
    assert (result.records, result.lost, result.skipped) == (9, 1, 0)
    assert result.lost_is_exact == result.classes_are_complete == has_index
    assert result.classes == ("cat", "dog")
    assert result.damage == recordio.verify(damaged).damage
    assert exact(read_all(out)) == exact(numbered(3) + numbered(6, 4))
    assert "record 3" in json.loads((out / "skipped.jsonl").read_text())["cause"]
    assert recordio.verify(out)


def test_repair_replaces_only_on_request_and_never_its_source(damaged, tmp_path):
    out = write(tmp_path / "out", numbered(1))
    with pytest.raises(recordio.RecordError, match="not empty"):
        recordio.repair(damaged, out)
    with pytest.raises(recordio.RecordError, match="also a source"):
        recordio.repair(damaged, damaged, overwrite=True)
    assert recordio.repair(damaged, out, overwrite=True).records == len(read_all(out)) == 9


def test_repair_raises_where_nothing_is_intact(damaged, tmp_path):
    (damaged / "part-00000").write_bytes(b"")
    with pytest.raises(recordio.RecordError, match="no intact record"):
        recordio.repair(damaged, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_merge_gives_a_label_map_for_each_source(tmp_path):
    labelled(tmp_path / "a", ["cat", "dog"], [1, 0])
    labelled(tmp_path / "b", [], [])
    labelled(tmp_path / "c", ["ant", "cat"], [0, 1])
    result = recordio.merge((tmp_path / name for name in "abc"), tmp_path / "out")
    assert (result.records, result.skipped, result.classes) == (4, 0, ("cat", "dog", "ant"))
    assert result.label_maps == ((0, 1), (), (2, 0))
    assert [record["class/label"] for record in read_all(tmp_path / "out")] == [1, 0, 2, 0]


@pytest.mark.parametrize("label_fields", ["kind", ["kind"]])
def test_merge_relabels_named_fields_and_skips_on_request(tmp_path, label_fields):
    sources = [labelled(tmp_path / name, [name], np.int8([0, 5]), "kind") for name in "ab"]
    out = tmp_path / "out"
    with pytest.raises(recordio.RecordError, match="label_fields="):
        recordio.merge(sources, out)
    with pytest.raises(recordio.RecordError, match="label 5 is not one of its 1 classes"):
        recordio.merge(sources, out, label_fields=label_fields)
    assert recordio.merge(sources, out, label_fields=label_fields, on_error="skip").skipped == 2
    assert [record["kind"] for record in read_all(out)] == [0, 1]


def test_merge_refuses_wrong_arguments(tmp_path):
    source, out = labelled(tmp_path / "a", ["cat"], [0]), tmp_path / "out"
    for one in (source, str(source)):
        with pytest.raises(TypeError, match="list of datasets"):
            recordio.merge(one, out)
    with pytest.raises(ValueError, match="at least one"):
        recordio.merge([], out)
    with pytest.raises(ValueError, match="on_error"):
        recordio.merge([source], out, on_error="ignore")
    with pytest.raises(recordio.RecordError, match="given twice"):
        recordio.merge([source, source / "index.json"], out)
    assert not out.exists()


def test_progress_is_shown_on_request(damaged, capfd):
    recordio.verify(damaged, progress=True)
    assert "shards" in capfd.readouterr().err
