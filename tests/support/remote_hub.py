"""A loopback mock of the calls with which `hf://` reads one dataset repository."""

import json
import os
from urllib.parse import unquote, urlsplit

from remote_proxy import QuietHandler, QuietServer

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


class HubMock(QuietServer):
    def __init__(self, files):
        super().__init__(_Handler)
        self.files = files  # The bytes of each, by name.
        self.options = {"endpoint": self.url, "token": False}
        self.sent = 0


class _Handler(QuietHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": "0" * 40}
                for name, data in files.items()
            ]
            return self.answer(200, json.dumps(entries).encode())
        if path.startswith("/api/"):
            return self.answer(200, b'{"id": "owner/name"}')
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = files[path.partition("/resolve/main/")[2]][first : last + 1]
        self.server.sent += len(part)
        self.answer(206, part)
