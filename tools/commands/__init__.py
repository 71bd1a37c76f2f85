"""The commands. Each parses its arguments, calls a function and prints."""

from .bench import bench
from .deriving import annotate, duplicates, select, split
from .exporting import export, preview, unpack
from .info import info
from .mending import index, merge, repair, verify
from .pack import pack
from .show import show
from .wrong_input import advice

COMMANDS = [
    pack,
    annotate,
    bench,
    duplicates,
    export,
    index,
    info,
    merge,
    preview,
    repair,
    select,
    show,
    split,
    unpack,
    verify,
]
