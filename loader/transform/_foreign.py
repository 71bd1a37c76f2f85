"""from_torchvision: our equivalents of a pipeline of torchvision's or timm's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loader._common import Draws, Stage, one_of
from loader._pipeline import Compose, PlanTransform, RandomApply, RandomChoice, Trait
from loader._pixels import Canvas, Scene, as_plan
from loader.transform._affine import RandomAffine, RandomRotation
from loader.transform._color import ColorJitter
from loader.transform._convert import Normalize, ToMode, TorchTransformCompose, ToTensor
from loader.transform._crop import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from loader.transform._effects import GaussianBlur, RandomErasing, RandomGrayscale, RandomSolarize
from loader.transform._policies import RandAugment, TimmRandAugment, TrivialAugmentWide
from loader.transform._resize import RandomResizedCrop, Resize, ScaleJitter
from recordio._common import require

Foreign = Any

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_MAKE_TENSORS = "ToTensor", "MaybeToTensor", "ToImage", "PILToTensor", "MaybePILToTensor"
_KEEP_GEOMETRY = {
    *("ColorJitter", "RandomPhotometricDistort", "RandomChannelPermutation", "RandomAutocontrast"),
    *("RandomPosterize", "RandomSolarize", "RandomInvert", "RandomEqualize", "RandomGrayscale"),
    *("RandomAdjustSharpness", "GaussianNoise", "JPEG", "Grayscale", "RGB", "RandomErasing"),
    *("ToDtype", "ConvertImageDtype", "ToPILImage"),
}
_TIMM_OPERATIONS = [
    *("AutoContrast", "Equalize", "Invert", "Rotate", "Posterize", "Solarize", "SolarizeAdd"),
    *("Color", "Contrast", "Brightness", "Sharpness", "ShearX", "ShearY"),
    *("TranslateXRel", "TranslateYRel"),
]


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

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        (step,) = self.transforms
        if Trait.MOVES_PIXELS in self._traits and isinstance(canvas, Scene):
            raise ValueError(
                f"{type(step).__name__} has no equivalent with these settings, and would get the "
                "image without its boxes or masks. Use one of our transforms, such as "
                "ShortestEdgeResize or SanitizeBoundingBoxes, or TorchTransformCompose if it moves "
                "no pixel"
            )
        if not any(image.planar for image in canvas.images):
            return super().edit(canvas, draws)
        for image in canvas.images:
            given = require("torch", "torch").from_numpy(image.render())
            if self._is_image:
                given = require("torchvision.tv_tensors", "torch").Image(given)
            result = step(given)
            is_tensor = hasattr(result, "detach")
            plan = as_plan(result.detach().numpy() if is_tensor else result, is_tensor)
            image.replace(plan.pixels())
            image.planar = plan.planar


class _PaddingCenterCrop(CenterCrop):
    def edit(self, canvas: Canvas, draws: Draws) -> None:
        height, width = self.output_size
        down, across = max(height - canvas.height, 0), max(width - canvas.width, 0)
        if down or across:
            canvas.pad((down // 2, down - down // 2, across // 2, across - across // 2), 0, 0)
        super().edit(canvas, draws)


class _Converter:
    def __init__(self) -> None:
        self.wrapped: list[Foreign] = []
        self._is_tensor = self._is_image = self._may_be_float = False

    def stages(self, step: Foreign) -> list[Stage]:
        module, name = type(step).__module__, type(step).__name__
        is_theirs = module.startswith(("torchvision.transforms", "timm.data"))
        if (is_theirs and name == "Compose") or module == "torch.nn.modules.container":
            return self._all(getattr(step, "transforms", step))
        if is_theirs and name == "RandomApply":
            return [RandomApply(self._all(step.transforms), step.p)]
        if is_theirs and name == "RandomChoice":
            return [RandomChoice([Compose(self.stages(it)) for it in step.transforms], step.p)]
        ours = self._equivalent(step, name, module.startswith("timm")) if is_theirs else None
        if ours is None or (
            self._may_be_float and any(Trait.NEEDS_BYTE_SCALE in it._traits for it in ours)
        ):
            self.wrapped.append(step)
            ours = [_Wrapped(step, self._is_image)]
        self._is_tensor = (self._is_tensor or name in _MAKE_TENSORS) and name != "ToPILImage"
        self._is_image = (self._is_image or name == "ToImage") and name != "ToPureTensor"
        self._may_be_float = self._is_tensor and (
            self._may_be_float
            or any(Trait.LEAVES_BYTE_SCALE in it._traits or type(it) is _Wrapped for it in ours)
        )
        for stage in ours:
            stage._refuses_targets = Trait.MOVES_PIXELS in stage._traits
        return list(ours)

    def _all(self, steps: Foreign) -> list[Stage]:
        return [stage for step in steps for stage in self.stages(step)]

    def _equivalent(self, step: Foreign, name: str, is_timm: bool) -> list[PlanTransform] | None:
        convert = (_OF_TIMM if is_timm else _OF_TORCHVISION).get(name)
        # Pillow always antialiases.
        antialias = not self._is_tensor or bool(getattr(step, "antialias", True))
        try:
            found = convert(step, antialias) if convert else None
        except (ValueError, TypeError, KeyError):  # A setting that ours does not take.
            return None
        return [found] if isinstance(found, PlanTransform) else found


def _smooth(method: Foreign) -> Any:
    if isinstance(method, tuple | list):
        return list(map(_smooth, method))
    name = _PILLOW_FILTERS[method] if isinstance(method, int) else getattr(method, "value", method)
    return one_of("interpolation", str(name), "bilinear", "bicubic")


def _resize(step: Foreign, antialias: bool) -> Resize | None:
    if step.max_size is not None:
        return None
    return Resize(step.size, _smooth(step.interpolation), antialias=antialias)


def _constant_fill(step: Foreign) -> Any:
    if step.padding_mode != "constant" or getattr(step, "pad_if_needed", False):
        raise ValueError("only a constant border has an equivalent")
    return np.array(step.fill or 0).astype(int, casting="safe").tolist()


def _to_float(step: Foreign, _: bool) -> ToTensor | None:
    return (
        ToTensor() if str(step.dtype) == "torch.float32" and getattr(step, "scale", True) else None
    )


def _erasing(step: Foreign, _: bool) -> RandomErasing:
    return RandomErasing(
        step.p, step.scale, step.ratio, "random" if step.value is None else step.value
    )


def _same(
    kind: Callable[..., PlanTransform], *names: str
) -> Callable[[Foreign, bool], PlanTransform]:
    return lambda step, _: kind(*(getattr(step, name) for name in names))


Convert = Callable[[Foreign, bool], PlanTransform | list[PlanTransform] | None]

_OF_TORCHVISION: dict[str, Convert] = {
    "Resize": _resize,
    "RandomResizedCrop": lambda it, antialias: RandomResizedCrop(
        it.size, it.scale, it.ratio, _smooth(it.interpolation), antialias=antialias
    ),
    "ScaleJitter": lambda it, antialias: ScaleJitter(
        it.target_size[::-1], it.scale_range, _smooth(it.interpolation), antialias=antialias
    ),
    "CenterCrop": _same(_PaddingCenterCrop, "size"),
    "RandomCrop": lambda it, _: RandomCrop(it.size, padding=it.padding, fill=_constant_fill(it)),  # type: ignore[call-arg]
    "Pad": lambda it, _: Pad(padding=it.padding, fill=_constant_fill(it)),  # type: ignore[call-arg]
    "RandomHorizontalFlip": _same(RandomHorizontalFlip, "p"),
    "RandomVerticalFlip": _same(RandomVerticalFlip, "p"),
    "RandomRotation": _same(RandomRotation, "degrees", "interpolation", "expand", "center", "fill"),
    "RandomAffine": _same(
        RandomAffine, "degrees", "translate", "scale", "shear", "interpolation", "fill", "center"
    ),
    "ColorJitter": lambda it, _: ColorJitter(
        it.brightness or 0, it.contrast or 0, it.saturation or 0, it.hue or 0
    ),
    "RandAugment": _same(
        RandAugment, "num_ops", "magnitude", "num_magnitude_bins", "interpolation", "fill"
    ),
    "TrivialAugmentWide": _same(TrivialAugmentWide, "num_magnitude_bins", "interpolation", "fill"),
    "GaussianBlur": _same(GaussianBlur, "kernel_size", "sigma"),
    "RandomGrayscale": _same(RandomGrayscale, "p"),
    "RandomSolarize": _same(RandomSolarize, "threshold", "p"),
    "RandomErasing": _erasing,
    "Normalize": lambda it, _: Normalize([*map(float, it.mean)], [*map(float, it.std)]),
    "ToTensor": _same(ToTensor),
    **dict.fromkeys(("ToImage", "PILToTensor"), _same(ToMode)),
    **dict.fromkeys(("ToDtype", "ConvertImageDtype"), _to_float),
    **dict.fromkeys(("ToPureTensor", "Identity"), lambda *_: []),
}


def _timm_rand_augment(step: Foreign, _: bool) -> TimmRandAugment | None:
    names, first = [op.name for op in step.ops], step.ops[0]
    increasing = sum(name.endswith("Increasing") for name in names)
    is_usual = [name.removesuffix("Increasing") for name in names] == _TIMM_OPERATIONS
    is_alike = all(
        (op.prob, op.magnitude, op.hparams) == (first.prob, first.magnitude, first.hparams)
        for op in step.ops
    )
    if (
        not (is_usual and is_alike and increasing in (0, 6))
        or step.choice_weights is not None
        or "translate_pct" in first.hparams
    ):
        return None
    settings = {"m": first.magnitude, "n": step.num_layers, "p": first.prob, "inc": increasing}
    settings |= {"mstd": first.magnitude_std, "mmax": first.magnitude_max}
    filters = [_PILLOW_FILTERS[int(it)] for it in np.ravel(first.kwargs["resample"])]
    return TimmRandAugment(settings, filters, first.kwargs["fillcolor"])


def _timm_erasing(step: Foreign, _: bool) -> RandomErasing | None:
    if step.rand_color or (step.min_count, step.max_count) != (1, 1):
        return None
    scale, ratio = (step.min_area, step.max_area), list(map(math.exp, step.log_aspect_ratio))
    return RandomErasing(step.probability, scale, ratio, "random" if step.per_pixel else 0)


_OF_TIMM: dict[str, Convert] = {
    "RandomResizedCropAndInterpolation": lambda it, antialias: RandomResizedCrop(
        it.size, it.scale, it.ratio, _smooth(it.interpolation), antialias=antialias
    ),
    "RandAugment": _timm_rand_augment,
    "RandomErasing": _timm_erasing,
    "MaybeToTensor": _same(ToTensor),
    "MaybePILToTensor": _same(ToMode),
}
