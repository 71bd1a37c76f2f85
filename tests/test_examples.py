import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def run(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_learns_its_shapes():
    output = run(EXAMPLES / "demo.py")
    assert float(re.search(r"held-out images: ([\d.]+)%", output)[1]) >= 90
    assert "images per second" in output


def test_the_cnn_reaches_95_percent_on_held_out_digits(public_data):
    pytest.importorskip("torch")
    output = run(EXAMPLES / "pytorch_mnist.py", public_data / "mnist")
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) >= 95


def test_fine_tuning_with_the_deit_recipe_tells_stripes_from_dots(tmp_path):
    pytest.importorskip("timm")
    rows, columns = np.indices((96, 96))
    for number in range(120):
        waves = [np.sin(axis / (2 + number % 5) + number) > 0.3 for axis in (rows, columns)]
        for name, pattern in (("stripes", waves[0]), ("dots", waves[0] & waves[1])):
            (tmp_path / name).mkdir(exist_ok=True)
            cv2.imwrite(str(tmp_path / name / f"{number}.jpg"), pattern * np.uint8(130 + number))
    output = run(EXAMPLES / "finetune_deit.py", tmp_path, "--size=64", "--epochs=3")
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) >= 90


def test_audio_segments_come_from_where_they_say():
    found = re.findall(r"recording (\d) at ([\d.]+) s: (\d+)", run(EXAMPLES / "audio_segments.py"))
    assert len({start for _, start, _ in found}) == len(found) == 8
    for label, start, pitch in found:
        assert int(pitch) == pytest.approx(500 * (1 + int(label)) + 2 * (float(start) + 1), abs=3)


def test_video_clips_come_from_where_they_say():
    pattern = r"video (\d) from frame (\d+): shape \(8, 3, 64, 64\), red (\d+)"
    found = re.findall(pattern, run(EXAMPLES / "video_clips.py"))
    assert sorted(label for label, *_ in found) == list("0123")
    assert all(abs(int(first) - int(red)) < 5 for _, first, red in found)


def torchrun(ranks, *arguments, script="distributed.py"):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    place = "--master-addr=127.0.0.1", f"--master-port={port}", f"--nproc-per-node={ranks}"
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    command = "-m", "torch.distributed.run", *place, EXAMPLES / script
    return run(*command, *arguments, GLOO_SOCKET_IFNAME=loopback)


def test_training_stopped_on_two_ranks_resumes_on_three(tmp_path):
    pytest.importorskip("torch")
    assert "stopped in epoch 0 on 2 ranks" in torchrun(2, tmp_path, "--stop-after", 10)
    right = re.search(r"finished on 3 ranks: (\d+) of 101 right", torchrun(3, tmp_path))
    assert int(right[1]) >= 95

    logs = [(tmp_path / f"seen-{rank}.jsonl").read_text().splitlines() for rank in range(3)]
    assert len(logs[0]) == len(logs[1]) == len(logs[2]) + 10
    steps = [json.loads(line) for log in logs for line in log]
    for epoch in range(2):
        seen = [number for step in steps if step["epoch"] == epoch for number in step["ids"]]
        assert sorted(seen) == list(range(1003))


def test_a_language_model_stopped_on_two_processes_resumes_on_three(tmp_path):
    pytest.importorskip("transformers")
    first = torchrun(2, tmp_path, "--stop-after", 10, script="language_model.py")
    second = torchrun(3, tmp_path, script="language_model.py")
    assert "step 10 on 2 processes: 40 of 117 rows" in first
    assert "step 23 on 3 processes: 118 of 117 rows" in second  # 77 were left, and one repeats.
    losses = list(map(float, re.findall(r"'loss': '([\d.]+)'", first + second)))
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0] / 2
