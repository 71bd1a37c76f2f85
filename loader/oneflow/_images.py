"""The batches of images that pass between operators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from loader._pixels import ImagePlan
from loader.oneflow._rendering import Batch, Images, Recipe, Size, Step


class ImageBatch(NDArrayOperatorsMixin):
    """Images that are not made until they are looked at, so that operators can join their work.

    Indexing and iterating give plain (height, width, channels) arrays. Images of one size also
    act as one array. `numpy()` gives that array, or else the list of them.
    """

    def __init__(self, batch: Batch, recipe: Recipe, sizes: list[Size] | None = None) -> None:
        self._batch = batch
        self._recipe = recipe
        self._sizes = sizes
        self._pixels: Images = None

    def _image_sizes(self) -> list[Size]:
        return self._sizes or self._recipe.source.sizes(self._batch)

    def _then(
        self, step: Step, shape: tuple[int, ...] | None, dtype: np.dtype[Any], sizes: list[Size]
    ) -> ImageBatch:
        recipe = replace(self._recipe, steps=(*self._recipe.steps, step), shape=shape, dtype=dtype)
        result = ImageBatch(self._batch, recipe, sizes)
        if isinstance(recipe.source, _Arrays):
            result.numpy()  # The caller is free to change its arrays once the operator returns.
        return result

    def numpy(self) -> Images:
        if self._pixels is None:
            self._pixels = self._batch.render(self._recipe)
        return self._pixels

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._recipe.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """For images that may differ in size, their count alone, as in OneFlow."""
        return len(self), *(self._recipe.shape or ())

    def __len__(self) -> int:
        return self._recipe.count

    def __getitem__(self, index: Any) -> Any:
        return self.numpy()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.numpy()[index] = value

    def __iter__(self) -> Iterator[Any]:
        yield from self.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        pixels = self.numpy()
        if isinstance(pixels, list) and len({image.shape for image in pixels}) > 1:
            raise ValueError("these images differ in size; resize them, or take them one by one")
        return np.array(pixels, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            keywords["out"] = tuple(map(_plain, keywords["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._recipe.shape is None or not hasattr(np.ndarray, name):
            raise AttributeError(f"this batch of images has no {name!r}; call numpy() on it first")
        return getattr(self.numpy(), name)

    def __reduce__(self) -> Any:
        pixels = self.numpy()
        return (list if isinstance(pixels, list) else np.asarray), (pixels,)

    def __repr__(self) -> str:
        return f"ImageBatch(shape={self.shape}, dtype={self.dtype})"


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, ImageBatch) else value


class _Arrays:
    """The source of images that the caller holds."""

    def __init__(self, images: Sequence[Any]) -> None:
        self.images = images

    def sizes(self, batch: Batch) -> list[Size]:
        return [(image.shape[1], image.shape[0]) for image in self.images]

    def plans(self, batch: Batch, rows: range) -> list[ImagePlan]:
        return [ImagePlan(self.images[row]) for row in rows]

    def after(self, batches: int) -> _Arrays:
        return self


def operand(images: object) -> ImageBatch:
    """An operator's input, which may be lazy or plain."""
    if isinstance(images, ImageBatch):
        if images._pixels is None:
            return images
        images = images._pixels  # The caller has seen these arrays, and may have changed them.
    return ImageBatch(Batch(), _recipe_of(images))


def _recipe_of(images: Any) -> Recipe:
    if isinstance(images, tuple) and images and isinstance(images[0], ImageBatch):
        raise TypeError("Resize gives (images, scale, new_size); pass on only the first of them")
    is_dense = not isinstance(images, list | tuple)
    if is_dense:
        if not hasattr(images, "__array__"):
            raise TypeError(f"expected decoded images, not {type(images).__name__}")
        images = np.asarray(images)
        if images.ndim != 4:
            raise ValueError(f"a batch is (count, height, width, channels), not {images.shape}")
    if not len(images):
        raise ValueError("the batch has no images")
    for image in images:
        if not (isinstance(image, np.ndarray) and image.ndim in (2, 3) and image.size):
            found = getattr(image, "shape", type(image).__name__)
            raise ValueError(f"an image is a (height, width, channels) array, not {found}")
    pixels = [np.atleast_3d(image) for image in images]
    kinds = {(image.shape[2], image.dtype) for image in pixels}
    if len(kinds) > 1:
        raise ValueError(f"a batch's images must share their channels and dtype, but have {kinds}")
    return Recipe(_Arrays(pixels), len(pixels), *kinds.pop(), pixels[0].shape if is_dense else None)
