"""`recordio pack` warns when a shuffled stream of its result would not mix the classes."""

import numpy as np
import pytest
from pack_inputs import make_tree, pack, picture

from loader import DataLoader, RecordStream

SORTED = np.arange(4000) // 40
RNG = np.random.default_rng(0)


def warns(root, labels, *options, name="y"):
    np.save(root / "labels.npy", labels)
    return "grouped by" in pack("arrays", f"{name}={root}/labels.npy", root / "out", *options)


def labels_in_a_batch(folder):
    batches = DataLoader(RecordStream(folder, shuffle=True), batch_size=64)
    return np.mean([len(np.unique(batch["y"])) for batch in batches])


@pytest.mark.parametrize(
    ("options", "is_mixed"),
    [(["--shards=20"], False), (["--shards=20", "--shuffle"], True), (["--shards=2"], True)],
)
def test_the_warning_agrees_with_the_stream(tmp_path, options, is_mixed):
    assert warns(tmp_path, SORTED, *options) != is_mixed
    assert (labels_in_a_batch(tmp_path / "out") > 40) == is_mixed


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("train_labels", SORTED // 50),
        ("target", SORTED.astype(np.float32)),
        ("label", np.eye(100, dtype=bool)[SORTED]),
        ("class", SORTED.astype(str)),
    ],
)
def test_labels_of_any_form_count(tmp_path, name, labels):
    assert warns(tmp_path, labels, "--shards=10", name=name)


@pytest.mark.parametrize(
    "labels",
    [RNG.permutation(SORTED), RNG.random(400) < 0.01, SORTED[:200], SORTED * 0, np.arange(4000)],
    ids=["mixed", "rare", "tiny", "one-class", "all-different"],
)
def test_there_is_no_false_alarm(tmp_path, labels):
    assert not warns(tmp_path, labels, "--shards=10")


def test_appending_a_class_at_a_time_is_noticed(tmp_path):
    options = "--append", "--shuffle", "--shards=4"
    assert [warns(tmp_path, np.full(1000, label), *options) for label in (0, 1)] == [False, True]


def test_class_folders_in_their_own_order(tmp_path):
    make_tree(tmp_path / "a", dict.fromkeys((f"{n % 8}/{n}.jpg" for n in range(400)), picture("")))
    summary = pack("images", tmp_path / "a", tmp_path / "out", "--no-shuffle", "--shards=8")
    assert "grouped by class/label" in summary and "--shuffle" in summary
