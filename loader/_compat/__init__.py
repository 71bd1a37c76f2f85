"""PyTorch's and MegEngine's spellings of arguments, turned into ours once."""

from loader._compat.sampling import Arrangement, is_our_stream
from loader._compat.settings import OtherLoadersKeywords, Settings
