import subprocess
import sys

import numpy as np
import pytest
from cli_runner import fail
from click.testing import CliRunner
from remote_data import contents
from samples import jpeg

import recordio
from recordio_tools.cli import main

pytest_plugins = ["remote_fixtures"]

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["fsspec", "s3fs", "gcsfs", "aiohttp", "ray", "pyarrow", "torch"]))
"""


@pytest.fixture
def source(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.arange(60).reshape(20, 3))
    return tmp_path / "in.npz"


def test_every_command_takes_urls(s3, public_url, url, source, tmp_path):
    settings = [f"--storage-option={name}={value}" for name, value in s3.options.items()]

    def run(*arguments, settings=settings):
        result = CliRunner().invoke(main, [*map(str, arguments), *settings])
        assert result.exit_code == 0, result.output
        return result.output

    for out in (public_url, tmp_path / "local"):
        run("pack", "arrays", source, out, "--shards=2")
    packed = contents(tmp_path / "local")
    assert s3.contents(public_url) == packed
    for path, given in ((public_url, settings), (public_url.replace("s3:/", s3.url), [])):
        assert "20" in run("info", path, settings=given)
        run("verify", path, settings=given)
        assert run("show", path, 3, settings=given) == run("show", tmp_path / "local", 3)
    run("unpack", public_url, tmp_path / "from-s3")
    run("unpack", tmp_path / "local", tmp_path / "from-disk")
    assert contents(tmp_path / "from-s3") == contents(tmp_path / "from-disk") != {}
    run("merge", public_url, tmp_path / "local", url)
    assert "40" in run("info", url)
    s3.files.rm([f"{public_url}/index.json", f"{public_url}/part-00001.idx"])
    run("index", public_url)
    assert s3.contents(public_url) == packed
    s3.files.pipe_file(f"{public_url}/part-00001", packed["part-00001"][:-9])
    CliRunner().invoke(main, ["repair", public_url, f"{url}-mended", *settings])
    assert "19" in run("info", f"{url}-mended")


@pytest.mark.parametrize("command", ["info", "verify", "index", "show"])
def test_a_command_never_shows_credentials(proxy, command):
    proxy.fault = lambda request: 403
    url = proxy.url.replace("://", "://alice:hunter2@") + "/set?token=hunter2"
    result = CliRunner().invoke(main, [command, url, *(["0"] if command == "show" else [])])
    assert result.exit_code == 1
    assert f"{proxy.url}/set" in result.output
    assert "hunter2" not in result.output


def test_a_class_list_is_named_without_its_credentials(s3, public_url, tmp_path):
    recordio.pack([{"class/label": 0}], public_url, classes=["cat"], storage_options=s3.options)
    (tmp_path / "photos" / "dog").mkdir(parents=True)
    (tmp_path / "photos" / "dog" / "a.jpg").write_bytes(jpeg(8, 8))
    address = public_url.replace("s3:/", s3.url)
    flag = f"--classes-from={address}?token=hunter2"
    output = fail("pack", "images", tmp_path / "photos", tmp_path / "out", flag)
    assert "'dog' is not among" in output
    assert address in output
    assert "hunter2" not in output


@pytest.mark.parametrize(
    "command", ["pack images URL out", "pack coco . URL out", "unpack data URL", "preview data URL"]
)
def test_only_a_dataset_may_be_a_url(proxy, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    url = proxy.url.replace("://", "://alice:hunter2@") + "/file"
    output = fail(*command.replace("URL", url).split())
    assert "only a dataset may be a URL" in output
    assert "hunter2" not in output


def test_a_bad_number_of_retries_is_explained(proxy):
    assert "retries in storage_options" in fail("info", proxy.url, "--storage-option=retries=-1")


def without_extras(code, *arguments, cwd):
    command = [sys.executable, "-c", WITHOUT_EXTRAS + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd)


def test_everything_local_works_without_the_extras(tmp_path):
    code = """
import loader, recordio
recordio.pack([{"x": n} for n in range(5)], "out", num_workers=1)
print([x.tolist() for x, in loader.DataLoader(loader.RecordStream("out", ["x"]), batch_size=5)])
try:
    recordio.read_ray("out")
except ImportError as error:
    print(error)
"""
    batches, error = without_extras(code, cwd=tmp_path).stdout.splitlines()
    assert batches == "[[0, 1, 2, 3, 4]]"
    assert error.endswith('pip install ".[ray]"')


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["info", "s3://bucket/a"], "remote"),
        (["pack", "arrays", "in.npz", "gs://bucket/a"], "remote"),
        (["pack", "arrays", "in.npz", "out", "--ray"], "ray"),
    ],
)
def test_a_missing_extra_gives_its_install_command(source, arguments, extra):
    code = "from recordio_tools.cli import main; main()"
    result = without_extras(code, *arguments, cwd=source.parent)
    assert result.returncode == 1
    assert f'pip install ".[{extra}]"' in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in source.parent.iterdir()] == ["in.npz"]
