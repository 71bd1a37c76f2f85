"""A seeded program written for release 0.2.0, which made batches.json and states.json with it.

Nothing in this folder ever changes: every later release must give these very batches.
"""

import hashlib
import itertools
from pathlib import Path

import numpy as np

import loader as L
from loader import transform as T

PHOTOS = Path(__file__).parents[1] / "v1" / "photos"
TOKENS = Path(__file__).parents[1] / "v2" / "tokens"
CHOSEN = Path(__file__).parents[1] / "v2" / "chosen_tokens"


def loaders(**world):
    """One for each kind of saved state, and for each new kind of batch."""
    tokens, chosen = L.RecordDataset(TOKENS), L.RecordDataset(CHOSEN)
    stream = L.RecordStream(TOKENS, shuffle=True, window=50)
    photos = L.RecordDataset(PHOTOS, ("encoded", "class/label"))
    rows = L.PackedSequences(tokens, "tokens", 16)
    whole = L.PackedSequences(tokens, "tokens", 4, split=False, overlong="split", pad_value=9)
    left = L.Collator(
        "pad", {"tokens": 9}, pad_side="left", pad_to_multiple_of=4, masks={"tokens": "mask"}
    )
    crop = T.RandomResizedCrop(24)
    erased = T.Compose([crop, T.RandomSolarize(128), T.RandomGrayscale(0.3), T.RandomErasing()])
    mix = T.RandomChoice([T.MixUp(num_classes=9), T.CutMix(num_classes=9)])
    weights = {0: [0.7, 0.3], 20: [1, 2]}

    def make(dataset, **options):
        sampling = {} if "sampler" in options else {"batch_size": 3, "shuffle": True}
        return L.DataLoader(dataset, seed=7, **sampling, **options, **world)

    return {
        "rows": make(rows),
        "whole documents": make(whole),
        "streamed rows": make(L.PackedSequences(stream, "tokens", 16)),
        "flattened": make(rows, collator=L.FlatteningCollator()),
        "buckets": make(
            tokens, sampler=L.BucketSampler(tokens, "tokens", max_tokens=40), collator=left
        ),
        "endless mix": make(L.MixedStream([stream, chosen], weights), collator=L.Collator("pad")),
        "mix": make(L.MixedDataset([tokens, chosen], [1, 3]), collator=L.Collator("pad")),
        "derived": make(L.RecordStream(CHOSEN), collator=L.Collator("pad")),
        "repeats": make(photos, sampler=L.RandomSampler(photos, 2, repeats=3), transform=crop),
        "recipe": make(photos, transform=erased, batch_transform=mix),
        "policy": make(
            photos, transform=T.Compose([crop, T.RandAugment(), T.TrivialAugmentWide()])
        ),
    }


def digest(batches):
    """Of at most 500 batches."""
    hasher = hashlib.sha256()
    for batch in itertools.islice(batches, 500):
        for value in batch.values() if isinstance(batch, dict) else batch:
            array = np.asarray(value)
            hasher.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return hasher.hexdigest()[:16]


def digests():
    return {name: [digest(loader), digest(loader)] for name, loader in loaders().items()}


def resumed(name, state):
    """What the last of three ranks gets from a state, and in the pass after that."""
    loader = loaders(world_size=3, rank=2)[name]
    loader.load_state_dict(state)
    return [digest(loader), digest(loader)]


def states():
    """Saved on two ranks, after one step of the second epoch."""
    saved = {}
    for name, loader in loaders(world_size=2, rank=0).items():
        loader.set_epoch(1)
        next(iter(loader))
        saved[name] = {"state": loader.state_dict(), "then": resumed(name, loader.state_dict())}
    return saved
