"""A loopback mock of the few calls of Google Cloud Storage's JSON API that gcsfs makes."""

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
        self.refusals = []  # Statuses with which the next downloads are answered.
        self.upload_refusals = []  # The same, for the later parts of an upload.
        self.token_refusals = []  # The same, for requests for a token.


class _Handler(QuietHandler):
    def parse(self):
        address = urlsplit(self.path)
        return list(map(unquote, address.path.split("/"))), dict(parse_qsl(address.query))

    def described(self, name):
        data, generation = self.server.objects[name]
        return {"name": name, "bucket": "bucket", "size": str(len(data)), "generation": generation}

    def store(self, name, data):
        self.server.objects[name] = bytes(data), str(next(self.server.generations))
        self.answer(200, json.dumps({**self.described(name), "done": True}).encode())

    def do_GET(self):
        path, query = self.parse()
        if path[-1] == "o":
            return self.list(query.get("prefix", ""), int(query.get("pageToken", 0)))
        if path[-1] not in self.server.objects:
            return self.answer(404)
        if query.get("alt") != "media":
            return self.answer(200, json.dumps(self.described(path[-1])).encode())
        if self.server.refusals:
            return self.answer(self.server.refusals.pop())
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
            "kind": "storage#objects",
            "items": [self.described(name) for name in shown if not name.endswith("/")],
            "prefixes": [name for name in shown if name.endswith("/")],
        }
        if entries[skip + 2 :]:
            page["nextPageToken"] = str(skip + 2)
        self.answer(200, json.dumps(page).encode())

    def do_POST(self):
        (path, query), body, objects = self.parse(), self.read_body(), self.server.objects
        if path[-1] == "token":
            if self.server.token_refusals:
                return self.answer(self.server.token_refusals.pop(), b"{}")
            return self.answer(200, b'{"access_token": "dummy", "expires_in": 3600}')
        if "rewriteTo" in path:
            return self.store(path[-1], objects[path[path.index("rewriteTo") - 1]][0])
        if "session" in path:
            return self.add_to_upload(*self.server.uploads[int(path[-1])], body)
        if query["uploadType"] == "resumable":
            self.server.uploads.append((json.loads(body)["name"], bytearray()))
            session = f"{self.server.url}/session/{len(self.server.uploads) - 1}"
            return self.answer(200, headers={"Location": session})
        _, description, content = body.split(b"\n\n", 2)
        self.store(json.loads(description.split(b"\n")[0])["name"], content.rpartition(b"\n--")[0])

    def add_to_upload(self, name, data, body):
        if self.server.upload_refusals and data:
            return self.answer(self.server.upload_refusals.pop())
        span, total = self.headers["Content-Range"].removeprefix("bytes ").split("/")
        # Like the real service, it may keep less than it is sent.
        data[int(span.split("-")[0]) :] = body[: 6 << 20]
        if total == str(len(data)):
            return self.store(name, data)
        self.answer(308, headers={"Range": f"bytes=0-{len(data) - 1}"})

    def do_DELETE(self):
        self.answer(204 if self.server.objects.pop(self.parse()[0][-1], None) else 404)
