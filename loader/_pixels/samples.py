"""Finds the plans within samples, and turns them into pixels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from loader._common import rebuilt
from loader._pixels.plan import Clock, ImagePlan, render
from recordio._image import Pixels
from recordio._workers import Empty

Place = tuple[Any, ...]  # The key or position of a sample's field; empty for the whole sample.


def render_columns(
    samples: list[Any], is_stacked: Callable[[Place], bool], empty: Empty
) -> tuple[list[Any], dict[Place, Pixels]]:
    """Each field whose plans are alike as one array, and the samples with no other plan left."""
    columns, fields = {}, _columns_of_plans(samples)
    for place, plans in fields.items():
        forms = {type(plan) is ImagePlan and (plan.shape, plan.dtype) for plan in plans}
        if len(forms) == 1 and is_stacked(place):
            columns[place] = empty((len(plans), *plans[0].shape), plans[0].dtype)
            render(plans, columns[place])
    if fields and len(columns) == len(fields):
        return samples, columns
    return [rendered(sample, spare=columns) for sample in samples], columns


def _columns_of_plans(samples: list[Any]) -> dict[Place, Sequence[Any]]:
    """Nothing where the samples differ in form, which is the collator's to explain."""
    first = samples[0]
    if len(set(map(type, samples))) > 1:
        return {}
    if type(first) is ImagePlan:
        return {(): samples}
    if isinstance(first, dict) and all(sample.keys() == first.keys() for sample in samples):
        columns: Any = [[sample[key] for sample in samples] for key in first]
    elif isinstance(first, tuple) and len(set(map(len, samples))) == 1:
        columns = zip(*samples, strict=True)
    else:
        return {}
    pairs = zip(_keys(first), columns, strict=True)
    return {(key,): column for key, column in pairs if ImagePlan in map(type, column)}


def _keys(sample: Any) -> Any:
    return sample if isinstance(sample, dict) else getattr(sample, "_fields", range(len(sample)))


def _fields(sample: Any) -> Any:
    if isinstance(sample, dict):
        return sample.values()
    return sample if isinstance(sample, tuple) else ()


def rendered(sample: Any, spare: Any = ()) -> Any:
    """The sample with arrays in place of its plans, but for those at the places in `spare`."""
    if type(sample) is ImagePlan:
        return sample.render()
    if ImagePlan not in map(type, _fields(sample)):
        return sample
    values = [
        value.render() if type(value) is ImagePlan and (key,) not in spare else value
        for key, value in zip(_keys(sample), _fields(sample), strict=True)
    ]
    return _with_fields(sample, values)


def _with_fields(sample: Any, values: list[Any]) -> Any:
    if isinstance(sample, dict):
        return dict(zip(sample, values, strict=True))
    return rebuilt(sample, values)


def shallow(sample: Any) -> Any:
    """Render the plans that lie deeper than the sample's own fields, where no stage would look."""
    if isinstance(sample, dict | tuple):
        fields = [it if type(it) is ImagePlan else _all_rendered(it) for it in _fields(sample)]
        return _with_fields(sample, fields)
    return sample if type(sample) is ImagePlan else _all_rendered(sample)


def _all_rendered(value: Any) -> Any:
    if type(value) is ImagePlan:
        return value.render()
    if isinstance(value, dict):
        return {key: _all_rendered(item) for key, item in value.items()}
    if isinstance(value, tuple | list) and not {int, float, str}.issuperset(map(type, value)):
        items = list(map(_all_rendered, value))
        return items if isinstance(value, list) else rebuilt(value, items)
    return value


def timed(sample: Any, clock: Clock) -> Any:
    """Have the sample's plans charge their work to `clock`, whichever stage asks for it."""
    for value in _fields(sample):
        if type(value) is ImagePlan:
            value.clock = clock
    return sample
