"""Tiny copies of the published datasets' layouts, and a loopback server to fetch them from."""

import contextlib
import gzip
import hashlib
import http.server
import io
import json
import pickle
import struct
import tarfile
import threading
import zlib

import numpy as np
from pack_inputs import make_tree, picture

DIGITS = np.random.default_rng(0).integers(0, 256, (6, 28, 28), np.uint8)
DIGIT_LABELS = np.array([7, 2, 1, 0, 4, 9], np.uint8)
CIFAR_PIXELS = np.random.default_rng(1).integers(0, 256, (12, 32, 32, 3), np.uint8)


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def mnist_files(split="t10k"):
    return {
        f"{split}-images-idx3-ubyte.gz": gzip.compress(idx(DIGITS), mtime=0),
        f"{split}-labels-idx1-ubyte.gz": gzip.compress(idx(DIGIT_LABELS), mtime=0),
    }


def python2_pickle(value):
    """As Python 2 and its NumPy wrote CIFAR's files, which Python 3 cannot."""

    def dump(value):
        if isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            return b"T" + struct.pack("<i", len(data)) + data
        if isinstance(value, int):
            return b"J" + struct.pack("<i", value)
        if isinstance(value, list):
            return b"](" + b"".join(map(dump, value)) + b"e"
        if isinstance(value, tuple):
            return b"(" + b"".join(map(dump, value)) + b"t"
        if isinstance(value, dict):
            return b"}(" + b"".join(dump(k) + dump(v) for k, v in value.items()) + b"u"
        empty = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n" + dump((0,)) + b"U\1btR"
        layout = b"(K\3U\1|NNN" + dump(-1) + dump(-1) + b"K\0tb"
        dtype = b"cnumpy\ndtype\n" + dump(("u1", 0, 1)) + b"R" + layout
        return empty + b"(K\1" + dump(value.shape) + dtype + b"\x89" + dump(value.tobytes()) + b"tb"

    data = b"\x80\2" + dump(value) + b"."
    assert pickle.loads(data, encoding="latin-1").keys() == value.keys()
    return data


def cifar_batch(start, stop, **labels):
    rows = CIFAR_PIXELS[start:stop].transpose(0, 3, 1, 2).reshape(-1, 3072)
    return {"batch_label": "some", "data": rows, **labels}


def cifar10_files(dump=python2_pickle):
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    files = {name: cifar_batch(2 * n, 2 * n + 2, labels=[n, 9 - n]) for n, name in enumerate(names)}
    files["batches.meta"] = {"label_names": list("abcdefghij"), "num_vis": 3072}
    return {f"cifar-10-batches-py/{name}": dump(content) for name, content in files.items()}


def tar(files, mode="w"):
    """A file's content may be a TarInfo, for a member that is no file."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            if isinstance(content, tarfile.TarInfo):
                archive.addfile(content)
            else:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def md5s(files):
    return {name: hashlib.md5(content).hexdigest() for name, content in files.items()}


def mat_file(variable, rows):
    """A struct array as MATLAB saves one: compressed, with short values inside their tags."""

    def element(kind, data):
        if 0 < len(data) <= 4:
            return struct.pack("<HH4s", kind, len(data), data)
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(array_class, shape, content, name=b""):
        head = element(6, struct.pack("<II", array_class, 0)) + element(
            5, struct.pack("<2i", *shape)
        )
        return element(14, head + element(1, name) + content)

    def cell(value):
        if isinstance(value, str):
            return matrix(4, (1, len(value)), element(4, value.encode("utf-16-le")))
        return matrix(6, (1, 1), element(4, struct.pack("<H", value)))

    names = element(5, struct.pack("<i", 32))
    names += element(1, b"".join(name.encode().ljust(32, b"\0") for name in rows[0]))
    cells = b"".join(cell(value) for row in rows for value in row.values())
    packed = zlib.compress(matrix(2, (len(rows), 1), names + cells, variable.encode()))
    return b"MATLAB 5.0".ljust(124) + b"\0\1IM" + struct.pack("<II", 15, len(packed)) + packed


def coco_files(root, categories, objects, **extra):
    """`objects` maps an image's id to its annotations. Gives the file and the images' folder."""
    names = {number: f"{number}.jpg" for number in objects}
    make_tree(root / "images", {name: picture(name, shape=(20, 30, 3)) for name in names.values()})
    content = {
        "images": [{"id": n, "file_name": names[n], "height": 20, "width": 30} for n in objects],
        "categories": [
            {"id": number, "name": name, **extra} for number, name in categories.items()
        ],
        "annotations": [
            {"image_id": n, "bbox": [1, 2, 3, 4], **item} for n in objects for item in objects[n]
        ],
    }
    (root / "objects.json").write_text(json.dumps(content))
    return root / "objects.json", root / "images"


@contextlib.contextmanager
def serving(files):
    """Gives the base URL and the list of requested paths. Under /cut/, replies stop halfway."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path[1:])
            content = files.get(self.path.removeprefix("/cut")[1:])
            if content is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if "/cut/" in self.path else content)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
            thread.join()
