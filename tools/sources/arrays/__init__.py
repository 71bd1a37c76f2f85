"""NumPy and HDF5 arrays."""

from .hdf5 import is_hdf5
from .source import ArraySource
