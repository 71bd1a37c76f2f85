"""Packs MNIST into shards, and trains a small PyTorch CNN from them.

    python examples/pytorch_mnist.py FOLDER

FOLDER holds t10k-images-idx3-ubyte.gz and t10k-labels-idx1-ubyte.gz. Of those 10,000 digits,
the first 8,000 train the network and the last 2,000 are held out.
"""

import sys
import tempfile

import torch
from torch import nn

import recordio
from loader import DataLoader, RecordDataset, Subset
from loader.dataset import MNIST
from loader.transform import Compose, Normalize, RandomCrop, ToTensor

EPOCHS = 3


def main(source: str, packed: str) -> None:
    digits = MNIST(source, train=False, download=False)
    recordio.pack(digits, packed, fields=("image", "label"), shards=4)
    records = RecordDataset(packed, fields=("image", "label"))

    finish = [ToTensor(), Normalize(0.13, 0.31)]
    train = DataLoader(
        Subset(records, range(8000)),
        batch_size=64,
        shuffle=True,
        transform=Compose([RandomCrop(28, padding_size=1), *finish]),
        num_workers=1,
        output="torch",
    )
    held_out = Subset(records, range(8000, 10000))
    test = DataLoader(held_out, batch_size=500, transform=Compose(finish), output="torch")

    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 4 * 4, 10)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for epoch in range(EPOCHS):
        for images, labels in train:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        with torch.no_grad():
            right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in test)
        print(f"epoch {epoch}: held-out accuracy {right / len(held_out):.2%}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], folder)
