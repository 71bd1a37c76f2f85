"""`recordio pack table`."""

from __future__ import annotations

import click

import recordio

from .. import sources
from ..sources import TextFlags, TokenFlags
from .input_options import Reshaping, reshaping_options, text_options
from .options import LocalPath, together
from .pack_options import PackOptions, pack_options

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
    reshaping: Reshaping,
    flags: TextFlags,
    tokens: TokenFlags,
    options: PackOptions,
) -> None:
    """Pack the rows of tables.

    Each SRC is a Parquet, Arrow, CSV, TSV, JSON Lines or xlsx file, plain or compressed, or a
    folder that Hugging Face's save_to_disk wrote. A column becomes a field.
    """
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
        source = reshaping.applied(rows, src[0], flags.encoding)
        tokenized = tokenizer and sources.Tokenized(source, tokenizer, tokens)
        if tokenized and (old := options.appended_to()) and old.records:
            with recordio.Reader(options.out, storage_options=options.storage_options) as reader:
                tokenized.check_follows(reader[old.records - 1])
        identity = sources.source_id(identity, reshaping.stack, tokenized and tokenized.identity())
        # Nothing vouches for embedded files, so a resumed pack compares its finished shards.
        options.pack(tokenized or source, None if reshaping.embed else identity)
