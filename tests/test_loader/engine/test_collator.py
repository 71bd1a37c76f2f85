import collections

import numpy as np
import pytest

from loader import Collator

Pair = collections.namedtuple("Pair", "left right")


def test_nested_samples_keep_their_form():
    samples = [
        {"a": np.full((2, 3), n, np.uint8), "b": (n, [0.5, n > 0]), "c": Pair(f"s{n}", b"x")}
        for n in range(3)
    ]
    batch = Collator()(samples)
    assert (batch["a"].shape, batch["a"].dtype, batch["a"][2, 1, 1]) == ((3, 2, 3), np.uint8, 2)
    numbers, (floats, flags) = batch["b"]
    assert (numbers.tolist(), numbers.dtype) == ([0, 1, 2], np.int64)
    assert (floats.dtype, flags.tolist()) == (np.float64, [False, True, True])
    assert batch["c"] == Pair(("s0", "s1", "s2"), (b"x",) * 3)


def test_numbers_stay_exact():
    apply = Collator().apply
    assert apply([2**24 + 1, 2**53 + 1]).tolist() == [2**24 + 1, 2**53 + 1]
    assert apply([1, 2.5]).tolist() == [1, 2.5]
    assert apply([np.float16(1), np.float16(2)]).dtype == np.float16
    assert apply([np.array(3, np.int8)] * 2).shape == (2,)
    assert apply([np.zeros((0, 4))] * 2).shape == (2, 0, 4)
    with pytest.raises(ValueError, match="no one dtype"):
        apply([2**63 + 1, -1])


BOXES = [{"boxes": np.ones((n, 4), np.float32), "id": n} for n in (0, 1, 7)]


def test_ragged_fields_are_padded_or_listed_by_choice():
    padded = Collator({"boxes": "pad"}, pad_value=-1)(BOXES)
    assert padded["boxes"].shape == (3, 7, 4)
    assert (padded["boxes"][..., 0] == 1).sum(axis=1).tolist() == [0, 1, 7]
    assert (padded["boxes"] == -1).sum() == 13 * 4
    listed = Collator({"boxes": "list"})(BOXES)
    assert [len(boxes) for boxes in listed["boxes"]] == [0, 1, 7]
    assert listed["id"].tolist() == [0, 1, 7]


def test_modes_reach_positions_paths_and_lists():
    samples = [(0, {"tokens": []}), (1, {"tokens": [5, 6]})]
    for modes in ({"1.tokens": "pad"}, "pad"):
        tokens = Collator(modes)(samples)[1]["tokens"]
        assert (tokens.tolist(), tokens.dtype) == ([[0, 0], [5, 6]], np.int64)
    assert Collator({1: "list"})(samples)[1] == [{"tokens": []}, {"tokens": [5, 6]}]


def test_a_mismatch_names_the_field_and_the_shapes():
    with pytest.raises(ValueError, match=r"'boxes'.*\(0, 4\), \(1, 4\), \(7, 4\).*pad"):
        Collator()(BOXES)
    with pytest.raises(ValueError, match="field 1: it has lengths 1, 2"):
        Collator()([(0, [1]), (0, [1, 2])])
    with pytest.raises(ValueError, match="same keys"):
        Collator()([{"a": 1}, {"a": 1, "b": 2}])
    with pytest.raises(ValueError, match="does not fit"):
        Collator("pad", pad_value=-1)([np.zeros(1, np.uint8), np.zeros(2, np.uint8)])


@pytest.mark.parametrize("values", [[1, "a"], [(1,), 1], [object()]])
def test_other_things_are_refused(values):
    with pytest.raises(TypeError, match="field 'v'"):
        Collator()([{"v": value} for value in values])


@pytest.mark.parametrize("samples", [[None, None], [(1, 2), None], [np.ones(2), None]])
def test_a_whole_sample_of_none_is_refused(samples):
    with pytest.raises(TypeError, match="the sample.*NoneType"):
        Collator()(samples)


@pytest.mark.parametrize("mode", ["stack", "pad"])
@pytest.mark.parametrize("other", [np.array([2**63 + 1], np.uint64), np.array(["x"])])
def test_dtypes_that_would_change_values_are_not_joined(mode, other):
    with pytest.raises(TypeError, match="field 'y' mixes"):
        Collator(mode)([{"y": np.array([1])}, {"y": other}])


def test_ragged_samples_that_are_bare_lists_get_advice_that_works():
    with pytest.raises(ValueError, match="make it an array"):
        Collator("pad")([[1, 2], [1]])
    assert Collator("pad")([np.array([1, 2]), np.array([1])]).tolist() == [[1, 2], [1, 0]]


@pytest.mark.parametrize("modes", [{"names": "pad"}, "pad"])
@pytest.mark.parametrize(("value", "padding"), [(0, ""), (-1, ""), ("<nothing>", "<nothing>")])
def test_text_is_padded_with_text(modes, value, padding):
    batch = Collator(modes, value)([{"names": ["can"]}, {"names": ["can", "cup"]}])
    assert batch["names"].tolist() == [["can", padding], ["can", "cup"]]


@pytest.mark.parametrize("items", [["a", 1], [b"a\0"], [2**63 + 1, -1], [[1], [2, 3]]])
def test_a_list_that_an_array_would_change_is_refused(items):
    with pytest.raises(ValueError, match="field 'v'.*\"list\""):
        Collator({"v": "pad"})([{"v": items}])


@pytest.mark.parametrize("mode", ["stack", "pad", "list"])
@pytest.mark.parametrize(
    "lists", [[[1, 2, 3], [4, 5, 6]], [["a", "b"], ["c", "d"]], [[[1, 2]], [[3, 4]]]]
)
def test_one_word_means_what_it_does_for_a_field(mode, lists):
    for modes in (mode, {"ids": mode}):
        assert np.array(Collator(modes)([{"ids": ids} for ids in lists])["ids"]).tolist() == lists


def test_one_word_stacks_samples_that_are_lists_unless_they_hold_fields():
    assert Collator("stack")([[1, 2, 3], [4, 5, 6]]).tolist() == [[1, 2, 3], [4, 5, 6]]
    inputs, labels = Collator("stack")([[0.5, 1], [1.5, 2]])
    assert (inputs.tolist(), labels.tolist()) == ([0.5, 1.5], [1, 2])
