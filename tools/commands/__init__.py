"""The commands. Each parses its arguments, calls a function and prints."""

from .bench import bench
from .exporting import preview, unpack
from .info import info
from .mending import index, merge, repair, verify
from .pack import pack
from .show import show

COMMANDS = [pack, bench, index, info, merge, preview, repair, show, unpack, verify]
