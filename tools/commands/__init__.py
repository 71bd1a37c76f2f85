"""The commands. Each parses its arguments, calls a function and prints."""

from .bench import bench
from .exporting import export, preview, unpack
from .info import info
from .mending import index, merge, repair, verify
from .pack import pack
from .show import show
from .wrong_input import advice

COMMANDS = [pack, bench, export, index, info, merge, preview, repair, show, unpack, verify]
