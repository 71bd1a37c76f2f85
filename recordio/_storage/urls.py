"""Tells URLs from paths, and keeps their credentials out of messages."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from recordio._common import StorageError

Location = str | os.PathLike[str]
Options = Mapping[str, object] | None  # For a file system of fsspec.

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_FLATTENED = re.compile(r"(s3|gs|az|abfss?|hf|https?):[/\\](?![/\\])")
_ALIASES = {"s3a": "s3", "gcs": "gs"}
_BUCKET = re.compile(r"[\w.-]+")
_URL_SYNTAX = "/%:@!$&'()*+,;=?"
_USERINFO, _QUERY = re.compile(r"(?<=://)[^/\s]*@"), re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_PUBLIC_OPTIONS = ("endpoint_url", "region_name")


def scheme_of(location: str) -> str | None:
    """The scheme of a URL, or None for a path."""
    if flattened := _FLATTENED.match(location):
        raise StorageError(
            f"a URL starts with {flattened[1]}://, and this one has lost a slash, as it does in a "
            "pathlib.Path. Give it as a str."
        )
    match = _SCHEME.match(location)
    return match[1].lower() if match else None


def split_query(location: str) -> tuple[str, str]:
    """A location before its query, and the query with its "?". A path has none."""
    if scheme_of(location) not in ("http", "https"):
        return location, ""
    base, mark, query = location.partition("?")
    return base, mark + query


@dataclass(frozen=True)
class Url:
    """A remote folder."""

    scheme: str
    host: str  # Or the bucket.
    path: str  # With no slash at either end.
    userinfo: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    def key(self, name: str) -> str:
        return "/".join(filter(None, (self.path, quote(name) if self.is_http else name)))

    def public(self, name: str = "") -> str:
        return f"{self.scheme}://{self.host}/{self.key(name)}".rstrip("/")

    def private(self, name: str) -> str:
        userinfo, query = self.userinfo and f"{self.userinfo}@", self.query and f"?{self.query}"
        return f"{self.scheme}://{userinfo}{self.host}/{self.key(name)}{query}"


def parse_url(location: str, scheme: str) -> Url:
    # A URL that is refused is not repeated, as nobody knows which part of it is secret.
    if scheme not in ("http", "https"):
        host, _, path = (rest := location.partition("://")[2]).partition("/")
        has_password = ":" in host and ("@" in rest or not re.search(r":[0-9]+$", host))
        scheme = _ALIASES.get(scheme, scheme)
        if has_password or "?" in rest or (scheme in ("s3", "gs") and not _BUCKET.fullmatch(host)):
            raise StorageError(
                f"{scheme}:// is not supported in this form. Write {scheme}://BUCKET/FOLDER, and "
                "give any credentials in storage_options or the environment."
            )
        return Url(scheme, host, path.strip("/"))
    try:
        parts = urlsplit(location)
        is_valid = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise StorageError(
            f"the {scheme}:// URL has no valid host and port. Check it, and percent-encode any "
            "password in it."
        )
    userinfo, _, host = parts.netloc.rpartition("@")
    path, query = (quote(part, _URL_SYNTAX) for part in (parts.path.strip("/"), parts.query))
    return Url(scheme, host, path, userinfo, query)


def shown(location: str) -> str:
    """A path as it is, or a URL without its credentials."""
    scheme = scheme_of(location)
    return parse_url(location, scheme).public() if scheme in ("http", "https") else location


def without_secrets(text: str, url: Url, options: Mapping[str, object]) -> str:
    """A library's message, less whatever it repeats of the URL's credentials or the options."""
    text = _QUERY.sub(r"\1", _USERINFO.sub("", text))
    in_url = [*url.userinfo.split(":"), *(pair.split("=")[-1] for pair in url.query.split("&"))]
    secrets = {*in_url, *map(unquote, in_url), *_texts_in(options)}
    # A message may show a value as its repr does.
    secrets |= {repr(secret)[1:-1] for secret in secrets}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) > 3:
            text = text.replace(secret, "***")
    return text


def _texts_in(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = [item for name, item in value.items() if name not in _PUBLIC_OPTIONS]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts_in(item)]
    return [value] if isinstance(value, str) else []
