"""Epochs with abandoned iterators and killed workers, checking that nothing leaks or goes missing.

    python tests/support/soak.py thread|process [SECONDS]

test_workers.py runs a few rounds of it.
"""

import gc
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from samples import IMAGE_FIELDS, pack_images, training_transform

from loader import DataLoader, RecordDataset, RecordStream

RECORDS = 60


def workers():
    children = psutil.Process().children()
    return [child for child in children if "resource_tracker" not in " ".join(child.cmdline())]


def usage():
    gc.collect()
    process = psutil.Process()
    family = [process, *workers()]
    shared = [m.size for m in process.memory_maps(False) if m.perms.endswith("s")]
    return {
        "processes": len(family),
        "threads": sum(member.num_threads() for member in family),
        "descriptors": process.num_fds(),
        "shared MB": sum(shared) // 10**6,
        "private MB": sum(member.memory_full_info().uss for member in family) // 10**6,
    }


def whole_epoch(loader):
    assert sorted(n for _, labels in loader for n in labels.tolist()) == list(range(RECORDS))


def abandoned_epoch(loader, rng):
    batches = iter(loader)
    for _ in range(rng.randrange(len(loader))):
        next(batches)


def killed_and_resumed_epoch(loader, rng):
    loader.close()
    others = workers()
    batches = iter(loader)
    seen = [n for _ in range(rng.randrange(4)) for n in next(batches)[1].tolist()]
    rng.choice([worker for worker in workers() if worker not in others]).kill()
    with pytest.raises(RuntimeError, match="killed by signal 9"):
        for _, labels in batches:
            seen += labels.tolist()
    loader.load_state_dict(loader.state_dict())
    seen += [n for _, labels in loader for n in labels.tolist()]
    assert sorted(seen) == list(range(RECORDS))


def rounds(folder, worker_type):
    """Yields after each round, with both loaders' workers just through a whole epoch."""
    rng = random.Random(0)
    pack_images(folder, RECORDS)
    options = {"transform": training_transform(96), "num_workers": 2, "worker_type": worker_type}
    datasets = RecordDataset(folder, IMAGE_FIELDS), RecordStream(folder, IMAGE_FIELDS)
    loaders = [DataLoader(dataset, batch_size=4, shuffle=True, **options) for dataset in datasets]
    with loaders[0], loaders[1]:
        while True:
            for loader in loaders:
                abandoned_epoch(loader, rng)
                if worker_type == "process":
                    killed_and_resumed_epoch(loader, rng)
                whole_epoch(loader)
            yield


def main(worker_type, seconds=600):
    start, reports = time.monotonic(), []
    with tempfile.TemporaryDirectory() as folder:
        for number, _ in enumerate(rounds(Path(folder), worker_type), 1):
            elapsed = time.monotonic() - start
            if elapsed >= (len(reports) + 1) * float(seconds) / 10:
                reports.append(usage())
                print(f"{elapsed:.0f} s, {number} rounds: {reports[-1]}", flush=True)
            if len(reports) == 10:
                break
    for name in reports[0]:
        early, late = (max(r[name] for r in half) for half in (reports[:5], reports[5:]))
        assert late <= early * 1.1, f"{name} grew from {early} to {late}"


if __name__ == "__main__":
    main(*sys.argv[1:])
