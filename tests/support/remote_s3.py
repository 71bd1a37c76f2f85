"""A real S3 server, SeaweedFS, on loopback."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

# No client may look for credentials or report usage.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", GCSFS_NO_TELEMETRY="1")

BUCKET, PUBLIC_BUCKET = "private", "public"
WRITER = {"key": "writer-key", "secret": "writer-secret"}
READER = {"key": "reader-key", "secret": "reader-secret"}  # May get objects, but not list them.

_SERVICES = ("master", "volume", "filer", "s3")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _identity(name, account, actions):
    keys = [{"accessKey": account["key"], "secretKey": account["secret"]}] if account else []
    return {"name": name, "credentials": keys, "actions": actions}


class S3Server:
    def __init__(self, folder):
        self._folder = Path(folder)
        self._ports = free_ports(2 * len(_SERVICES))
        self.port = self._ports[-2]
        self.url = f"http://127.0.0.1:{self.port}"
        self.options = {**WRITER, "endpoint_url": self.url}

    def __enter__(self):
        identities = [
            _identity("writer", WRITER, ["Admin", "Read", "Write", "List"]),
            _identity("reader", READER, ["Read"]),
            _identity("anonymous", None, [f"Read:{PUBLIC_BUCKET}"]),
        ]
        (self._folder / "s3.json").write_text(json.dumps({"identities": identities}))
        ports = iter(self._ports)
        command = [
            *(shutil.which("weed"), "server", "-s3", f"-dir={self._folder}", "-s3.config=s3.json"),
            *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *(f"-{name}.port{kind}={next(ports)}" for name in _SERVICES for kind in ("", ".grpc")),
            *("-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
            *("-volume.max=64", "-master.volumeSizeLimitMB=1024", "-volume.minFreeSpace=0"),
            *("-master.raftHashicorp", "-master.electionTimeout=1s"),
        ]
        if shutil.which("setpriv"):  # The server then ends even if this process is killed.
            command = ["setpriv", "--pdeathsig=KILL", *command]
        with open(self._folder / "log", "wb") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        try:
            self._wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _answers(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("GET", "/status")
                return connection.getresponse().status == 200
            except OSError:
                return False

    def _wait_until_ready(self):
        import s3fs

        deadline = time.monotonic() + 90
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                log = (self._folder / "log").read_text()[-3000:]
                raise RuntimeError(f"SeaweedFS did not start:\n{log}")
            time.sleep(0.1)
        self.files = s3fs.S3FileSystem(**self.options, use_listings_cache=False)
        for bucket in (BUCKET, PUBLIC_BUCKET):
            self.files.mkdir(bucket)
            self.files.pipe_file(f"{bucket}/ready", os.urandom(4096))

    def contents(self, url):
        """Every object under a URL, by relative name, as another client sees it."""
        prefix = url.removeprefix("s3://") + "/"
        keys = [key for key in self.files.find(prefix) if key.startswith(prefix)]
        return {key[len(prefix) :]: self.files.cat_file(key) for key in keys}

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        for name, port in zip(_SERVICES, self._ports[1::2], strict=True):
            Path(f"/tmp/seaweedfs-{name}-grpc-{port}.sock").unlink(missing_ok=True)
