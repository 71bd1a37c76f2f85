"""Packed records, by index."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from loader._common import Stage, with_whole_lists
from loader._pipeline import IMAGE_NAMES, BatchChain, annotation_role, batch_edits, order_by_names
from loader._pixels import ImagePlan, timed
from loader._sources import (
    Columns,
    Drawing,
    Stored,
    TransformedDataset,
    Views,
    batch_reader,
    spatial_order,
)
from recordio import Image, ImageError
from recordio._common import Indices
from recordio._format import LABEL, NESTED_LIST, present_type
from recordio._image import formats
from recordio._reading import (
    Gatherer,
    Store,
    Target,
    array_of,
    file_of,
    handle_kind,
    open_store,
    require_index,
    values_of,
)
from recordio._storage import Location, Options

Field = TypeVar("Field")

_TELLING_BATCH = 16


class Records(TransformedDataset):
    """The samples of an opened dataset, for RecordDataset and RecordStream alike."""

    def __init__(
        self,
        store: Store,
        fields: Sequence[str] | None,
        color: str | Mapping[str, str],
        decode: bool,
        reduced_decode: bool,
        transform: Stage | None,
        target_transform: Stage | None,
        lazy: Sequence[str] = (),
    ) -> None:
        super().__init__(transform, target_transform)
        self._store = store
        self._as_dicts = fields is None
        self._may_reduce = reduced_decode
        self._is_undrawable = False  # Native code takes none of its images, so would read in vain.
        self.fields = store.decoder(fields).names
        if isinstance(lazy, str):
            raise TypeError(f"lazy is a sequence of names: write lazy=[{lazy!r}]")
        if unread := set(store.decoder(lazy).names) - set(self.fields):
            raise ValueError(f"lazy names {min(unread)!r}, which is not among the fields; add it")
        self._handles = [
            (at, name, array_of if handle_kind(store, name) == "array" else file_of)
            for at, name in enumerate(self.fields)
            if name in lazy
        ]
        self._decoder = store.decoder([name for name in self.fields if name not in lazy])
        self._reads_in_parts = bool(lazy) or store.reads_in_parts(self._decoder)
        self.classes = list(store.index.classes)
        self._types = {name: present_type(kind) for name, kind in store.index.fields.items()}
        kinds = enumerate(map(self._types.get, self.fields))
        self._trees = [at for at, kind in kinds if kind in (NESTED_LIST, "dict")]
        images = set(self._image_fields() if decode else ()) - set(lazy)
        default = "RGB" if isinstance(color, Mapping) else color
        colors = color if isinstance(color, Mapping) else {}
        for value in (default, *colors.values()):
            formats.check_color(value)
        store.decoder(list(colors))  # Refuses a name that is no field.
        # A mask's values are not colours.
        masks = {name: "NATIVE" for name in images if annotation_role(name) == "mask"}
        colors = {**masks, **colors}
        # The place and colour of each field to decode, and whether an `order` may overrule that.
        self._images = [
            (at, colors.get(name, default), name not in colors and name not in IMAGE_NAMES)
            for at, name in enumerate(self.fields)
            if name in images
        ]
        self._gatherer = Gatherer(store, [name for name in self.fields if name not in images])

    @functools.cached_property
    def order(self) -> tuple[str, ...] | None:
        """The role of each field of a tuple, by its name. A dict's keys speak for themselves."""
        if self._as_dicts:
            return None
        stored = [at for at, name in enumerate(self.fields) if self._types[name] == "image"]
        return order_by_names(self.fields, stored or [at for at, *_ in self._images])

    def _image_fields(self) -> list[str]:
        types, shards = self._types, self._store.index.shards
        images = [name for name in self.fields if types[name] == "image"]
        is_plain = self._store.plain_parts or (shards and not shards[0].checksummed)
        if is_plain and "bytes" in types.values():
            # OneFlow's records do not say which bytes are images, so the first one must show it.
            for name, value in next(iter(self._store)).items():
                if isinstance(value, bytes) and formats.is_image(value):
                    images.append(name)
        return images

    def __len__(self) -> int:
        return self._store.count_records()

    @property
    def fingerprint(self) -> str:
        self._store.count_records()
        return self._store.index.fingerprint

    def _as_stored(self) -> Stored:
        has_transform = self.transform is not None or self.target_transform is not None
        return Stored(self._store, self.fields, has_transform or batch_reader(self) is None)

    def _describe(self, record: int) -> str:
        return f"record {record} of {self._store.folder.locate()}"

    def _row(self, index: int) -> list[Any]:
        if self._reads_in_parts:
            return self._rows(np.array([index]))[0]
        return self._store.values(index, self._store.message(index, self._decoder), self._decoder)

    def _rows(self, indices: Indices) -> list[list[Any]]:
        rows = self._store.rows(indices, self._decoder)
        for at, name, handle in self._handles:
            for index, row in zip(indices.tolist(), rows, strict=True):
                row.insert(at, handle(self._store, index, name))
        return rows

    def _sample(self, index: int) -> Any:
        return self._finished(index, self._row(index))

    def _stored(self, indices: Indices) -> Iterable[Any]:
        return map(self._finished, indices.tolist(), self._rows(indices))

    def _finished(self, index: int, row: list[Any]) -> Any:
        for at in self._trees:
            row[at] = with_whole_lists(row[at])
        for at, color, may_be_mask in self._images:
            if row[at] is None:
                continue
            image = row[at] if type(row[at]) is Image else self._as_image(index, row[at])
            row[at] = ImagePlan(
                image, color, (self._describe, index), self._may_reduce, may_be_mask
            )
        return dict(zip(self.fields, row, strict=True)) if self._as_dicts else tuple(row)

    def _as_image(self, index: int, value: Any) -> Image:
        try:
            return value if isinstance(value, Image) else Image(value)
        except (ImageError, TypeError) as error:
            raise ImageError(f"{self._describe(index)}: {error}") from None

    @property
    def _gives_stored_values(self) -> bool:
        is_changed = self.transform is not None or self.target_transform is not None
        return not (self._images or self._trees or is_changed or self._reads_in_parts)

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        columns = self._gatherer.columns(indices, target) if self._gives_stored_values else None
        return self._named(columns) if columns else None

    def _views(self, indices: Indices) -> Views | None:
        # An undecoded image would keep the bytes of its whole batch alive.
        if not self._gives_stored_values or "image" in map(self._types.get, self.fields):
            return None
        views = self._store.field_views(indices, self._decoder)
        return self._named(views) if views else None

    def _named(self, columns: list[Field]) -> list[Field] | dict[str, Field]:
        return dict(zip(self.fields, columns, strict=True)) if self._as_dicts else columns

    @property
    def _has_lone_image(self) -> bool:
        """Whether transforms find one image in each sample, and nothing that is drawn on it."""
        if len(self._images) != 1 or spatial_order(self) or any(map(annotation_role, self.fields)):
            return False
        named = [at for at, name in enumerate(self.fields) if name in IMAGE_NAMES]
        return [self._images[0][0]] == (named if self._as_dicts else [0])

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        own_stages = batch_edits(self.transform)
        if own_stages is None or self.target_transform is not None or not self._has_lone_image:
            return None
        if self._reads_in_parts or self._is_undrawable or not self._gatherer.may_gather(indices):
            return None
        ((place, color, _),) = self._images
        name = self.fields[place]
        chain = BatchChain([*own_stages, *drawing.chain.stages], drawing.chain.keys)
        if (sheet := chain.sheet(color, self._may_reduce, drawing.empty)) is None:
            return None
        target = Target.whole(drawing.empty, len(indices))
        others = self._gatherer.columns(indices, target, (name, sheet.arguments))
        if others is None:
            return None
        rows = sheet.finish(drawing.clock)
        self._is_undrawable = len(rows) == len(indices) >= _TELLING_BATCH
        for row, sample in zip(rows, self._stored(indices[rows]) if rows else (), strict=True):
            if (plan := timed(sample, drawing.clock)[name if self._as_dicts else place]) is None:
                return None
            try:
                chain.draw_row(plan, row, sheet)
            except ValueError:  # Going sample by sample raises it again, and says for which.
                return None
        return self._named([*others[:place], sheet.images, *others[place:]])

    def _record(self, index: int) -> dict[str, Any]:
        if self._handles:
            (row,) = self._store.rows(np.array([index]), self._store.decoder(self.fields))
        else:
            row = self._row(index)
        for at, *_ in self._images:
            row[at] = None if row[at] is None else self._as_image(index, row[at])
        return dict(zip(self.fields, row, strict=True))


class RecordDataset(Records):
    """Random access to the packed dataset at `path`: a folder, its index.json, or a URL.

    Samples are tuples of `fields`, or dicts of every field. Images are decoded to `color` ("RGB",
    "BGR", "GRAY" or "NATIVE", or a dict of these by field), unless `decode` is false.
    Fields named "boxes", "mask" and so on move with the image under our transforms. A mask is
    "NATIVE" unless that dict names it, which keeps a palette's indices.
    `reduced_decode` lets a resize decode a JPEG at 1/2, 1/4 or 1/8 scale first, which is much
    faster for large photos but changes the pixels. `verify=False` skips the checksums.
    For each field in `lazy`, a sample holds what `Reader.open` or `Reader.array` gives.
    """

    def __init__(
        self,
        path: Location,
        fields: Sequence[str] | None = None,
        *,
        color: str | Mapping[str, str] = "RGB",
        decode: bool = True,
        reduced_decode: bool = False,
        transform: Stage | None = None,
        target_transform: Stage | None = None,
        verify: bool = True,
        storage_options: Options = None,
        lazy: Sequence[str] = (),
    ) -> None:
        store = open_store(path, verify, storage_options)
        require_index(store)
        super().__init__(
            store, fields, color, decode, reduced_decode, transform, target_transform, lazy
        )

    @functools.cached_property
    def targets(self) -> list[Any]:
        """Each record's label as stored: "class/label" if it is read, or the second of `fields`."""
        is_second = len(self.fields) > 1 and not self._as_dicts and LABEL not in self.fields
        name = self.fields[1] if is_second else LABEL
        if name not in self._types:
            raise AttributeError(f"targets needs fields=(input, target), or a {LABEL!r} field")
        values = values_of(self._store, name)
        return list(
            values.tolist() if values.ndim == 1 and values.dtype.kind not in "mM" else values
        )
