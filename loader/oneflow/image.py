"""The operators that OneFlow keeps in `flow.nn.image`."""

from loader.oneflow._decoders import decode
from loader.oneflow._resize import Resize

__all__ = ["Resize", "decode"]
