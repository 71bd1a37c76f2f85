"""A tokenizer, from a model's name, a folder or a file."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import require

_TEXTS_AT_ONCE = 64  # An encoding takes about 100 bytes a token.


class Tokenizer:
    """It never cuts or pads a text, and leaves it to the caller to add `before` and `after`."""

    def __init__(self, name: str, split_special_tokens: bool) -> None:
        library = require("tokenizers", "tokenizers")
        if not library.__version__.startswith("0."):
            raise RecordError(
                f"--tokenizer cannot use version {library.__version__} of tokenizers. Run: "
                'pip install "tokenizers<1"'
            )
        self.name, self._process = name, os.getpid()
        if not (path := name if os.path.isfile(name) else self._find("tokenizer.json")):
            raise RecordError(
                f"--tokenizer: found no tokenizer.json for {name!r}. Give that file, its folder, "
                "or the name of a model that has one. A name needs the network, and a gated model "
                "needs HF_TOKEN. transformers' save_pretrained converts older tokenizers."
            )
        try:
            self.backend = backend = library.Tokenizer.from_file(path)
        except Exception as error:  # The library raises nothing narrower.
            raise RecordError(f"--tokenizer: {path} is no tokenizer.json ({error}).") from None
        self.config = self._settings("tokenizer_config.json")
        self.splits_special = split_special_tokens or bool(self.config.get("split_special_tokens"))
        backend.no_truncation()
        backend.no_padding()
        if getattr(backend.model, "dropout", None):
            backend.model.dropout = None
        for _, token in sorted(
            self.config.get("added_tokens_decoder", {}).items(), key=lambda item: int(item[0])
        ):
            if backend.token_to_id(token["content"]) is None:
                backend.add_tokens([library.AddedToken(**token)])

        one_word = library.Tokenizer(library.models.WordLevel({"a": 0}, "a")).encode("a")
        framed = backend.post_process(one_word)
        word = framed.special_tokens_mask.index(0)
        self.before: list[int] = framed.ids[:word]
        self.after: list[int] = framed.ids[word + 1 :]
        backend.post_processor = library.processors.Sequence([])  # It may also trim the offsets.
        self.dtype = np.min_scalar_type(max([*backend.get_vocab().values(), *framed.ids]))

    @property
    def home(self) -> str | None:
        """The model or folder whose settings go with it. A file of another name has none."""
        if not os.path.isfile(self.name):
            return self.name
        folder, base = os.path.split(os.path.abspath(self.name))
        return folder if base == "tokenizer.json" else None

    def _find(self, file: str) -> str | None:
        if self.home is None:
            return None
        if os.path.isdir(self.home):
            return path if os.path.isfile(path := os.path.join(self.home, file)) else None
        try:
            return str(require("huggingface_hub", "tokenizers").hf_hub_download(self.home, file))
        except (OSError, ValueError):
            return None

    def _settings(self, file: str) -> dict[str, Any]:
        if not (path := self._find(file)):
            return {}
        try:
            with open(path, "rb") as stream:
                return {**json.load(stream)}
        except (ValueError, TypeError) as error:
            raise RecordError(f"{path} is no JSON object ({error}). Save it anew.") from None

    def id_of(self, token: str, origin: str) -> int:
        if (number := self.backend.token_to_id(token)) is None:
            raise RecordError(
                f"{origin} names {token!r}, which is no token of {self.name}. Give --end-token "
                "one that is."
            )
        return int(number)

    def end_token(self) -> tuple[int, str]:
        """Its id, and what says so."""
        for file in ("tokenizer_config.json", "special_tokens_map.json"):
            if token := self._settings(file).get("eos_token"):
                return self.id_of(token["content"] if type(token) is dict else token, file), file
        if self.after:
            return self.after[-1], "tokenizer.json"
        ids = np.ravel(self._settings("config.json").get("eos_token_id", [])).tolist()
        tokens = [self.backend.id_to_token(n) for n in ids if type(n) is int and n >= 0]
        if len(tokens) == 1 and tokens[0]:
            return ids[0], "config.json"
        raise RecordError(
            f"{self.name} does not name one end token. Give --end-token TOKEN, or --end-token '' "
            f"for none. Its added tokens are {tokens or self.added_tokens()!r:.300}."
        )

    def added_tokens(self) -> list[str]:
        return [token.content for token in self.backend.get_added_tokens_decoder().values()]

    def encode(self, texts: Sequence[str], *, with_offsets: bool = False) -> Iterator[Any]:
        if os.getpid() != self._process:  # Each core has a worker, and threads survive no fork.
            os.environ["TOKENIZERS_PARALLELISM"] = "false"
        self.backend.encode_special_tokens = self.splits_special  # Pickling loses it.
        encode = self.backend.encode_batch if with_offsets else self.backend.encode_batch_fast
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            try:
                yield from encode(some, add_special_tokens=False)
            except TypeError:
                raise RecordError("the text holds half of a surrogate pair. Mend it") from None
            except Exception as error:
                raise RecordError(f"{self.name} cannot encode the text ({error})") from None
