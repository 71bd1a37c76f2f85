"""Loads random clips of videos, reading only those parts, and augments each clip's frames alike.

    pip install av
    python examples/video_clips.py

The videos are generated. In each, the red of a frame is its number, and the green is the label.
"""

import io
import itertools
import tempfile

import av
import numpy as np

import loader
import recordio
from loader.transform import Compose, RandomHorizontalFlip, RandomResizedCrop, ToMode

FRAMES, CLIP, RATE = 240, 8, 24


def video(label: int) -> dict[str, object]:
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("mpeg4", RATE, width=160, height=120, bit_rate=2_000_000)
        pixels = np.random.default_rng(label).integers(0, 64, (120, 160, 3), np.uint8)
        for number in range(FRAMES):
            pixels[..., :2] = number, 60 * label
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return {"video": file.getvalue(), "label": label}


def random_clip(sample: tuple[io.BufferedIOBase, int]) -> tuple[np.ndarray, int, int]:
    file, label = sample
    with av.open(file, "r") as container:
        stream = container.streams.video[0]
        first = int(loader.rng().integers(stream.frames - CLIP + 1))
        start = int(first / stream.average_rate / stream.time_base)
        container.seek(start, stream=stream)  # To the key frame before it.
        frames = (frame for frame in container.decode(stream) if frame.pts >= start)
        clip = [frame.to_ndarray(format="rgb24") for frame in itertools.islice(frames, CLIP)]
    return np.stack(clip), label, first


def main(folder: str) -> None:
    recordio.pack(map(video, range(4)), folder)
    dataset = loader.RecordDataset(folder, fields=("video", "label"), lazy=("video",))
    steps = Compose([random_clip, RandomResizedCrop(64), RandomHorizontalFlip(), ToMode("CHW")])
    batches = loader.DataLoader(dataset, batch_size=2, shuffle=True, transform=steps, num_workers=2)
    for clips, labels, firsts in batches:
        for clip, label, first in zip(clips, labels, firsts, strict=True):
            red = clip[0, 0].mean()
            print(f"video {label} from frame {first}: shape {clip.shape}, red {red:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
