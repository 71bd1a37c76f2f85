"""Our transform for each step of torchvision's or timm's that has one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from loader._common import Draws, one_of
from loader._pipeline import PlanTransform
from loader._pixels import Canvas
from loader.transform._affine import RandomAffine, RandomRotation
from loader.transform._color import ColorJitter
from loader.transform._convert import Normalize, ToMode, ToTensor
from loader.transform._crop import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from loader.transform._effects import GaussianBlur, RandomErasing, RandomGrayscale, RandomSolarize
from loader.transform._policies import RandAugment, TimmRandAugment, TrivialAugmentWide
from loader.transform._resize import RandomResizedCrop, Resize, ScaleJitter, ShortestEdgeResize

Foreign = Any
Convert = Callable[[Foreign, bool], PlanTransform | None]  # From a step, and whether to antialias.

_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
_TIMM_OPERATIONS = [
    *("AutoContrast", "Equalize", "Invert", "Rotate", "Posterize", "Solarize", "SolarizeAdd"),
    *("Color", "Contrast", "Brightness", "Sharpness", "ShearX", "ShearY"),
    *("TranslateXRel", "TranslateYRel"),
]


def equivalent(step: Foreign, gets_tensor: bool) -> PlanTransform | None:
    table = _OF_TIMM if type(step).__module__.startswith("timm") else _OF_TORCHVISION
    convert = table.get(type(step).__name__)
    antialias = not gets_tensor or bool(getattr(step, "antialias", True))  # Pillow always does.
    try:
        return convert(step, antialias) if convert else None
    except (ValueError, TypeError, KeyError):  # A setting that ours does not take.
        return None


class _PaddingCenterCrop(CenterCrop):
    def edit(self, canvas: Canvas, draws: Draws) -> None:
        height, width = self.output_size
        down, across = max(height - canvas.height, 0), max(width - canvas.width, 0)
        if down or across:
            canvas.pad((down // 2, down - down // 2, across // 2, across - across // 2), 0, 0)
        super().edit(canvas, draws)


def _smooth(method: Foreign) -> Any:
    if isinstance(method, tuple | list):
        return list(map(_smooth, method))
    name = _PILLOW_FILTERS[method] if isinstance(method, int) else getattr(method, "value", method)
    return one_of("interpolation", str(name), "bilinear", "bicubic")


def _resize(step: Foreign, antialias: bool) -> Resize | None:
    if step.max_size is not None:
        return None
    return Resize(step.size, _smooth(step.interpolation), antialias=antialias)


def _shortest_size(step: Foreign, antialias: bool) -> ShortestEdgeResize:
    longest, method = step.max_size or 1 << 30, _smooth(step.interpolation)
    return ShortestEdgeResize(step.min_size, longest, "choice", method, antialias=antialias)


def _constant_fill(step: Foreign) -> Any:
    if step.padding_mode != "constant" or getattr(step, "pad_if_needed", False):
        raise ValueError("only a constant border has an equivalent")
    return np.array(step.fill or 0).astype(int, casting="safe").tolist()


def _to_float(step: Foreign, _: bool) -> ToTensor | None:
    is_scaled = getattr(step, "scale", True)
    return ToTensor() if str(step.dtype) == "torch.float32" and is_scaled else None


def _erasing(step: Foreign, _: bool) -> RandomErasing:
    value = "random" if step.value is None else step.value
    return RandomErasing(step.p, step.scale, step.ratio, value)


def _resized_crop(step: Foreign, antialias: bool) -> RandomResizedCrop:
    method = _smooth(step.interpolation)
    return RandomResizedCrop(step.size, step.scale, step.ratio, method, antialias=antialias)


def _same(kind: Callable[..., PlanTransform], *names: str) -> Convert:
    return lambda step, _: kind(*(getattr(step, name) for name in names))


_OF_TORCHVISION: dict[str, Convert] = {
    "Resize": _resize,
    "RandomResizedCrop": _resized_crop,
    "ScaleJitter": lambda it, antialias: ScaleJitter(
        it.target_size[::-1], it.scale_range, _smooth(it.interpolation), antialias=antialias
    ),
    "RandomShortestSize": _shortest_size,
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
    "RandomResizedCropAndInterpolation": _resized_crop,
    "RandAugment": _timm_rand_augment,
    "RandomErasing": _timm_erasing,
    "MaybeToTensor": _same(ToTensor),
    "MaybePILToTensor": _same(ToMode),
}
