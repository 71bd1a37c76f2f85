"""Turns a table's texts or chats into token ids, with Hugging Face's tokenizers."""

from .source import TokenFlags, Tokenized
from .tokenizer import Tokenizer
