"""Loads random two-second segments of long recordings, and reads only those parts of the files.

    pip install soundfile
    python examples/audio_segments.py

The recordings are generated. In each, a tone rises with time from a pitch that is the label.
"""

import io
import tempfile

import numpy as np
import soundfile

import loader
import recordio

RATE, SECONDS, SEGMENT = 16_000, 120, 2 * 16_000


def recording(label: int) -> dict[str, object]:
    time = np.arange(SECONDS * RATE) / RATE
    tone = 0.5 * np.sin(2 * np.pi * (500 * (1 + label) + time) * time)
    soundfile.write(file := io.BytesIO(), tone, RATE, format="FLAC" if label % 2 else "WAV")
    return {"audio": file.getvalue(), "label": label}


def random_segment(sample: tuple[io.BufferedIOBase, int]) -> tuple[np.ndarray, int, float]:
    file, label = sample
    with soundfile.SoundFile(file) as sound:
        start = sound.seek(loader.rng().integers(sound.frames - SEGMENT + 1))
        return sound.read(SEGMENT, dtype="float32"), label, start / RATE


def main(folder: str) -> None:
    recordio.pack(map(recording, range(4)), folder)
    dataset = loader.RecordDataset(folder, fields=("audio", "label"), lazy=("audio",))
    batches = loader.DataLoader(
        dataset, batch_size=4, shuffle=True, transform=random_segment, num_workers=2
    )
    for _ in range(2):
        for segments, labels, starts in batches:
            pitches = abs(np.fft.rfft(segments)).argmax(1) * RATE / SEGMENT
            for label, start, pitch in zip(labels, starts, pitches, strict=True):
                print(f"recording {label} at {start:.1f} s: {pitch:.0f} Hz")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
