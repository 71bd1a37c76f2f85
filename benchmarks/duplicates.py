"""What `recordio duplicates` finds among changed copies of some photos, and what it wrongly flags.

python benchmarks/duplicates.py --images PHOTOS
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

import recordio


def saved(pixels: np.ndarray, quality: int = 90) -> bytes:
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def scaled(pixels: np.ndarray, factor: float, method: int = cv2.INTER_AREA) -> np.ndarray:
    return cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method)


def cropped(pixels: np.ndarray, share: float) -> np.ndarray:
    top, left = (round(side * share / 2) for side in pixels.shape[:2])
    return pixels[top : len(pixels) - top, left : pixels.shape[1] - left]


CHANGES = {
    "JPEG of quality 75": lambda pixels: saved(pixels, 75),
    "JPEG of quality 20": lambda pixels: saved(pixels, 20),
    "Half the size": lambda pixels: saved(scaled(pixels, 0.5)),
    "Twice the size": lambda pixels: saved(scaled(pixels, 2, cv2.INTER_CUBIC)),
    "Squeezed to 224 x 224, with no antialiasing": lambda it: saved(cv2.resize(it, (224, 224))),
    "A longer side of 96, at quality 50": lambda it: saved(scaled(it, 96 / max(it.shape)), 50),
    "Cropped by 2%": lambda pixels: saved(cropped(pixels, 0.02)),
    "Cropped by 10%": lambda pixels: saved(cropped(pixels, 0.1)),
    "Mirrored": lambda pixels: saved(pixels[:, ::-1]),
}


def pairs(work: Path, *datasets: str) -> list[tuple[int, int]]:
    command = [Path(sys.executable).with_name("recordio"), "duplicates", *datasets, "--overwrite"]
    subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
    with open(work / "duplicates.csv", encoding="utf-8-sig") as file:
        return [(int(row["record"]), int(row["copy_of"])) for row in csv.DictReader(file)]


def pack(files: Iterable[bytes], folder: Path) -> None:
    recordio.pack(({"image": recordio.Image(file)} for file in files), folder)


def quarters(pixels: np.ndarray) -> list[bytes]:
    return [saved(it) for half in np.array_split(pixels, 2) for it in np.array_split(half, 2, 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, required=True, help="a folder of class folders")
    files = [path.read_bytes() for path in sorted(parser.parse_args().images.glob("*/*"))]
    photos = [recordio.Image(file).decode("BGR") for file in files]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pack(files, work / "photos")
        pack((file for change in CHANGES.values() for file in map(change, photos)), work / "copies")
        found = [
            (*divmod(copy, len(files)), photo) for copy, photo in pairs(work, "copies", "photos")
        ]
        print(
            f"| Copies of {len(files)} photos | Found | Matched with another photo |\n|---|--:|--:|"
        )
        for number, name in enumerate(CHANGES):
            are_right = [own == photo for change, own, photo in found if change == number]
            print(f"| {name} | {sum(are_right)} | {are_right.count(False)} |")
        pack(
            [*files, *(quarter for photo in photos for quarter in quarters(photo))], work / "others"
        )
        print(f"Among the photos and their quarters, {len(pairs(work, 'others'))} were flagged.")


if __name__ == "__main__":
    main()
