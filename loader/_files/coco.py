"""A COCO annotation file, checked and grouped by image. Nothing is dropped, clipped or rounded."""

from __future__ import annotations

import gzip
import hashlib
import json
import math
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from loader._files.coco_paths import ImagePaths
from recordio import RecordError

Entry = dict[str, Any]
Id = int | str
Parsed = TypeVar("Parsed")
Listed = TypeVar("Listed", "CocoCategory", "CocoImage")

_NUMBER_TYPES = frozenset({int, float})
_NUMERAL = re.compile(r"0|-?[1-9][0-9]{0,17}")
_OTHER_ARCHIVES = (b"PK\3\4", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class CocoCategory(NamedTuple):
    id: Id
    name: str
    keypoints: int  # How many it names.


class CocoAnnotation(NamedTuple):
    label: int  # 1 to K, by ascending category id.
    bbox: tuple[float, float, float, float]  # x, y, width, height.
    iscrowd: bool
    area: float  # The box's, where the file gives none.
    keypoints: list[float] | None  # x, y and visibility of each in turn.
    segmentation: list[list[float]] | Entry | None  # Polygons, or run lengths.

    @property
    def visible_keypoints(self) -> int:
        return sum(visibility > 0 for visibility in (self.keypoints or [])[2::3])


class CocoImage(NamedTuple):
    id: Id
    file_name: str  # Relative to the image folder and inside it, with "/".
    height: int
    width: int
    annotations: list[CocoAnnotation]  # In the file's order.


class CocoFile(NamedTuple):
    images: list[CocoImage]  # By ascending id.
    categories: list[CocoCategory]  # By ascending id, so label n is categories[n - 1].
    digest: str  # Of the file's bytes.

    @property
    def classes(self) -> list[str]:
        """The name of each label. No annotation has label 0."""
        return ["background", *(category.name for category in self.categories)]


def read_coco(path: str | os.PathLike[str], folder: Path) -> CocoFile:
    """Raises OSError if the file cannot be read, and RecordError if it is malformed.

    `folder` is that of the images.
    """
    data = _decompressed(Path(path))
    digest = hashlib.sha256(data).hexdigest()
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise RecordError(
            f"{os.fspath(path)} is not valid JSON: {error}. Give a whole COCO annotation file, "
            "such as instances_val2017.json."
        ) from None
    try:
        return CocoFile(*_parse(document, ImagePaths(folder, Path(path))), digest)
    except ValueError as error:
        raise RecordError(f"{os.fspath(path)}: {error}. Correct the annotation file.") from None


def _decompressed(path: Path) -> bytes:
    data = path.read_bytes()
    if data.startswith(_OTHER_ARCHIVES):
        raise RecordError(f"{path} is compressed, and not with gzip. Unpack it, and give the JSON.")
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise RecordError(f"{path} is a cut or damaged gzip file: {error}. Replace it.") from None


def _parse(document: object, paths: ImagePaths) -> tuple[list[CocoImage], list[CocoCategory]]:
    if not isinstance(document, dict) or "images" not in document:
        raise ValueError('it is not in COCO\'s format, a JSON object with a list of "images"')
    categories = _by_id(_each(document, "categories", _category))
    images = _by_id(_each(document, "images", lambda entry: _image(entry, paths)))
    labels = _places("categories", [category.id for category in categories])
    places = _places("images", [image.id for image in images])

    def attach(entry: Entry) -> None:
        image_id = _reference(entry, "image", places)
        # A panoptic file has one entry an image, which lists that image's objects.
        parts = _objects(entry, "segments_info") if "segments_info" in entry else [entry]
        images[places[image_id]].annotations.extend(_annotation(part, labels) for part in parts)

    _each(document, "annotations", attach)
    return images, categories


def _objects(parent: Entry, key: str) -> list[Entry]:
    entries = parent.get(key, [])  # The files of the test sets have no annotations.
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f'"{key}" must be a list of objects')
    return entries


def _each(document: Entry, key: str, parse: Callable[[Entry], Parsed]) -> list[Parsed]:
    parsed = []
    for place, entry in enumerate(_objects(document, key)):
        try:
            parsed.append(parse(entry))
        except (ValueError, OverflowError) as error:
            known_as = f" (id {entry['id']!r:.40})" if "id" in entry else ""
            raise ValueError(f"{key}[{place}]{known_as}: {error}") from None
    return parsed


def _by_id(listed: list[Listed]) -> list[Listed]:
    """Where one id is text, all become text, so that they have one type and one order."""
    if any(isinstance(found.id, str) for found in listed):
        listed = [found._replace(id=str(found.id)) for found in listed]
    return sorted(listed, key=lambda found: found.id)


def _reference(entry: Entry, kind: str, places: dict[Id, int]) -> Id:
    found = _id(entry, f"{kind}_id")
    if found in places:
        return found
    if str(found) not in places:
        raise ValueError(f"no {kind} has its {kind}_id, {found!r:.60}")
    return str(found)


def _places(key: str, ids: list[Id]) -> dict[Id, int]:
    places: dict[Id, int] = {}
    for place, number in enumerate(ids):
        if places.setdefault(number, place) != place:
            raise ValueError(f"two {key} have the id {number!r:.60}")
    return places


def _category(entry: Entry) -> CocoCategory:
    number, name, points = _id(entry, "id"), entry.get("name"), entry.get("keypoints")
    count = len(points) if isinstance(points, list) else 0
    return CocoCategory(number, str(number if name is None else name), count)


def _image(entry: Entry, paths: ImagePaths) -> CocoImage:
    height, width = _integer(entry, "height"), _integer(entry, "width")
    if not (0 < height < 2**31 and 0 < width < 2**31):
        raise ValueError(f"an image cannot be {width} pixels wide and {height} high")
    name = entry.get("file_name")
    if not isinstance(name, str) or not name or "\0" in name:
        raise _unexpected(entry, "file_name", "a file's name")
    return CocoImage(_id(entry, "id"), paths.inside(name), height, width, [])


def _annotation(entry: Entry, labels: dict[Id, int]) -> CocoAnnotation:
    if "caption" in entry and "bbox" not in entry:
        raise ValueError("it is a caption, and only files of objects, with boxes, can be read")
    category_id = _reference(entry, "category", labels)
    bbox, keypoints, area = entry.get("bbox"), entry.get("keypoints"), entry.get("area")
    if not isinstance(bbox, list) or len(bbox) != 4 or not _are_numbers(bbox):
        raise _unexpected(entry, "bbox", "four numbers: x, y, width and height")
    if keypoints is not None and (not _are_numbers(keypoints) or len(keypoints) % 3):
        raise _unexpected(entry, "keypoints", "three numbers a point: x, y and visibility")
    if area is not None and not _are_numbers([area]):
        raise _unexpected(entry, "area", "a number")
    if entry.get("iscrowd") not in (None, 0, 1):
        raise _unexpected(entry, "iscrowd", "0 or 1")
    x, y, width, height = map(float, bbox)
    return CocoAnnotation(
        label=labels[category_id] + 1,
        bbox=(x, y, width, height),
        iscrowd=bool(entry.get("iscrowd")),
        area=width * height if area is None else float(area),
        keypoints=keypoints or None,
        segmentation=_segmentation(entry),
    )


def _segmentation(entry: Entry) -> list[list[float]] | Entry | None:
    shape = entry.get("segmentation")
    if shape is None or (isinstance(shape, dict) and "counts" in shape and "size" in shape):
        return shape
    if isinstance(shape, list) and all(_are_numbers(part) and not len(part) % 2 for part in shape):
        return shape
    raise _unexpected(entry, "segmentation", 'lists of x and y in turn, or "counts" and "size"')


def _are_numbers(values: object) -> bool:
    return (
        isinstance(values, list)
        and _NUMBER_TYPES.issuperset(map(type, values))
        and math.isfinite(sum(values))
    )


def _id(entry: Entry, key: str) -> Id:
    """A number in quotes is that number, since files quote it in one list and not in another."""
    value = entry.get(key)
    is_text = isinstance(value, str) and value and not _NUMERAL.fullmatch(value)
    return str(value) if is_text else _integer(entry, key)


def _integer(entry: Entry, key: str) -> int:
    value: Any = entry.get(key)
    is_numeral = type(value) is str and _NUMERAL.fullmatch(value)
    if is_numeral or (type(value) is float and value.is_integer()):
        value = int(value)
    if type(value) is not int or not -(2**63) <= value < 2**63:
        raise _unexpected(entry, key, "a whole number of up to 64 bits")
    return value


def _unexpected(entry: Entry, key: str, expected: str) -> ValueError:
    found = f"is {entry[key]!r:.60}" if key in entry else "is missing"
    return ValueError(f'"{key}" {found}, but must be {expected}')
