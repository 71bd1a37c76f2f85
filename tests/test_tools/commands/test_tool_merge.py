import numpy as np
import pytest
from cli_runner import fail, succeed
from image_files import noise, save
from shard_files import exact, files_in, flip, numbered, read_all, write

import recordio


def labelled(folder, classes, labels, field="class/label"):
    return write(folder, [{field: label} for label in labels], classes=classes)


def merged(tmp_path, *arguments, field="class/label"):
    succeed("merge", *arguments, tmp_path / "out")
    reader = recordio.Reader(tmp_path / "out")
    return reader.classes, [record[field] for record in reader]


def test_every_label_keeps_its_meaning(tmp_path):
    first = labelled(tmp_path / "a", ["cat", "dog"], [1, 0])
    second = labelled(tmp_path / "b", ["ant", "dog", "cat"], [0, 1, 2, -1])
    assert merged(tmp_path, first, second) == (["cat", "dog", "ant"], [1, 0, 2, 1, 0, -1])


def test_two_classes_of_one_name_stay_apart(tmp_path):
    first = labelled(tmp_path / "a", ["crane", "crane"], [0, 1])
    second = labelled(tmp_path / "b", ["ant", "crane", "crane"], [1, 2])
    assert merged(tmp_path, first, second) == (["crane", "crane", "ant"], [0, 1, 0, 1])


@pytest.mark.parametrize("make", [np.uint8, lambda n: [n, n], lambda n: np.full((2, 1), n, "i4")])
def test_another_field_is_relabelled_on_request_and_keeps_its_type(tmp_path, make):
    sources = [labelled(tmp_path / name, [name], [make(0)], "y") for name in "ab"]
    assert "--label-field" in fail("merge", *sources, tmp_path / "out")
    _, labels = merged(tmp_path, "--label-field", "y", *sources, field="y")
    assert exact(labels) == exact([make(0), make(1)])


@pytest.mark.parametrize(
    ("classes", "label", "cause"),
    [
        (None, np.int8(0), "no class names"),
        (["0"], np.int8(1), "record 0: its label 1 is not one of its 1 classes"),
        (["new"], np.int8(0), "label 128 does not fit int8"),
        (["0"], 0, "is scalar[int8] in"),
    ],
)
def test_a_label_that_would_change_its_meaning_is_refused(tmp_path, classes, label, cause):
    first = labelled(tmp_path / "a", list(map(str, range(128))), [np.int8(5)])
    assert cause in fail(
        "merge", first, labelled(tmp_path / "b", classes, [label]), tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


def test_the_result_equals_one_pack_of_all_the_records(tmp_path):
    photo = recordio.Image(save(noise(99, 99, 3), "JPEG"))
    records = [{**record, "photo": photo, "zeros": bytes(999)} for record in numbered(6)]
    parts = {"a": records[:4], "empty": [], "b": records[4:]}
    sources = [write(tmp_path / name, part, compression="lz4") for name, part in parts.items()]
    succeed("merge", *sources, tmp_path / "out", "--shard-size", "20kB")
    write(tmp_path / "whole", records, compression="lz4", shard_size="20kB")
    assert files_in(tmp_path / "out") == files_in(tmp_path / "whole")


def test_a_plain_oneflow_folder_is_a_source(golden, tmp_path):
    succeed("merge", golden / "ofrecord", tmp_path / "typed")
    succeed("merge", golden / "ofrecord", tmp_path / "typed", tmp_path / "out")
    assert exact(read_all(tmp_path / "out")) == exact(read_all(golden / "ofrecord") * 2)


def test_a_failure_leaves_the_old_dataset_and_a_rerun_finishes(tmp_path):
    first, second = write(tmp_path / "a", numbered(6)), write(tmp_path / "b", numbered(3, 6))
    out = write(tmp_path / "out", [{"old": 1}])
    assert "not empty" in fail("merge", first, second, out)
    command = "merge", first, second, out, "--overwrite", "--shard-size", 200
    flip(second / "part-00000", 20)
    assert "recordio repair" in fail(*command)
    assert read_all(out) == [{"old": 1}]
    flip(second / "part-00000", 20)
    succeed(*command)
    assert exact(read_all(out)) == exact(numbered(9))


def test_a_source_is_neither_repeated_nor_replaced(tmp_path):
    first, second = write(tmp_path / "a", numbered(1)), write(tmp_path / "b", numbered(1))
    before = files_in(tmp_path)
    assert "twice" in fail("merge", first, first / "index.json", tmp_path / "out")
    assert "also a source" in fail("merge", first, second, second, "--overwrite")
    assert files_in(tmp_path) == before
