"""CropMirrorNormalize, and the coin that tells it which images to mirror."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loader._common import one_of, whole_number
from loader._common import probability as checked_share
from loader._pixels import ImagePlan
from loader.oneflow._arguments import color_space_of, dtype_of, operator_key, require_local
from loader.oneflow._images import operand
from loader.oneflow._rendering import Size
from loader.transform import Normalize
from recordio._common import derive_key, keys_at
from recordio._image import Normalisation


class _Toss(NamedTuple):
    key: int
    size: int
    probability: float
    call: int

    def flags(self) -> bytes:
        keys = keys_at(derive_key(self.key, self.call), np.arange(self.size))
        return ((keys >> np.uint64(11)) < self.probability * 2**53).tobytes()


class _Flags(bytearray):
    """The memory under CoinFlip's plain array. From its toss, a reader guesses the next flags."""

    toss: _Toss


class CoinFlip:
    """Each call gives a (batch_size,) int8 array, which is 1 with `probability` and else 0."""

    def __init__(
        self,
        batch_size: int = 1,
        random_seed: int | None = None,
        probability: float = 0.5,
        device: object = None,
        placement: object = None,
        sbp: object = None,
    ) -> None:
        require_local(device, placement, sbp)
        size, key = whole_number("batch_size", batch_size, 1), operator_key("flip", random_seed)
        self._toss = _Toss(key, size, float(checked_share("probability", probability)), 0)
        self._calls = itertools.count()

    def __call__(self) -> NDArray[np.int8]:
        toss = self._toss._replace(call=next(self._calls))
        flags = _Flags(toss.flags())
        flags.toss = toss
        return np.ndarray(toss.size, np.int8, flags)


@dataclass(frozen=True)
class _Finishing:
    size: Size
    position: tuple[np.float32, np.float32]  # OneFlow's offsets round as float32 does.
    normalisation: Normalisation
    planar: bool
    mirror: bytes
    toss: _Toss | None

    def act(self, plan: ImagePlan, row: int) -> None:
        width, height = self.size
        if width != plan.width or height != plan.height:
            if width > plan.width or height > plan.height:
                raise ValueError(
                    f"cannot crop {width}x{height} from image {row} of the batch, which is "
                    f"{plan.width}x{plan.height}; resize it first"
                )
            x = int(np.float32(plan.width - width) * self.position[0])
            plan.crop(x, int(np.float32(plan.height - height) * self.position[1]), width, height)
        if self.mirror[row]:
            plan.flip(True)
        plan.normalise(self.normalisation)
        plan.planar = self.planar

    def after(self, batches: int) -> _Finishing:
        if self.toss is None:
            return self
        toss = self.toss._replace(call=self.toss.call + batches)
        return replace(self, mirror=toss.flags(), toss=toss)


class CropMirrorNormalize:
    """Called with (images, mirror=None), gives one float32 array in "NCHW" or "NHWC".

    It crops `crop_h` x `crop_w`, at a fraction `crop_pos_y` and `crop_pos_x` of the spare room,
    mirrors where `mirror` is not 0, and gives (pixel - mean) / std on the 0-255 scale. Images of
    one size need no crop, and clamp one that is too large. `color_space` swaps nothing.
    """

    def __init__(
        self,
        color_space: str = "BGR",
        output_layout: str = "NCHW",
        crop_h: int = 0,
        crop_w: int = 0,
        crop_pos_y: float = 0.5,
        crop_pos_x: float = 0.5,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        output_dtype: object = np.float32,
    ) -> None:
        color_space_of(color_space)
        one_of("output_dtype", dtype_of(output_dtype).name, "float32")
        self._planar = one_of("output_layout", output_layout, "NCHW", "NHWC") == "NCHW"
        self._crop = whole_number("crop_w", crop_w), whole_number("crop_h", crop_h)
        self._position = (
            np.float32(checked_share("crop_pos_x", crop_pos_x)),
            np.float32(checked_share("crop_pos_y", crop_pos_y)),
        )
        self._normalisation = Normalize(mean, std)._plain

    def __call__(self, input: object, mirror: ArrayLike | None = None) -> NDArray[np.float32]:
        images = operand(input)
        count, channels = images._recipe.count, images._recipe.channels
        if self._normalisation.channels not in (1, channels):
            raise ValueError(
                f"mean and std have {self._normalisation.channels} values but the images have "
                f"{channels} channels; give one value a channel, or one for all"
            )
        width, height = size = self._size_for(images._recipe.shape)
        flags = np.zeros(count, bool) if mirror is None else np.asarray(mirror)
        if flags.shape != (count,) or flags.dtype.kind not in "biu":
            raise ValueError(
                f"mirror must be {count} integers, one an image, not {flags.dtype} of shape "
                f"{flags.shape}; call a CoinFlip that has the reader's batch_size"
            )
        memory: object = flags.base
        toss = memory.toss if isinstance(memory, _Flags) and len(memory) == count else None
        step = _Finishing(
            size, self._position, self._normalisation, self._planar, (flags != 0).tobytes(), toss
        )
        shape = (channels, height, width) if self._planar else (height, width, channels)
        finished = images._then(step, shape, np.dtype(np.float32), [size] * count)
        result: NDArray[np.float32] = finished.numpy()
        return result

    def _size_for(self, shape: tuple[int, ...] | None) -> Size:
        if shape is None and not all(self._crop):
            raise ValueError(
                "images that may differ in size need crop_h and crop_w, or a Resize to one size"
            )
        if shape is None:
            return self._crop
        if not all(self._crop):
            return shape[1], shape[0]
        return min(self._crop[0], shape[1]), min(self._crop[1], shape[0])
