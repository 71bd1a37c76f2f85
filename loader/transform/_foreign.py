"""Runs torchvision's and timm's transforms: as they are, or as our equivalents."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from loader._common import Draws, Stage
from loader._pipeline import Compose, PlanTransform, RandomApply, RandomChoice, Roles, Trait
from loader._pixels import Canvas, ImagePlan, Scene, as_plan
from loader.transform._arguments import channel_order
from loader.transform._detection import SanitizeBoundingBoxes
from loader.transform._equivalents import Foreign, equivalent
from recordio._common import require
from recordio._image import Pixels

_MAKE_TENSORS = "ToTensor", "MaybeToTensor", "ToImage", "PILToTensor", "MaybePILToTensor"
_KEEP_GEOMETRY = {
    *("ColorJitter", "RandomPhotometricDistort", "RandomChannelPermutation", "RandomAutocontrast"),
    *("RandomPosterize", "RandomSolarize", "RandomInvert", "RandomEqualize", "RandomGrayscale"),
    *("RandomAdjustSharpness", "GaussianNoise", "JPEG", "Grayscale", "RGB", "RandomErasing"),
    *("ToDtype", "ConvertImageDtype", "ToPILImage", "Normalize", "GaussianBlur"),
}
_MOVE_AT_RANDOM = {
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomCrop", "RandomResizedCrop"),
    *("RandomRotation", "RandomAffine", "RandomPerspective", "ElasticTransform", "RandomIoUCrop"),
    *("RandomZoomOut", "RandomResize", "RandomShortestSize", "ScaleJitter"),
    *("AugMix", "AutoAugment", "RandAugment", "TrivialAugmentWide"),
}
_MOVE_ALIKE = {"CenterCrop", "Pad", "Resize"}  # The user may move the annotations to match.
_SEVERAL_VIEWS = "gives several images; use MultiCrop, with a transform for each view"
_MIXES = "takes a whole batch; give our {}(alpha=, num_classes=) as the loader's batch_transform"
_REFUSED = {
    **dict.fromkeys(("FiveCrop", "TenCrop"), _SEVERAL_VIEWS),
    **{name: _MIXES.format(name) for name in ("MixUp", "CutMix")},
}


class TorchTransformCompose(PlanTransform):
    """Runs torchvision's callables on the image, given to them as an RGB Pillow image.

    A tensor result comes back as a (channels, height, width) array. `color` is the channel order
    of the arrays. Annotations are left alone, so beside them a step of torchvision's that moves
    the image at random is refused.
    """

    _takes_clips = False

    def __init__(
        self,
        transforms: Iterable[Callable[[Any], Any]],
        *,
        color: str = "RGB",
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        self.transforms = list(transforms)
        self.color = channel_order(color)

    def _inner_stages(self) -> list[Any]:
        return self.transforms

    def _check_beside_boxes(self) -> None:
        for name in _names(self.transforms):
            problem = (
                f"torchvision's {name} would move the image without its boxes or masks. Use "
                'from_torchvision, or give order=("image",) if the image alone is to move'
            )
            if name in _MOVE_AT_RANDOM:
                raise ValueError(problem)
            if name in _MOVE_ALIKE:
                warnings.warn(problem, stacklevel=1)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        if isinstance(canvas, Scene) and canvas.has_annotations:
            self._check_beside_boxes()
        for image in canvas.images:
            value = self._handed_over(image)
            for transform in self.transforms:
                value = transform(value)
            if isinstance(value, tuple | list):
                raise TypeError(f"{type(transform).__name__} {_SEVERAL_VIEWS}")
            is_tensor = hasattr(value, "detach")
            result = as_plan(value.detach().numpy() if is_tensor else value, is_tensor)
            image.replace(self._reordered(result.pixels()))
            image.planar = image.planar or result.planar

    def _handed_over(self, image: ImagePlan) -> Foreign:
        pixels = self._reordered(image.pixels())
        pillow = require("PIL.Image", "torch")
        return pillow.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    def _reordered(self, pixels: Pixels) -> Pixels:
        return pixels[..., ::-1] if self.color == "BGR" and pixels.shape[2] == 3 else pixels


def _names(steps: Iterable[Foreign]) -> Iterator[str]:
    """Those of torchvision's steps among these, and within them."""
    for step in steps:
        if type(step).__module__.startswith("torchvision.transforms"):
            yield type(step).__name__
            yield from _names(getattr(step, "transforms", ()))


class Converted(Compose):
    """`wrapped` lists the steps that have no equivalent, and so run as they are."""

    wrapped: list[Foreign]


def from_torchvision(pipeline: Foreign) -> Converted:
    """A `Compose` of our equivalents of a v1, v2 or timm pipeline, which gives NumPy arrays.

    Any other step is wrapped, and gets a Pillow image or a tensor as it did before. The result's
    `wrapped` lists those steps. One that might move the image is an error beside annotations.
    """
    if not callable(pipeline):
        raise TypeError(f"expected a transform, such as torchvision's Compose, not {pipeline!r}")
    converter = _Converter()
    result = Converted(converter.stages(pipeline))
    result.wrapped = converter.wrapped
    return result


class _Wrapped(TorchTransformCompose):
    """`is_image` says that a tensor is a `tv_tensors.Image`, which some steps of v2 look for."""

    def __init__(self, step: Foreign, is_image: bool) -> None:
        super().__init__([step])
        self._is_image = is_image
        if type(step).__name__ in _KEEP_GEOMETRY:
            self._traits = Trait.TAKES_SAMPLES

    def _check_beside_boxes(self) -> None:
        if Trait.MOVES_PIXELS in self._traits:
            raise ValueError(
                f"{type(self.transforms[0]).__name__} has no equivalent with these settings, and "
                "would get the image without its boxes or masks. Put one from loader.transform in "
                "its place, such as RandomCrop or ScaleJitter, or wrap it in "
                "TorchTransformCompose if it moves no pixel"
            )

    def _handed_over(self, image: ImagePlan) -> Foreign:
        if not image.planar:
            return super()._handed_over(image)
        tensor = require("torch", "torch").from_numpy(image.render())
        image.planar = False  # Unless the step gives a tensor back.
        return (
            require("torchvision.tv_tensors", "torch").Image(tensor) if self._is_image else tensor
        )


class _ByDtype(PlanTransform):
    """A wrapped step may give a tensor of any dtype. Ours follows it only where it would agree."""

    def __init__(self, ours: PlanTransform, theirs: _Wrapped) -> None:
        super().__init__()
        self._ours, self._theirs, self._traits = ours, theirs, ours._traits
        self._dtypes = (
            [np.uint8] if Trait.NEEDS_BYTE_SCALE in ours._traits else [np.uint8, np.float32]
        )

    def _inner_stages(self) -> list[Stage]:
        return [self._ours, self._theirs]

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        is_odd = any(image.planar and image.dtype not in self._dtypes for image in canvas.images)
        (self._theirs if is_odd else self._ours).edit(canvas, draws)


class _Converter:
    """Follows the steps in order, and keeps track of what form the image has reached."""

    def __init__(self) -> None:
        self.wrapped: list[Foreign] = []
        self._is_tensor = self._is_image = self._may_be_float = False

    def stages(self, step: Foreign) -> list[Stage]:
        module = type(step).__module__
        is_theirs = module.startswith(("torchvision.transforms", "timm.data"))
        name = type(step).__name__ if is_theirs else ""
        if name == "Compose" or module == "torch.nn.modules.container":
            return self._all(getattr(step, "transforms", step))
        if name == "RandomApply":
            return [RandomApply(self._all(step.transforms), step.p)]
        if name == "RandomChoice":
            return [RandomChoice([Compose(self.stages(it)) for it in step.transforms], step.p)]
        if name in ("Identity", "ToPureTensor"):
            self._is_image = self._is_image and name == "Identity"
            return []
        if name == "SanitizeBoundingBoxes":
            return [SanitizeBoundingBoxes(step.min_size, step.min_area)]
        if name in _REFUSED:
            raise ValueError(f"{name} {_REFUSED[name]}")
        if name and str(getattr(step, "dtype", None)) == "torch.bfloat16":
            raise ValueError(
                'a sample cannot be bfloat16; keep float32, and give our ToDtype("bfloat16") as '
                "the DataLoader's batch_transform"
            )
        stage = self._stage(step, equivalent(step, self._is_tensor) if name else None)
        stage._refuses_targets = Trait.MOVES_PIXELS in stage._traits
        self._follow(type(step).__name__, stage)
        return [stage]

    def _all(self, steps: Foreign) -> list[Stage]:
        return [stage for step in steps for stage in self.stages(step)]

    def _stage(self, step: Foreign, ours: PlanTransform | None) -> PlanTransform:
        theirs = _Wrapped(step, self._is_image)
        if ours is None or (self._may_be_float and Trait.NEEDS_BYTE_SCALE in ours._traits):
            self.wrapped.append(step)
            return theirs
        return _ByDtype(ours, theirs) if self.wrapped else ours

    def _follow(self, name: str, stage: PlanTransform) -> None:
        may_make_floats = Trait.LEAVES_BYTE_SCALE in stage._traits or type(stage) is _Wrapped
        self._is_tensor = (self._is_tensor or name in _MAKE_TENSORS) and name != "ToPILImage"
        self._is_image = self._is_image or name == "ToImage"
        self._may_be_float = self._is_tensor and (self._may_be_float or may_make_floats)
