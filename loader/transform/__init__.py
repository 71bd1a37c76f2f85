"""Transforms of images, acting on their boxes, keypoints and masks too."""

from loader._pipeline import Compose, PlanTransform, PseudoTransform, Transform, VisionTransform
from loader.transform._color import (
    BrightnessTransform,
    ColorJitter,
    ContrastTransform,
    GaussianNoise,
    HueTransform,
    Lighting,
    SaturationTransform,
)
from loader.transform._convert import Normalize, ToMode, TorchTransformCompose, ToTensor
from loader.transform._crop import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from loader.transform._resize import RandomResize, RandomResizedCrop, Resize, ShortestEdgeResize

__all__ = [
    "BrightnessTransform",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "ContrastTransform",
    "GaussianNoise",
    "HueTransform",
    "Lighting",
    "Normalize",
    "Pad",
    "PlanTransform",
    "PseudoTransform",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "SaturationTransform",
    "ShortestEdgeResize",
    "ToMode",
    "ToTensor",
    "TorchTransformCompose",
    "Transform",
    "VisionTransform",
]
