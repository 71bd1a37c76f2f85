"""A table with token ids in place of one column."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

import numpy as np

from recordio import RecordError
from recordio._common import Record
from recordio._tables import Cells

from ..tables import Edited, Reshaped, Table
from .chats import Chats, chat_in
from .documents import Documents
from .tokenizer import Tokenizer

_ROWS_TRIED = 1000  # For a first cell, which tells texts from chats.


@dataclass
class TokenFlags:
    tokenizer: str | None = None
    text_column: str | None = None
    end_token: str | None = None
    chat_template: str | None = None
    split_special_tokens: bool = False

    @property
    def column(self) -> str:
        return self.text_column or "text"


class Tokenized(Edited):
    def __init__(self, table: Reshaped, tokenizer: Tokenizer, flags: TokenFlags) -> None:
        super().__init__(table)
        self._column, self._tokenizer = flags.column, tokenizer
        if self._column not in table.fields:
            raise RecordError(
                f"there is no column {self._column!r} to tokenise. Give --text-column one of "
                f"{table.fields!r:.400}."
            )
        self._encoder: Chats | Documents
        if self._holds_chats():
            self._encoder = Chats(tokenizer, flags.chat_template, flags.end_token)
        elif flags.chat_template:
            raise RecordError(f"--chat-template needs lists of messages in {self._column!r}.")
        else:
            self._encoder = Documents(tokenizer, flags.end_token)
        if taken := {*self._encoder.fields} & {*table.fields} - {self._column}:
            raise RecordError(f"two fields would be called {min(taken)!r}. Rename that column.")
        self.notes = [*table.notes, f"The tokens are {tokenizer.dtype}. {self._encoder.note}"]

    def _holds_chats(self) -> bool:
        for index in range(min(len(self), _ROWS_TRIED)):
            with contextlib.suppress(RecordError):  # The pack will report it.
                if isinstance(cell := self._table[index].load()[self._column], str | list):
                    return isinstance(chat_in(cell), list)
        return False

    def identity(self) -> object:
        """Changes with anything that changes the tokens."""
        tokenizer = self._tokenizer.backend.to_str(), self._tokenizer.splits_special
        return self._column, tokenizer, self._encoder.identity

    def check_follows(self, record: Record) -> None:
        """A dataset does not name its tokenizer, so this goes by the dtype and the end token."""
        if isinstance(tokens := record.get("tokens"), np.ndarray) and not (
            tokens.dtype == self._tokenizer.dtype and self._encoder.could_have_made(tokens)
        ):
            raise RecordError(
                f"--append: the dataset's tokens are {tokens.dtype} and end with {tokens[-3:]}, so "
                "they are from another tokenizer or end token. Use those, or pack to a new folder."
            )

    def columns(self, table: Table) -> dict[str, Cells]:
        columns = self._table.columns(table)
        cells = columns.pop(self._column)
        cells = cells if isinstance(cells, list) else cells.tolist()
        try:
            encoded = self._encoder.encode(cells, list(columns.get("tools", [None] * len(cells))))
        except RecordError as error:
            raise RecordError(f"column {self._column!r}: {error}") from None
        return {**dict(zip(self._encoder.fields, encoded, strict=True)), **columns}
