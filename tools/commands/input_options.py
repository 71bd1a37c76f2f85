"""Options that say how input files are read, and that several commands take."""

from __future__ import annotations

import io
import os
import re
from dataclasses import dataclass

import click

from .. import sources
from ..sources import Color, FileDecoder, Recoder, Reshaped, Rows, Stack
from .options import LocalPath, parsed_by, together

_COLORS = {"white": "ffffff", "black": "000000", "grey": "808080", "gray": "808080"}


def _color(text: str) -> Color:
    spelled = _COLORS.get(text.lower(), text).replace(" ", "")
    if re.fullmatch("#?[0-9a-fA-F]{6}", spelled):
        return tuple(bytes.fromhex(spelled.removeprefix("#")))
    is_decimal = re.fullmatch("[0-9]{1,3}(,[0-9]{1,3}){2}", spelled)
    if is_decimal and max(color := tuple(map(int, spelled.split(",")))) <= 255:
        return color
    raise ValueError(f"{text!r} is no colour. Give white, black, grey, #ff8000 or 255,128,0")


def _encoding(name: str) -> str:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding, as cp1252 and gbk are") from None


background_option = click.option(
    "--background",
    metavar="COLOR",
    callback=parsed_by(_color),
    help="Blend transparent images with this colour: white, black, grey, #ff8000 or 255,128,0.",
)
classes_from_option = click.option(
    "--classes-from",
    metavar="DATASET_OR_FILE",
    help="Give each class the label that its name has in a dataset, or in a list of names.",
)
encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=parsed_by(_encoding),
    help="Of text files, such as cp1252 or gbk. [default: UTF-8, -16 or -32]",
)
oneflow_option = click.option("--oneflow", is_flag=True, help="Write only what OneFlow decodes.")


def _delimiter(text: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError("give one character, or the word tab")
    return delimiter


# A command gets these as a `TextFlags`.
text_options = together(
    encoding_option,
    click.option(
        "--delimiter",
        metavar="CHARACTER",
        callback=parsed_by(_delimiter),
        help="What parts a CSV file's cells. [default: the one that fits of , tab ; |]",
    ),
    click.option(
        "--header/--no-header",
        default=None,
        help="Whether the first row names the columns, which are otherwise called 1, 2, ...",
    ),
    click.option("--quotes/--no-quotes", default=True, help="Whether quotes may enclose a cell."),
    click.option(
        "--keep-text",
        metavar="COLUMN",
        multiple=True,
        help="Keep this column as text, though it looks like numbers. Repeatable.",
    ),
)


@dataclass
class Reshaping:
    stack: list[Stack]
    embed: tuple[str, ...]
    root: str | None

    def __post_init__(self) -> None:
        if self.root and not self.embed:
            raise click.UsageError("--root needs --embed")

    def applied(self, rows: Rows, table: str, encoding: str | None) -> Reshaped:
        root = os.path.abspath(self.root or os.path.dirname(table.rstrip("/")))
        return Reshaped(rows, self.stack, self.embed, root, FileDecoder(Recoder(), encoding))


reshaping_options = together(
    click.option(
        "--stack",
        metavar="NAME[:DTYPE]=COLUMNS",
        multiple=True,
        callback=parsed_by(lambda texts: list(map(sources.parse_stack, texts))),
        help="Make one array of these columns: a,b,c or 'pixel*' or first..last. Repeatable.",
    ),
    click.option(
        "--embed",
        metavar="COLUMN",
        multiple=True,
        help="Store the files whose paths this column holds. Repeatable.",
    ),
    click.option(
        "--root",
        type=LocalPath(exists=True, file_okay=False),
        help="The folder that those paths start from. [default: that of the first table]",
    ),
)
