"""A loopback proxy that counts what passes, and delays or spoils it on request."""

import contextlib
import http.client
import socket
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    fault: str | None = None
    sent: int = 0  # Bytes of the reply's body.

    @property
    def name(self):
        return self.path.partition("?")[0].rpartition("/")[2]

    @property
    def reads_part(self):
        return self.method == "GET" and self.name.startswith("part-") and "." not in self.name


class QuietServer(ThreadingHTTPServer):
    """Serves on a free loopback port for the length of a `with` block."""

    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def read_body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


class _Files(QuietHandler):
    def do_GET(self):
        path = self.server.folder / self.path.lstrip("/")
        if not path.is_file():
            return self.answer(404)
        body, asked = path.read_bytes(), self.headers.get("Range")
        if not asked:
            return self.answer(200, body)
        first, last = asked.removeprefix("bytes=").split("-")
        part = body[int(first) : int(last) + 1 if last else None]
        span = f"bytes {first}-{int(first) + len(part) - 1}/{len(body)}"
        self.answer(206 if part else 416, part, {"Content-Range": span})


class FolderServer(QuietServer):
    """Serves a folder's files, whole or by range."""

    def __init__(self, folder):
        super().__init__(_Files)
        self.folder = folder


class Proxy(QuietServer):
    """`fault(request)` gives None, a status to answer with, or one of these:

    drop         hang up without passing the request on
    lose_reply   pass it on, then hang up
    cut          hang up halfway through the body
    shorten      send half the body, with a Content-Length to match
    unframed     ignore Range, and send no length
    unframed_cut the same, hanging up halfway
    no_range     ignore Range
    wrong_range  answer with the range that starts one byte later
    flip         change the last byte
    """

    def __init__(self, port, delay=0.0):
        super().__init__(_Relay)
        self.upstream_port, self.delay = port, delay
        self.fault = lambda request: None
        self.requests = []
        self.connections = 0

    def spoil(self, fault, times=1, when=lambda request: True):
        """Apply `fault` to the next `times` requests that `when` accepts."""
        faults = iter([fault] * times)
        self.fault = lambda request: next(faults, None) if when(request) else None

    @property
    def faults(self):
        return sum(request.fault is not None for request in self.requests)

    @property
    def part_reads(self):
        return [request for request in self.requests if request.reads_part]


class _Relay(QuietHandler):
    def handle(self):
        self.server.connections += 1
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with contextlib.closing(self.upstream):
            super().handle()

    def relay(self):
        request = Request(self.command, self.path, dict(self.headers))
        body = self.read_body()
        request.fault = fault = self.server.fault(request)
        self.server.requests.append(request)
        time.sleep(self.server.delay)
        if isinstance(fault, int):
            return self.answer(fault)
        if fault != "drop":
            self.upstream.request(self.command, self.path, body, self._headers(fault))
            reply = self.upstream.getresponse()
        if fault not in ("drop", "lose_reply"):
            self._pass_on(reply, request)
        if fault not in (None, "no_range", "wrong_range", "flip"):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    def _headers(self, fault):
        headers = {name.title(): value for name, value in self.headers.items()}
        headers.pop("Expect", None)
        if fault in ("no_range", "unframed", "unframed_cut"):
            headers.pop("Range", None)
        elif fault == "wrong_range":
            first, last = headers["Range"].removeprefix("bytes=").split("-")
            headers["Range"] = f"bytes={int(first) + 1}-{last}"
        return headers

    def _pass_on(self, reply, request):
        fault = request.fault
        headers = {name.title(): value for name, value in reply.getheaders()}
        chunks = iter(lambda: reply.read(1 << 20), b"")
        if fault or headers.pop("Transfer-Encoding", None):
            body = reply.read()
            headers["Content-Length"] = len(body)
            if fault in ("cut", "shorten", "unframed_cut"):
                body = body[: len(body) // 2]
            if fault == "shorten":
                headers["Content-Length"] = len(body)
            if fault in ("unframed", "unframed_cut"):
                del headers["Content-Length"]
            chunks = [body[:-1] + bytes([body[-1] ^ 1]) if fault == "flip" else body]
        self.send_response_only(reply.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in chunks:
            request.sent += len(chunk)
            self.wfile.write(chunk)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
