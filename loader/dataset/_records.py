"""Packed records, by index."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from loader._common import Stage
from loader._pipeline import IMAGE_NAMES, BatchChain, annotation_role, batch_edits, order_by_names
from loader._pixels import ImagePlan, timed
from loader._sources import Columns, Drawing, TransformedDataset, spatial_order
from recordio import Image, ImageError
from recordio._common import Indices
from recordio._image import Pixels, formats
from recordio._reading import Gatherer, Store, require_index
from recordio._storage import Location, Options
from recordio._workers import Empty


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
    ) -> None:
        super().__init__(transform, target_transform)
        self._store = store
        self._decoder = store.decoder(fields)
        self._as_dicts = fields is None
        self._may_reduce = reduced_decode
        self.fields = self._decoder.names
        self.classes = list(store.index.classes)
        images = set(self._image_fields() if decode else ())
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
        types = self._store.index.fields
        stored = [at for at, name in enumerate(self.fields) if types[name] == "image"]
        return order_by_names(self.fields, stored or [at for at, *_ in self._images])

    def _image_fields(self) -> list[str]:
        types, shards = self._store.index.fields, self._store.index.shards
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

    def _describe(self, record: int) -> str:
        return f"record {record} of {self._store.folder.locate()}"

    def _row(self, index: int) -> list[Any]:
        return self._store.values(index, self._store.shards.message(index), self._decoder)

    def _sample(self, index: int) -> Any:
        return self._finished(index, self._row(index))

    def _stored(self, indices: Indices) -> Iterable[Any]:
        return map(self._finished, indices.tolist(), self._store.rows(indices, self._decoder))

    def _finished(self, index: int, row: list[Any]) -> Any:
        for at, color, may_be_mask in self._images:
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

    def _columns(self, indices: Indices, epoch: int, empty: Empty) -> Columns | None:
        if self._images or self.transform is not None or self.target_transform is not None:
            return None
        columns = self._gatherer.columns(indices, empty)
        return columns and self._named(columns)

    def _named(self, columns: list[Pixels]) -> Columns:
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
        if not self._gatherer.may_gather(indices):
            return None
        ((place, color, _),) = self._images
        name = self.fields[place]
        chain = BatchChain([*own_stages, *drawing.chain.stages], drawing.chain.keys)
        if (sheet := chain.sheet(color, self._may_reduce, drawing.empty)) is None:
            return None
        others = self._gatherer.columns(indices, drawing.empty, (name, sheet.arguments))
        if others is None:
            return None
        rows = sheet.finish(drawing.clock)
        for row, sample in zip(rows, self._stored(indices[rows]) if rows else (), strict=True):
            plan = timed(sample, drawing.clock)[name if self._as_dicts else place]
            try:
                chain.draw_row(plan, row, sheet)
            except ValueError:  # Going sample by sample raises it again, and says for which.
                return None
        return self._named([*others[:place], sheet.images, *others[place:]])

    def _record(self, index: int) -> dict[str, Any]:
        row = self._row(index)
        for at, *_ in self._images:
            row[at] = self._as_image(index, row[at])
        return dict(zip(self.fields, row, strict=True))


class RecordDataset(Records):
    """Random access to the packed dataset at `path`: a folder, its index.json, or a URL.

    Samples are tuples of `fields`, or dicts of every field. Images are decoded to `color` ("RGB",
    "BGR", "GRAY" or "NATIVE", or a dict of these by field), unless `decode` is false.
    Fields named "boxes", "mask" and so on move with the image under our transforms. A mask is
    "NATIVE" unless that dict names it, which keeps a palette's indices.
    `reduced_decode` lets a resize decode a JPEG at 1/2, 1/4 or 1/8 scale first, which is much
    faster for large photos but changes the pixels. `verify=False` skips the checksums.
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
    ) -> None:
        store = Store(path, verify, storage_options)
        require_index(store)
        super().__init__(store, fields, color, decode, reduced_decode, transform, target_transform)
