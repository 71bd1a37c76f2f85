"""Data-parallel training that stops mid-epoch and resumes on another number of ranks.

    torchrun --standalone --nproc-per-node 2 examples/distributed.py WORK --stop-after 10
    torchrun --standalone --nproc-per-node 3 examples/distributed.py WORK

WORK receives a small dataset, the checkpoint, and a log of the samples that were trained on.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import recordio
from loader import DataLoader, RecordDataset, RecordStream

FIELDS = ("x", "y", "id")


def pack_points(folder: Path, count: int, seed: int) -> None:
    points = np.random.default_rng(seed).normal(size=(count, 8)).astype(np.float32)
    samples = [(x, int(x.sum() > 0), number) for number, x in enumerate(points)]
    recordio.pack(samples, folder, fields=FIELDS, shards=2)


def evaluate(model: nn.Module, folder: Path) -> tuple[int, int]:
    """How many samples are classified rightly, and how many counted: each exactly once."""
    dataset = RecordDataset(folder, FIELDS)
    totals = torch.zeros(2, dtype=torch.int64)
    with torch.no_grad():
        for (x, y, _), valid in DataLoader(dataset, 16, validity_mask=True, output="torch"):
            totals += torch.stack([(model(x).argmax(1) == y)[valid].sum(), valid.sum()])
    dist.all_reduce(totals)
    return int(totals[0]), int(totals[1])


def train(work: Path, epochs: int, stop_after: int | None) -> None:
    is_first = dist.get_rank() == 0
    if is_first and not (work / "test" / "index.json").exists():
        pack_points(work / "train", 1003, seed=0)
        pack_points(work / "test", 101, seed=1)
    dist.barrier()

    # The rank and the world size come from torch.distributed.
    stream = RecordStream(work / "train", FIELDS, shuffle=True)
    loader = DataLoader(stream, batch_size=16, num_workers=1, validity_mask=True, output="torch")
    model = nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.5)
    parts, checkpoint = {"model": model, "optimizer": optimizer, "loader": loader}, work / "last.pt"
    if checkpoint.exists():
        for name, state in torch.load(checkpoint).items():
            parts[name].load_state_dict(state)
    parallel = nn.parallel.DistributedDataParallel(model)

    steps = 0
    with open(work / f"seen-{dist.get_rank()}.jsonl", "a") as log:
        for epoch in range(loader.epoch, epochs):
            for (x, y, ids), valid in loader:
                optimizer.zero_grad()
                losses = nn.functional.cross_entropy(parallel(x), y, reduction="none")
                (losses * valid).mean().backward()
                optimizer.step()
                print(json.dumps({"epoch": epoch, "ids": ids[valid].tolist()}), file=log)
                steps += 1
                if steps == stop_after:
                    if is_first:  # The loader's state is the same on every rank.
                        torch.save({name: p.state_dict() for name, p in parts.items()}, checkpoint)
                        print(f"stopped in epoch {epoch} on {dist.get_world_size()} ranks")
                    return
    right, counted = evaluate(model, work / "test")
    if is_first:
        print(f"finished on {dist.get_world_size()} ranks: {right} of {counted} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--stop-after", type=int, help="save and stop after this many steps")
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    train(arguments.work, arguments.epochs, arguments.stop_after)
    dist.barrier()
    dist.destroy_process_group()
