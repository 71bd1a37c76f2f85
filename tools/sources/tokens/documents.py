"""Plain texts, each followed by an end token."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recordio import RecordError
from recordio._common import Array, Value

from .tokenizer import Tokenizer


class Documents:
    """`end_token` is None for the tokenizer's own, and empty for none."""

    fields: tuple[str, ...] = ("tokens",)

    def __init__(self, tokenizer: Tokenizer, end_token: str | None) -> None:
        self._tokenizer, self._after = tokenizer, tokenizer.after
        self.note = "No end token was added."
        if end_token != "":
            end, origin = (
                (tokenizer.id_of(end_token, "--end-token"), "--end-token")
                if end_token
                else tokenizer.end_token()
            )
            self._after = self._after if end in self._after else [*self._after, end]
            token = tokenizer.backend.id_to_token(end)
            self.note = f"Each document ends with {token} ({end}), as {origin} says."
        self.identity: object = tokenizer.before, self._after

    def could_have_made(self, tokens: Array) -> bool:
        return bool(tokens[len(tokens) - len(self._after) :].tolist() == self._after)

    def encode(self, texts: Sequence[Value], tools: Sequence[Value]) -> list[list[Array]]:
        """A column for each of `fields`."""
        for text in texts:
            if not isinstance(text, str):
                cause = "is empty" if text is None else f"holds {text!r:.40}, which is no text"
                is_number = isinstance(text, int | float)
                raise RecordError(f"it {cause}" + " (pass --keep-text COLUMN)" * is_number)
        return [[self._framed(encoding.ids) for encoding in self._tokenizer.encode(texts)]]

    def _framed(self, ids: list[int]) -> Array:
        if ids[-1:] == self._after[:1]:  # The text spells out its own end token.
            del ids[-1:]
        return np.array(self._tokenizer.before + ids + self._after, self._tokenizer.dtype)
