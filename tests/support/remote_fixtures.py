"""Fixtures for tests of object stores. Name this module in `pytest_plugins`."""

import importlib.util
import os
import shutil
import uuid

import pytest
from remote_azure import azurite
from remote_proxy import Proxy
from remote_s3 import BUCKET, PUBLIC_BUCKET, S3Server, free_ports


def absent(reason):
    """CI installs everything, so a skip there would hide that these tests never ran."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need_extra(extra, *modules):
    for module in modules:
        if importlib.util.find_spec(module) is None:
            absent(f'{module} is not installed; run pip install ".[{extra}]"')


@pytest.fixture(scope="session")
def remote_extra():
    need_extra("remote", "fsspec", "aiohttp", "s3fs", "gcsfs")


@pytest.fixture(scope="session")
def ray_extra():
    need_extra("ray", "ray", "pyarrow")


@pytest.fixture(scope="session")
def weed(remote_extra):
    if shutil.which("weed") is None:
        absent("SeaweedFS's `weed` is not on PATH; conda-forge's seaweedfs package has it")


@pytest.fixture(scope="session")
def s3(weed, tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    """A client of Azurite, and its port."""
    need_extra("test", "adlfs")
    if shutil.which("azurite-blob") is None:
        absent("`azurite-blob` is not on PATH; npm's azurite package has it")
    (port,) = free_ports(1)
    with azurite(tmp_path_factory.mktemp("azure"), port) as files:
        yield files, port


@pytest.fixture
def proxy(s3):
    with Proxy(s3.port) as server:
        yield server


@pytest.fixture
def options(s3, proxy):
    """The storage_options of a writer who goes through the proxy."""
    return {**s3.options, "endpoint_url": proxy.url}


@pytest.fixture
def anonymous(proxy):
    """Unsigned requests, which are the only ones whose Range the proxy can change."""
    return {"anon": True, "endpoint_url": proxy.url}


@pytest.fixture
def url():
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def public_url():
    """Anyone may read what is written here, also over plain HTTP."""
    return f"s3://{PUBLIC_BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("recordio._storage.client._FIRST_DELAY", 0.001)
