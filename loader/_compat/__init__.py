"""PyTorch's and MegEngine's spellings of arguments, turned into ours once."""

from loader._compat.sampling import arrange
from loader._compat.settings import OtherLoadersKeywords, Settings, settings_of
