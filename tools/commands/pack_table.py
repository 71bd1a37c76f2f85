"""`recordio pack table`."""

from __future__ import annotations

import os

import click

import recordio

from .. import sources
from ..sources import FileDecoder, Recoder, Stack, TextFlags, TokenFlags
from .options import LocalPath, parsed_by, together
from .pack_images import encoding_option
from .pack_options import PackOptions, pack_options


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
        "--text",
        metavar="COLUMN",
        multiple=True,
        help="Keep this column as text, though it looks like numbers. Repeatable.",
    ),
)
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
_token_options = together(
    click.option(
        "--tokenizer",
        metavar="NAME",
        help="Store token ids in place of a column: a Hugging Face model, a folder or a file.",
    ),
    click.option(
        "--text-column",
        metavar="COLUMN",
        help="The texts, or lists of chat messages, to tokenise. [default: text]",
    ),
    click.option(
        "--end-token",
        metavar="TOKEN",
        help="What follows each document, or '' for nothing. [default: the tokenizer's own]",
    ),
    click.option(
        "--chat-template",
        type=LocalPath(exists=True, dir_okay=False),
        help="A Jinja template for the chats. [default: the tokenizer's own]",
    ),
    click.option(
        "--split-special-tokens",
        is_flag=True,
        help="Tokenise a special token's name in a document as plain text.",
    ),
)


@click.command()
@click.argument("src", nargs=-1, required=True)
@_token_options
@reshaping_options
@text_options
@pack_options(shuffle=False)
def table(
    src: tuple[str, ...],
    stack: list[Stack],
    embed: tuple[str, ...],
    root: str | None,
    flags: TextFlags,
    tokens: TokenFlags,
    options: PackOptions,
) -> None:
    """Pack the rows of tables.

    Each SRC is a Parquet, Arrow, CSV, TSV, JSON Lines or xlsx file, plain or compressed, or a
    folder that Hugging Face's save_to_disk wrote. A column becomes a field.
    """
    if root and not embed:
        raise click.UsageError("--root needs --embed")
    tokenizer = None
    if tokens.tokenizer is not None:
        tokenizer = sources.Tokenizer(tokens.tokenizer, tokens.split_special_tokens)
        flags.likely_text, flags.verbatim = [tokens.column], tokens.column
    elif tokens != TokenFlags():
        raise click.UsageError("the flags for tokenising need --tokenizer")
    with options.scratch() as scratch:
        rows, identity = sources.open_tables(
            src,
            flags,
            scratch,
            keep_going=options.keep_going,
            for_shuffle=options.shuffle,
            progress=options.progress,
        )
        root = os.path.abspath(root or os.path.dirname(src[0].rstrip("/")))
        source = sources.Reshaped(rows, stack, embed, root, FileDecoder(Recoder(), flags.encoding))
        tokenized = tokenizer and sources.Tokenized(source, tokenizer, tokens)
        if tokenized and (old := options.appended_to()) and old.records:
            with recordio.Reader(options.out, storage_options=options.storage_options) as reader:
                tokenized.check_follows(reader[old.records - 1])
        identity = sources.source_id(identity, stack, tokenized and tokenized.identity())
        # Nothing vouches for embedded files, so a resumed pack compares its finished shards.
        options.pack(tokenized or source, None if embed else identity)
