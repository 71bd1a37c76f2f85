"""Types that every folder names."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # Of any dtype.
Indices = NDArray[np.int64]
Value = Any  # What a field holds. Only the dataset knows its type, so callers need no cast.
Record = dict[str, Value]
