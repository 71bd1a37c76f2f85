"""Transforms of images, acting on their boxes, keypoints and masks too."""

from loader._pipeline import (
    Compose,
    MultiCrop,
    PlanTransform,
    PseudoTransform,
    RandomApply,
    RandomChoice,
    Transform,
    VisionTransform,
)
from loader.transform._affine import RandomAffine, RandomRotation
from loader.transform._batches import ChannelsLast, CutMix, MixUp, ToDtype
from loader.transform._color import (
    BrightnessTransform,
    ColorJitter,
    ContrastTransform,
    GaussianNoise,
    HueTransform,
    Lighting,
    SaturationTransform,
)
from loader.transform._convert import Normalize, ToMode, ToTensor
from loader.transform._crop import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
)
from loader.transform._detection import DecodeMasks, SanitizeBoundingBoxes, ToDetectionTarget
from loader.transform._effects import GaussianBlur, RandomErasing, RandomGrayscale, RandomSolarize
from loader.transform._foreign import TorchTransformCompose, from_torchvision
from loader.transform._policies import RandAugment, TrivialAugmentWide
from loader.transform._resize import (
    RandomResize,
    RandomResizedCrop,
    Resize,
    ScaleJitter,
    ShortestEdgeResize,
)

__all__ = [
    "BrightnessTransform",
    "CenterCrop",
    "ChannelsLast",
    "ColorJitter",
    "Compose",
    "ContrastTransform",
    "CutMix",
    "DecodeMasks",
    "GaussianBlur",
    "GaussianNoise",
    "HueTransform",
    "Lighting",
    "MixUp",
    "MultiCrop",
    "Normalize",
    "Pad",
    "PlanTransform",
    "PseudoTransform",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "SanitizeBoundingBoxes",
    "SaturationTransform",
    "ScaleJitter",
    "ShortestEdgeResize",
    "ToDetectionTarget",
    "ToDtype",
    "ToMode",
    "ToTensor",
    "TorchTransformCompose",
    "Transform",
    "TrivialAugmentWide",
    "VisionTransform",
    "from_torchvision",
]
