"""Lightning, Accelerate and the Hugging Face Trainer, each on 1 and on 2 real processes."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recordio

JOBS = Path(__file__).with_name("trainer_jobs.py")
SIZES = {"train": 24, "val": 21}
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Each rank's results of a framework's job, which runs once."""
    data, done = tmp_path_factory.mktemp("data"), {}
    for split, size in SIZES.items():
        records = [{"x": np.full(3, n, np.float32), "labels": n} for n in range(size)]
        recordio.pack(records, data / split, shards=3)

    def results(framework, ranks):
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        if (framework, ranks) not in done:
            out = tmp_path_factory.mktemp(framework)
            launcher = []
            if ranks > 1 and framework != "lightning":  # It starts the other rank by itself.
                launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
                launcher.append("--local-addr=127.0.0.1")
            command = [sys.executable, *launcher, JOBS, framework, data, out, str(ranks)]
            environment = {**os.environ, **QUIET, "OMP_NUM_THREADS": "1"}
            done[framework, ranks] = (
                out,
                subprocess.run(command, cwd=out, env=environment, capture_output=True, text=True),
            )
        out, run = done[framework, ranks]
        assert run.returncode == 0, run.stderr[-6000:]
        return [json.loads((out / f"rank-{rank}.json").read_text()) for rank in range(ranks)]

    return results


on_each_framework = pytest.mark.parametrize(
    "framework", ["lightning", "accelerate", "transformers"]
)
on_1_and_2_ranks = pytest.mark.parametrize("ranks", [1, 2])


def trainings(results):
    """Each kind of training run by name, as a list of the ranks' accounts of it."""
    names = [name for name, value in results[0].items() if isinstance(value, dict)]
    assert {"dataset", "stream"} < set(names)
    return {name: [rank[name] for rank in results] for name in names}


def epochs(accounts):
    """The samples of each epoch, in the order of the steps."""
    steps = zip(*(account["whole"] for account in accounts), strict=True)
    samples = [sample for step in steps for labels, _ in step for sample in labels]
    return [tuple(samples[at : at + 24]) for at in range(0, len(samples), 24)]


@on_each_framework
@on_1_and_2_ranks
def test_every_sample_comes_once_an_epoch(job, framework, ranks):
    for name, accounts in trainings(job(framework, ranks)).items():
        assert [sorted(epoch) for epoch in epochs(accounts)] == [list(range(24))] * 3, name


@on_each_framework
@on_1_and_2_ranks
def test_each_epoch_has_a_new_order(job, framework, ranks):
    for name, accounts in trainings(job(framework, ranks)).items():
        assert len(set(epochs(accounts))) == 3, name


@on_each_framework
@on_1_and_2_ranks
def test_a_resumed_run_equals_the_uninterrupted_one(job, framework, ranks):
    runs = trainings(job(framework, ranks))
    assert {"first", "later", "end", "twice"} < runs["stream"][0].keys()
    for name, accounts in runs.items():
        for account in accounts:
            assert [how for how, seen in account.items() if seen != account["whole"]] == [], name


@pytest.mark.parametrize("kind", ["dataset", "stream"])
@on_1_and_2_ranks
def test_lightning_validates_each_sample_once(job, ranks, kind):
    counted = [n for rank in job("lightning", ranks) for n in rank[f"evaluating a {kind}"]]
    assert sorted(counted) == list(range(21))


@on_1_and_2_ranks
def test_an_epoch_that_lightning_leaves_unfinished_is_announced(job, ranks):
    warned = [text for text in job("lightning", ranks)[0]["warnings"] if "left out" in text]
    assert "every_n_train_steps" in warned[0]


@on_1_and_2_ranks
def test_accelerate_gathers_each_sample_once(job, ranks):
    for rank in job("accelerate", ranks):
        gathered = {name: sorted(found) for name, found in rank.items() if "gathering" in name}
        assert len(gathered) >= 4
        assert gathered == {name: list(range(21)) for name in gathered}


@on_1_and_2_ranks
def test_the_trainer_predicts_each_sample_once_and_in_order(job, ranks):
    for rank in job("transformers", ranks):
        predicted = [found for name, found in rank.items() if "predicting" in name]
        assert predicted == [[list(range(21))] * 2] * 5


@on_1_and_2_ranks
@pytest.mark.parametrize("kind", ["dataset", "stream", "mix"])
def test_the_trainer_resumes_with_another_batch_size(job, ranks, kind):
    steps = zip(*(rank[f"resized {kind}"] for rank in job("transformers", ranks)), strict=True)
    seen = [sample for step in steps for batch in step for sample in batch]
    assert [sorted(seen[at : at + 24]) for at in range(0, len(seen), 24)] == [list(range(24))] * 3


def test_a_stream_that_the_plain_trainer_cannot_resume_is_refused(job):
    assert "TrainerMixin" in job("transformers", 1)[0]["refusal"]
