"""PyTorch's and MegEngine's spellings of arguments, turned into ours once."""

from loader._compat.sampling import Sampling, make_plan

__all__ = ["Sampling", "make_plan"]
