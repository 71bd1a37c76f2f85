"""A form says which value an Arrow cell stands for. An exported table keeps them in its schema.

A form is JSON: the name of a leaf, ["list", form], ["map", form], ["dict", {key: form}],
["scalar", dtype], or ["array", dtype, shape], whose shape has None for an axis that varies.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordio._common import RecordError, require
from recordio._format import MALFORMED, NARROW_FLOATS, dtype_of

Form = Any
Feature = Any  # Hugging Face's description of a column, as JSON.

PLAIN = "plain"  # As Arrow gives it. An exported table names the Python type in its place.
IMAGE, FILE, JSON, TEXT = "image", "file", "json", "text"

_LEAVES = {
    "bool": "bool",
    "bytes": "binary",
    "float": "float64",
    "int": "int64",
    "none": "null",
    "str": "string",
    JSON: "string",
}


def pyarrow(module: str = "") -> Any:
    return require(f"pyarrow.{module}".rstrip("."), "tables")


def forms_in(schema: Any) -> dict[str, Form]:
    own, features = _metadata(schema, "recordio", "fields"), _features(schema)
    forms = {field.name: _form(field.type, features.get(field.name)) for field in schema}
    for name in forms.keys() & own.keys():
        # Arrow keeps the metadata of a table whose columns have since been changed.
        with contextlib.suppress(*MALFORMED, LookupError):
            if arrow_type(own[name]) == schema.field(name).type:
                forms[name] = own[name]
    return forms


def classes_in(schema: Any) -> dict[str, list[str]]:
    """The class names of each column that has some, with the likeliest label first."""
    found = {
        name: list(map(str, names))
        for name, feature in _features(schema).items()
        for names in _class_names(feature)
        if name in schema.names
    }
    if own := _metadata(schema, "recordio").get("classes"):
        return {"": list(map(str, own))}
    return dict(sorted(found.items(), key=lambda pair: pair[0] not in ("label", "labels")))


def _metadata(schema: Any, key: str, *path: str) -> dict[str, Any]:
    try:
        value = json.loads((schema.metadata or {})[key.encode()])
        for step in path:
            value = value[step]
        return dict(value)
    except (*MALFORMED, LookupError, RecursionError):
        return {}


def _features(schema: Any) -> dict[str, Feature]:
    return _metadata(schema, "huggingface", "info", "features")


def _class_names(feature: Feature) -> Iterator[list[object]]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            yield names
        case dict() | list():
            for inner in feature.values() if isinstance(feature, dict) else feature:
                yield from _class_names(inner)


def _form(kind: Any, feature: Feature) -> Form:
    arrow = pyarrow()
    types, feature = arrow.types, {"feature": feature[0]} if type(feature) is list else feature
    feature = feature if isinstance(feature, dict) else {}
    called = str(feature.get("_type"))
    if isinstance(kind, arrow.FixedShapeTensorType):
        if (axes := list(kind.permutation or ())) != sorted(axes):
            raise RecordError(f"a column of {kind} is stored in another order; save it in C order")
        return ["array", np.dtype(kind.value_type.to_pandas_dtype()).str, list(kind.shape)]
    if isinstance(kind, arrow.BaseExtensionType):
        return _form(kind.storage_type, feature)
    if types.is_dictionary(kind):
        return _form(kind.value_type, feature)
    if re.fullmatch("Array[2-5]D", called) and re.match("bool|u?int|float", feature["dtype"]):
        return ["array", np.dtype(feature["dtype"]).str, feature["shape"]]
    if types.is_map(kind):
        return ["map", _form(kind.field(0).type, None)]
    if is_list(kind):
        return ["list", _form(kind.value_type, feature.get("feature"))]
    if types.is_struct(kind):
        if "_type" in feature and [field.name for field in kind] == ["bytes", "path"]:
            return IMAGE if called == "Image" else FILE
        if called == "Sequence":  # Of dicts, which is stored as a dict of lists.
            feature = {name: [inner] for name, inner in feature["feature"].items()}
        return ["dict", {field.name: _form(field.type, feature.get(field.name)) for field in kind}]
    if types.is_date(kind):
        return ["scalar", "<M8[D]"]
    if types.is_timestamp(kind) or types.is_duration(kind):
        return ["scalar", f"<{'m' if types.is_duration(kind) else 'M'}8[{kind.unit}]"]
    if types.is_decimal(kind) or types.is_time(kind):
        return TEXT
    return JSON if called == "Json" else PLAIN


def is_list(kind: Any) -> bool:
    types = pyarrow().types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def arrow_type(form: Form) -> Any:
    arrow = pyarrow()
    match form:
        case ["list", inner]:
            return arrow.list_(arrow_type(inner))
        case ["dict", dict(members)]:
            return arrow.struct({key: arrow_type(inner) for key, inner in members.items()})
        case ["array", dtype, [_, *shape]]:
            return arrow.list_(arrow_type(["array", dtype, shape]))
        case ["scalar", dtype] | ["array", dtype, []]:
            return arrow.from_numpy_dtype("f4" if dtype in NARROW_FLOATS else dtype_of(dtype))
        case "image":
            return arrow.struct({"bytes": arrow.binary(), "path": arrow.string()})
    return arrow.type_for_alias(_LEAVES[form])


def schema_for(forms: dict[str, Form], classes: list[str], label: str | None) -> Any:
    """Hugging Face's datasets finds the images in it, and the class names of `label`."""
    features = {name: _feature(form) for name, form in forms.items()}
    if label is not None:
        features[label] = {"_type": "ClassLabel", "names": classes}
    metadata = {
        "recordio": json.dumps({"fields": forms, "classes": classes}),
        "huggingface": json.dumps({"info": {"features": features}}),
    }
    return pyarrow().schema({name: arrow_type(form) for name, form in forms.items()}, metadata)


def _feature(form: Form) -> Feature:
    match form:
        case ["list", inner]:
            return [_feature(inner)]
        case ["dict", members]:
            return {key: _feature(inner) for key, inner in members.items()}
        case ["array", dtype, [_, *shape]]:
            return [_feature(["array", dtype, shape])]
        case "image":
            return {"_type": "Image"}
    name = str(arrow_type(form))
    floats = {"halffloat": "float16", "float": "float32", "double": "float64"}
    return {"_type": "Value", "dtype": floats.get(name, name.removesuffix("[day]"))}
