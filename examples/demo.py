"""Draws a folder of shapes, packs it with the command line, and trains a NumPy classifier on it.

python examples/demo.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from loader import DataLoader, RecordDataset, RecordStream
from loader.transform import (
    Compose,
    Normalize,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    ToMode,
)

SHAPES = ("circle", "cross", "square", "triangle")
FIELDS = ("encoded", "class/label")
SIDE = 24


def draw_shape(shape: str, rng: np.random.Generator) -> np.ndarray:
    image = rng.integers(0, 70, (128, 128, 3), np.uint8)
    color = rng.integers(140, 256, 3).tolist()
    (x, y), reach = rng.integers(56, 73, 2).tolist(), int(rng.integers(30, 46))
    if shape == "circle":
        cv2.circle(image, (x, y), reach, color, -1)
    elif shape == "square":
        cv2.rectangle(image, (x - reach, y - reach), (x + reach, y + reach), color, -1)
    elif shape == "cross":
        cv2.drawMarker(image, (x, y), color, cv2.MARKER_CROSS, 2 * reach, 14)
    else:
        corners = [(x, y - reach), (x - reach, y + reach), (x + reach, y + reach)]
        cv2.fillPoly(image, [np.array(corners, np.int32)], color)
    return image


def draw_folder(folder: Path, per_class: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True)
        for number in range(per_class):
            cv2.imwrite(str(folder / shape / f"{number}.jpg"), draw_shape(shape, rng))


class Classifier:
    """One hidden layer, trained by gradient descent on the cross-entropy."""

    def __init__(self, inputs: int, classes: int) -> None:
        rng = np.random.default_rng(0)
        self.first = rng.normal(0, inputs**-0.5, (inputs, 64)).astype(np.float32)
        self.second = rng.normal(0, 64**-0.5, (64, classes)).astype(np.float32)

    def forward(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hidden = np.maximum(images.reshape(len(images), -1) @ self.first, 0)
        return hidden, hidden @ self.second

    def learn(self, images: np.ndarray, labels: np.ndarray, rate: float) -> None:
        hidden, scores = self.forward(images)
        error = np.exp(scores - scores.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(labels)), labels] -= 1
        error *= rate / len(labels)
        self.first -= images.reshape(len(images), -1).T @ (error @ self.second.T * (hidden > 0))
        self.second -= hidden.T @ error


def main(work: Path) -> None:
    for split, per_class, seed in (("train", 500, 0), ("test", 100, 1)):
        images, packed = work / f"{split}-images", work / split
        draw_folder(images, per_class, seed)
        command = ["pack", "images", str(images), str(packed), "--shards", "4"]
        print("$ recordio", *command, flush=True)
        subprocess.run([sys.executable, "-m", "recordio_tools", *command], check=True)

    finish = [Normalize(mean=80, std=70), ToMode("CHW")]
    augment = Compose([RandomResizedCrop(SIDE, (0.8, 1.0)), RandomHorizontalFlip(), *finish])
    stream = RecordStream(work / "train", FIELDS, shuffle=True)
    train = DataLoader(stream, batch_size=50, transform=augment, num_workers=2)
    held_out = RecordDataset(work / "test", FIELDS)
    test = DataLoader(held_out, batch_size=100, transform=Compose([Resize(SIDE), *finish]))

    model = Classifier(3 * SIDE * SIDE, len(stream.classes))
    start = time.perf_counter()
    for _ in range(8):
        for images, labels in train:
            model.learn(images, labels, rate=0.05)
    speed = train.stats()["samples"] / (time.perf_counter() - start)

    right = sum((model.forward(images)[1].argmax(1) == labels).sum() for images, labels in test)
    print(f"accuracy on {len(held_out)} held-out images: {right / len(held_out):.1%}")
    print(f"training speed: {speed:,.0f} images per second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
