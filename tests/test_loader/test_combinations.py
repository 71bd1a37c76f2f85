"""The features together. Whatever is combined, each sample comes once, the ranks take equal steps,
and the batches depend on neither the workers, nor the data's place, nor an interruption.

RECORDIO_COMBINATIONS=FIRST:END tries other seeds than the usual few.
"""

import contextlib
import itertools
import json
import os
import random
import shutil
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
from remote_proxy import FolderServer
from shard_files import flip, frame_offsets

import loader
import recordio
from loader import (
    BucketSampler,
    Collator,
    DataLoader,
    MixedDataset,
    MixedStream,
    PackedSequences,
    RecordDataset,
    RecordStream,
)

pytest_plugins = ["remote_fixtures"]

SEEDS = range(*map(int, os.environ.get("RECORDIO_COMBINATIONS", "0:40").split(":")))
LONGEST, STEP = 30, 100  # Token t belongs to document t // STEP, and 0 is padding.
WORKERS = [
    {},
    {},
    {"num_workers": 2, "worker_type": "thread"},
    {"num_workers": 2, "worker_type": "process"},
]


def tokens_of(document, length):
    return np.arange(document * STEP, document * STEP + length, dtype=np.uint32)


@dataclass
class Member:
    """A dataset under `clean`, and under `damaged` with a flipped bit in some records."""

    name: str
    documents: list  # The tokens of each, in the order of the dataset's records.
    broken: set
    is_stream: bool


def make_member(draw, root, number):
    first, base = 1 + 1000 * number, root / "clean" / f"base{number}"
    documents = [
        tokens_of(first + at, draw.randint(1, LONGEST)) for at in range(draw.randint(1, 70))
    ]
    records = [{"input_ids": it, "loss_mask": it % 2 == 1} for it in documents]
    shards = draw.randint(1, min(5, len(records)))
    recordio.pack(
        records, base, shuffle=False, shards=shards, compression=draw.choice([None, None, "lz4"])
    )
    name, kept = base.name, documents
    if draw.random() < 0.5:
        keep = draw.sample(range(len(documents)), draw.randint(1, len(documents)))
        keep = sorted(keep) if draw.random() < 0.5 else keep
        name, kept = f"derived{number}", [documents[at] for at in keep]
        columns = {"loss_mask": [it % 2 == 1 for it in kept]} if draw.random() < 0.5 else None
        recordio.derive(base, root / "clean" / name, keep=keep, columns=columns)
    for own in {base.name, name}:
        shutil.copytree(root / "clean" / own, root / "damaged" / own)
    parts = sorted((root / "damaged" / base.name).glob("part-?????"))
    frames = [(part, offset) for part in parts for offset in frame_offsets(part)[:-1]]
    broken = draw.sample(range(len(documents)), min(draw.randint(1, 3), len(kept) // 12))
    for at in broken:
        flip(frames[at][0], frames[at][1] + draw.randint(8, 30))
    return Member(name, kept, {first + at for at in broken}, draw.random() < 0.5)


def with_noise(sample):
    """Reads any lazy value, and draws a number as an augmentation would."""
    return {
        **{key: np.asarray(it) for key, it in sample.items()},
        "noise": loader.rng().integers(1 << 40),
    }


@dataclass
class Job:
    place: str
    members: list
    form: str  # "records", "lazy", "split", "whole" or "buckets".
    mix: type | None
    weights: list
    size: int  # Of a row, and of a budget.
    batch_size: int
    is_noisy: bool
    seed: int
    cache: object
    workers: dict

    def opened(self, member):
        path = f"{self.place}/{member.name}"
        may_stream = self.form not in ("lazy", "buckets") and (
            self.mix is not MixedDataset or self.is_packed
        )
        if member.is_stream and may_stream:
            dataset = RecordStream(path, shuffle=True, window=9, cache_dir=self.cache)
        else:
            dataset = RecordDataset(path, lazy=["input_ids"] if self.form == "lazy" else ())
        if not self.is_packed:
            return dataset
        return PackedSequences(
            dataset, "input_ids", self.size, split=self.form == "split", overlong="split"
        )

    @property
    def is_packed(self):
        return self.form in ("split", "whole")

    def loader(self, ranks, rank):
        members = list(map(self.opened, self.members))
        dataset = self.mix(members, self.weights) if self.mix else members[0]
        options = {"batch_size": self.batch_size, "shuffle": True}
        if self.form == "buckets":
            dataset = sum(members[1:], members[0])
            options = {
                "sampler": BucketSampler(dataset, "input_ids", max_tokens=LONGEST + 3 * self.size)
            }
        options |= {
            "transform": with_noise if self.is_noisy else None,
            "collator": Collator(None if self.is_packed else "pad"),
        }
        options |= {"on_error": "skip", "validity_mask": True, "seed": self.seed, **self.workers}
        return DataLoader(dataset, world_size=ranks, rank=rank, **options)

    def run(self, ranks, steps, state=None):
        """Each rank's batches, and the state after them."""
        batches, states = [], []
        for rank in range(ranks):
            with self.loader(ranks, rank) as own:
                if state:
                    own.load_state_dict(json.loads(json.dumps(state)))
                batches.append([samples_in(*step) for step in itertools.islice(own, steps)])
                states.append(own.state_dict())
        assert len(set(map(len, batches))) == 1, "the ranks took unequal steps"
        assert all(state == states[0] for state in states)
        return batches, states[0]


def samples_in(batch, valid):
    """Each one's tokens and noise, once its other fields are seen to belong to those tokens."""
    ids = batch["input_ids"]
    assert np.array_equal(batch["loss_mask"], ids % 2 == 1)
    if "labels" in batch:
        is_label = batch["loss_mask"] & (batch["position_ids"] > 0)
        assert np.array_equal(batch["labels"], np.where(is_label, ids, -100))
    noise = batch.get("noise", np.zeros(len(ids)))
    return [(tuple(ids[at][ids[at] > 0].tolist()), noise[at]) for at in np.flatnonzero(valid)]


def flat(by_rank):
    return [sample for batches in by_rank for batch in batches for sample in batch]


def check_once_each(job, samples):
    """Within each member, no token has come more than once more often than another."""
    counts = Counter(token for tokens, _ in samples for token in tokens)
    for member in job.members:
        times = {counts.pop(token, 0) for token in np.concatenate(member.documents).tolist()}
        assert max(times) - min(times) <= 1 if job.mix else times == {1}
    assert not counts


def draw_job(draw, root):
    form = draw.choice(["records", "lazy", "split", "whole", "buckets"])
    mix = None if form == "buckets" else draw.choice([None, MixedDataset, MixedStream])
    count = draw.randint(1, 3) if mix or form == "buckets" else 1
    members = [make_member(draw, root, number) for number in range(count)]
    weights, sizes = (
        [draw.randint(1, 5) for _ in members],
        (draw.randint(4, 40), draw.randint(1, 6)),
    )
    is_noisy = form == "lazy" or draw.random() < 0.4
    return Job(
        str(root / "clean"),
        members,
        form,
        mix,
        weights,
        *sizes,
        is_noisy,
        draw.randrange(99),
        root / "cache",
        {},
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_any_combination_keeps_the_promise(seed, tmp_path, request):
    draw = random.Random(seed)
    plain = draw_job(draw, tmp_path)
    is_endless, copy = plain.mix is MixedStream, draw.choice(["clean", "damaged"])
    local = replace(plain, place=str(tmp_path / copy))
    with contextlib.ExitStack() as stack:
        job = local
        if seed % 3 == 0:
            request.getfixturevalue("remote_extra")
            job = replace(job, place=f"{stack.enter_context(FolderServer(tmp_path)).url}/{copy}")
        legs = [(draw.randint(1, 4), draw.randint(0, 4)) for _ in range(draw.randint(0, 3))]
        seen, state = [], None
        for ranks, steps in [*legs, (draw.randint(1, 4), 8 if is_endless else None)]:
            if state and (state["at_end"] or state["epoch"]):
                break
            batches, after = replace(job, workers=draw.choice(WORKERS)).run(ranks, steps, state)
            # The same steps, from disk and with no workers, then the rest after an interruption.
            head, between = local.run(ranks, len(batches[0]) // 2, state)
            tail, _ = local.run(ranks, len(batches[0]) - len(head[0]), between)
            assert [first + second for first, second in zip(head, tail, strict=True)] == batches
            seen, state = seen + flat(batches), after

    total = sum(count for _, count in state["taken"]) if is_endless else None
    expected = flat(replace(plain, batch_size=1).run(1, total)[0])
    check_once_each(plain, expected)
    broken = set().union(*(member.broken for member in plain.members if copy == "damaged"))
    sound = [it for it in expected if not broken & {token // STEP for token in it[0]}]
    assert sorted(seen) == sorted(sound)
