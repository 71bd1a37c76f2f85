"""A file that `unpack` or `preview` cannot finish is named, and removed."""

import numpy as np
import pytest
from cli_runner import run_process
from pack_inputs import contents, picture

import recordio

resource = pytest.importorskip("resource")

SMALL, LARGE = (recordio.Image(picture("", shape=(side, side, 3))) for side in (8, 200))


def with_little_room(*arguments):
    """The error of a command whose files cannot grow beyond 4 kB."""
    finished = run_process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    )
    assert finished.returncode == 1
    return finished.stderr


@pytest.mark.parametrize(
    ("samples", "cut", "kept"),
    [
        (
            [{"encoded": SMALL, "filename": "a.jpg"}, {"encoded": LARGE, "filename": "b.jpg"}],
            "b.jpg",
            {"a.jpg": bytes(SMALL)},
        ),
        ([{"x": np.zeros(500), "y": 1}] * 9, "x.npy", {}),
        ([{"text": "a" * 100}] * 50, "records.jsonl", {}),
    ],
    ids=["image", "arrays", "table"],
)
def test_unpack(tmp_path, samples, cut, kept):
    recordio.pack(samples, tmp_path / "data")
    assert str(tmp_path / "out" / cut) in with_little_room(
        "unpack", tmp_path / "data", tmp_path / "out"
    )
    assert contents(tmp_path / "out") == kept


def test_preview(tmp_path):
    recordio.pack([{"encoded": LARGE}], tmp_path / "data")
    assert "sheet.png" in with_little_room("preview", tmp_path / "data", tmp_path / "sheet.png")
    assert not (tmp_path / "sheet.png").exists()
