"""Fine-tunes a pretrained ResNet-18 with DeiT's recipe of augmentation and mixing.

    pip install timm
    python examples/finetune_deit.py PHOTOS [--epochs 3] [--size 224]

PHOTOS has a folder for each class. A fifth of each class is held out. The model is downloaded from
Hugging Face.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import timm
import torch

from loader import DataLoader, RandomSampler, RecordDataset
from loader import transform as T

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FIELDS = "encoded", "class/label"


def loaders(work: Path, size: int) -> tuple[DataLoader, DataLoader]:
    train, held_out = RecordDataset(work / "train", FIELDS), RecordDataset(work / "val", FIELDS)
    smooth, finish = (
        {"interpolation": "bicubic", "antialias": True},
        [T.ToTensor(), T.Normalize(MEAN, STD)],
    )
    augment = [
        T.RandomResizedCrop(size, **smooth),
        T.RandomHorizontalFlip(),
        T.RandAugment.from_timm("rand-m9-mstd0.5-inc1", interpolation="bicubic"),
        *finish,
        T.RandomErasing(0.25, value="random"),
    ]
    mixing = {"num_classes": len(train.classes), "label_smoothing": 0.1, "partner": "reverse"}
    mix = T.RandomChoice([T.MixUp(alpha=0.8, **mixing), T.CutMix(alpha=1.0, **mixing)])
    evaluate = [T.Resize(round(size / 0.875), **smooth), T.CenterCrop(size), *finish]
    sampler = RandomSampler(train, batch_size=32, drop_last=True, repeats=3)
    options = {"num_workers": 2, "output": "torch"}
    return (
        DataLoader(train, sampler, transform=T.Compose(augment), batch_transform=mix, **options),
        DataLoader(held_out, batch_size=64, transform=T.Compose(evaluate), **options),
    )


def main(options: argparse.Namespace, work: Path) -> None:
    recordio = sys.executable, "-m", "recordio_tools"
    subprocess.run([*recordio, "pack", "images", options.photos, work / "all"], check=True)
    shares = "train=0.8", "val=0.2", "--stratify=class/label"
    subprocess.run([*recordio, "split", "all", *shares], cwd=work, check=True)
    train, held_out = loaders(work, options.size)

    torch.manual_seed(0)
    classes = len(held_out.dataset.classes)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05)
    for epoch in range(options.epochs):
        model.train()
        for images, shares in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), shares).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            right = sum(int((model(x).argmax(1) == labels).sum()) for x, labels in held_out)
        print(f"epoch {epoch}: held-out accuracy {right / len(held_out.dataset):.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=224)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
