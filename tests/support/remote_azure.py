"""Microsoft's emulator of Azure Blob Storage, Azurite, on loopback."""

import base64
import contextlib
import os
import shutil
import subprocess

ACCOUNT, CONTAINER = "tester", "container"
KEY = base64.b64encode(b"a dummy key").decode()


def azure_options(port, key=KEY):
    return {
        "connection_string": f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};"
        f"AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/{ACCOUNT};"
    }


@contextlib.contextmanager
def azurite(folder, port):
    """Gives a client of the server, which has one empty container."""
    import adlfs

    command = [
        *(shutil.which("azurite-blob"), "--disableTelemetry", "--inMemoryPersistence", "--silent"),
        *("--blobHost", "127.0.0.1", "--blobPort", str(port), "--skipApiVersionCheck"),
    ]
    environment = {**os.environ, "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        try:
            assert any(b"successfully listens" in line for line in process.stdout)
            files = adlfs.AzureBlobFileSystem(**azure_options(port))
            files.mkdir(CONTAINER)
            yield files
        finally:
            process.kill()
