"""The folders of photos that the workloads read, each made once from the given folder."""

from pathlib import Path

import cv2
import numpy as np

MOSAICS, TILES_A_SIDE, TILE_SIZE = 32, 8, (500, 375)


def save(path: Path, pixels: np.ndarray, quality: int) -> None:
    """As a JPEG with OpenCV's default sampling, which is 4:2:0."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1])


def repeated(images: Path, work: Path, times: int) -> Path:
    """Links that repeat the folder, so that an epoch is long beside a loader's start-up."""
    folder = work / f"{images.name}-x{times}"
    for path in sorted(images.glob("*/*")):
        (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            link = folder / path.parent.name / f"{copy}-{path.name}"
            if not link.is_symlink():
                link.symlink_to(path.resolve())
    return folder


def recompressed(images: Path, work: Path) -> Path:
    """The photos as the web has them."""
    folder = work / f"{images.name}-web"
    for path in images.glob("*/*"):
        if not (copy := folder / path.relative_to(images)).exists():
            save(copy, cv2.imread(str(path)), quality=75)
    return folder


def mosaics(images: Path, work: Path) -> Path:
    """Pictures of 12 megapixels, with the detail that an enlarged photo would lack."""
    folder, paths = work / f"{images.name}-mosaics", sorted(images.glob("*/*"))
    for number in range(MOSAICS):
        if not (mosaic := folder / f"class{number % 2}" / f"{number}.jpg").exists():
            grid = np.random.default_rng(number).choice(paths, (TILES_A_SIDE, TILES_A_SIDE))
            rows = [[cv2.resize(cv2.imread(str(path)), TILE_SIZE) for path in row] for row in grid]
            save(mosaic, np.vstack([np.hstack(row) for row in rows]), quality=90)
    return folder


def photos_for(workload: str, images: Path, work: Path, times: int) -> Path:
    derive = {"web": recompressed, "large": mosaics, "large_reduced": mosaics}.get(workload)
    return repeated(derive(images, work) if derive else images, work, times)
