"""Lists of messages, written out by a chat template, with a mask of the assistant's tokens."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import Array, Value

from .tokenizer import Tokenizer

Message = dict[str, Any]

_CHAT_AS_TEXT = re.compile(r'\s*\[\s*\{\s*"(role|content|from)"\s*:')
_ROLES = {"human": "user", "gpt": "assistant"}
_ANSWER = "Zyzzyva"
_TRIAL = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _ANSWER}]


def _cannot_tell(reason: str) -> RecordError:
    return RecordError(
        f"cannot tell which tokens are the assistant's, as the chat template {reason}. Give "
        "another with --chat-template FILE"
    )


class Chats:
    """The assistant's turn is what the template adds to the prompt for it, up to its end mark."""

    fields: tuple[str, ...] = ("tokens", "loss_mask")

    def __init__(self, tokenizer: Tokenizer, template: str | None, end_token: str | None) -> None:
        if tokenizer.splits_special:
            raise RecordError("a chat template needs special tokens. Drop --split-special-tokens.")
        self._tokenizer, self._templater = tokenizer, _templater(tokenizer)
        if end_token:
            tokenizer.id_of(end_token, "--end-token")
            self._templater.eos_token = end_token
        if template:
            try:
                self._templater.chat_template = Path(template).read_text("utf-8-sig")
            except UnicodeError:
                raise RecordError(f"--chat-template: save {template} as UTF-8.") from None
        if not self._templater.chat_template:
            raise RecordError(
                f"{tokenizer.name} has no chat template. Use an instruction-tuned model's "
                "tokenizer, or give a Jinja template with --chat-template FILE."
            )
        trial = self._render(_TRIAL)
        self._end = self._end_mark(trial)
        if end_token is not None and end_token != self._end:
            raise RecordError(f"the chat template ends a turn with {self._end}. Drop --end-token.")
        self.note = f"loss_mask is true on the assistant's turns, up to and with {self._end}."
        self.identity: object = self._templater.chat_template, trial

    def _render(self, messages: list[Message], tools: Value = None, prompt: bool = False) -> str:
        try:
            return str(
                self._templater.apply_chat_template(
                    messages, tools=tools, add_generation_prompt=prompt, tokenize=False
                )
            )
        except ImportError:
            raise RecordError("a chat template needs Jinja. Run: pip install jinja2") from None
        except Exception as error:  # A template may raise anything.
            raise RecordError(
                f"the chat template failed ({error}). Mend the chat, or give --chat-template FILE"
            ) from None

    def _end_mark(self, trial: str) -> str:
        before, found, after = trial.partition(_ANSWER)
        if not (found and after.strip()):
            raise _cannot_tell("writes no end-of-turn token after an answer")
        prompt = self._render(_TRIAL[:1], prompt=True)
        if prompt == self._render(_TRIAL[:1]) and before.removeprefix(prompt).strip():
            raise _cannot_tell("ignores add_generation_prompt")
        added = filter(after.lstrip().startswith, self._tokenizer.added_tokens())
        return max(added, key=len, default=after.split()[0])

    def could_have_made(self, tokens: Array) -> bool:
        return self._end in self._tokenizer.backend.decode(tokens.tolist(), False)

    def encode(self, chats: Sequence[Value], tools: Sequence[Value]) -> list[list[Array]]:
        """A column for each of `fields`."""
        texts, turns = [], []
        for chat, its_tools in zip(map(_messages, chats), map(_tools, tools), strict=True):
            texts.append(text := self._render(chat, its_tools))
            answers = [n for n, message in enumerate(chat) if _is_taught(message)]
            turns.append([self._last_turn(chat[: n + 1], its_tools, text) for n in answers])
            if any(message.get("tool_calls") for message in chat):
                self._check_calls(chat, its_tools, text)
        tokens, masks = [], []
        encodings = self._tokenizer.encode(texts, with_offsets=True)
        for encoding, spans in zip(encodings, turns, strict=True):
            starts, ends = np.array(encoding.offsets).T
            tokens.append(np.array(encoding.ids, self._tokenizer.dtype))
            masks.append(np.any([(ends > start) & (starts < end) for start, end in spans], 0))
        return [tokens, masks]

    def _check_calls(self, chat: list[Message], tools: Value, text: str) -> None:
        plain = [{key: it[key] for key in it if key != "tool_calls"} for it in chat]
        if self._render(plain, tools) == text:
            raise RecordError(
                "the chat template leaves out its tool calls, so the model would learn to answer "
                "nothing. Give another with --chat-template FILE"
            )

    def _last_turn(self, messages: list[Message], tools: Value, text: str) -> tuple[int, int]:
        """Where the last of these messages lies in the whole chat's text."""
        prompt = self._render(messages[:-1], tools, prompt=True)
        alone, start = self._render(messages, tools), len(prompt)
        body, end, _ = alone[start:].rpartition(self._end)
        turn = body + end or alone[start:].rstrip()
        if turn and text.startswith(prompt) and alone.startswith(prompt):
            if text.startswith(turn, start):
                return start, start + len(turn)
            # Some templates drop the reasoning from the start of every turn but the last.
            body, end, _ = text[start:].partition(self._end)
            if end and turn.count(end) == 1 and turn.endswith(body + end):
                return start, start + len(body + end)
        raise _cannot_tell(f"does not write message {len(messages)} after the prompt for it")


def _templater(tokenizer: Tokenizer) -> Any:
    try:
        import transformers
    except ModuleNotFoundError:
        raise RecordError(
            "chat templates need transformers, which is not installed. Run: pip install "
            "transformers jinja2"
        ) from None
    library: Any = transformers
    try:
        if tokenizer.config:
            return library.AutoTokenizer.from_pretrained(tokenizer.home, trust_remote_code=False)
        return library.PreTrainedTokenizerFast(tokenizer_object=tokenizer.backend)
    except (OSError, ValueError) as error:
        raise RecordError(f"transformers cannot load {tokenizer.name}: {error}") from None


def chat_in(cell: Value) -> Value:
    """The list of messages in a text that is the JSON of one. Any other cell stays as it is."""
    if isinstance(cell, str) and _CHAT_AS_TEXT.match(cell):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def _is_taught(message: Message) -> bool:
    return bool(message["role"] == "assistant" and message.get("weight", 1) != 0)


def _usual(message: Value) -> Value:
    """ShareGPT's message, or one whose content is in parts of text, as templates take it."""
    if not isinstance(message, dict):
        return message
    if isinstance(speaker := message.get("from"), str) and "role" not in message:
        message = {**message, "role": _ROLES.get(speaker, speaker), "content": message.get("value")}
    parts = message.get("content")
    if isinstance(parts, list) and all(isinstance(it, dict) and it.get("text") for it in parts):
        return {**message, "content": "".join(str(it["text"]) for it in parts)}
    return message


def _messages(cell: Value) -> list[Message]:
    """Without the None that Arrow gives a message for each key that only others have."""
    chat = chat_in(cell)
    chat = list(map(_usual, chat)) if isinstance(chat, list) else chat
    for message in chat if isinstance(chat, list) else [None]:
        if not (
            isinstance(message, dict)
            and isinstance(message.get("role"), str)
            and (message.get("content") is not None or message.get("tool_calls"))
        ):
            raise RecordError(
                f"it holds {message or chat!r:.60}, where a chat is a list of messages that have "
                'a "role" and a "content"'
            )
    roles = [message["role"] for message in chat]
    if not any(map(_is_taught, chat)) or roles[0] == "assistant":
        raise RecordError(
            f'a chat needs a prompt and then a message from "assistant" whose weight is not 0, '
            f"but the roles are {roles!r:.80}"
        )
    return [
        {"content": "", **{key: value for key, value in message.items() if value is not None}}
        for message in chat
    ]


def _tools(cell: Value) -> Value:
    try:
        return (json.loads(cell) if cell and isinstance(cell, str) else cell) or None
    except ValueError:
        raise RecordError(f"its tools, {cell!r:.40}, are no JSON") from None
