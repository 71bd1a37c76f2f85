"""A loopback mock of the few calls of Google Cloud Storage's JSON API that recordio makes."""

import itertools
import json
from urllib.parse import parse_qsl, unquote, urlsplit

from remote_proxy import QuietHandler, QuietServer


class GcsMock(QuietServer):
    def __init__(self):
        super().__init__(_Handler)
        self.objects = {}  # By name, as (bytes, generation).
        self.uploads = []
        self.generations = itertools.count(1)
        self.options = {"token": "anon", "endpoint_url": self.url, "project": "test"}


class _Handler(QuietHandler):
    def parse(self):
        address = urlsplit(self.path)
        return list(map(unquote, address.path.split("/"))), dict(parse_qsl(address.query))

    def store(self, name, data):
        generation = str(next(self.server.generations))
        self.server.objects[name] = bytes(data), generation
        self.answer(200, json.dumps({"generation": generation, "done": True}).encode())

    def do_GET(self):
        path, query = self.parse()
        if query.get("alt") != "media":
            return self.list(query["prefix"], int(query.get("pageToken", 0)))
        if path[-1] not in self.server.objects:
            return self.answer(404)
        data, generation = self.server.objects[path[-1]]
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        part = data[int(first) : int(last or len(data)) + 1]
        span = f"bytes {first}-{int(first) + len(part) - 1}/{len(data)}"
        self.answer(
            206 if part else 416, part, {"Content-Range": span, "x-goog-generation": generation}
        )

    def list(self, prefix, skip):
        inside = [name[len(prefix) :] for name in self.server.objects if name.startswith(prefix)]
        entries = sorted({prefix + "".join(name.partition("/")[:2]) for name in inside})
        shown = entries[skip : skip + 2]
        page = {
            "items": [{"name": name} for name in shown if not name.endswith("/")],
            "prefixes": [name for name in shown if name.endswith("/")],
        }
        if entries[skip + 2 :]:
            page["nextPageToken"] = str(skip + 2)
        self.answer(200, json.dumps(page).encode())

    def do_POST(self):
        (path, query), body, objects = self.parse(), self.read_body(), self.server.objects
        if "rewriteTo" in path:
            return self.store(path[-1], objects[path[path.index("rewriteTo") - 1]][0])
        if query["uploadType"] == "resumable":
            self.server.uploads.append((query["name"], bytearray()))
            session = f"{self.server.url}/session/{len(self.server.uploads) - 1}"
            return self.answer(200, headers={"Location": session})
        present = objects.get(query["name"], (b"", "0"))[1]
        if query.get("ifGenerationMatch", present) != present:
            return self.answer(412)
        self.store(query["name"], body)

    def do_PUT(self):
        name, data = self.server.uploads[int(self.parse()[0][-1])]
        span, total = self.headers["Content-Range"].removeprefix("bytes ").split("/")
        # Like the real service, it may keep less than it is sent.
        data[int(span.split("-")[0]) :] = self.read_body()[: 6 << 20]
        if total == str(len(data)):
            return self.store(name, data)
        self.answer(308, headers={"Range": f"bytes=0-{len(data) - 1}"})

    def do_DELETE(self):
        self.answer(204 if self.server.objects.pop(self.parse()[0][-1], None) else 404)
