"""Measures one loader on one workload, and prints one JSON line. compare.py runs them all.

    python benchmarks/measure.py LOADER WORKLOAD --images DIR --work DIR

It runs under any interpreter that has NumPy and that one loader.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contenders import cropping, formats, native, ours, plain, pytorch, recipes
from contenders.job import SIZE, SMALL_SHAPE, Epoch, Job, Pair, Read
from contenders.plain import PythonDataset

# No version checks, telemetry or cloud credential look-ups.
QUIET = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "OTEL_SDK_DISABLED": "true",
}

TRAINING_PEERS = {
    "opencv_loop": plain.opencv_loop,
    "grain": formats.grain_epochs,
    "tfdata": cropping.tfdata_epochs,
    "tfdata_fast": partial(cropping.tfdata_epochs, dct="INTEGER_FAST"),
    "turboloader": cropping.turboloader_train,
    "torch_cv2": pytorch.torch_cv2,
    "dali_noaa": partial(native.dali_train, antialias=False),
}
TORCHVISION_RECIPES = {
    "torch_v2": recipes.torchvision_epochs,
    "torch_v2_pillow": partial(recipes.torchvision_epochs, on_tensors=False),
}
PEERS: dict[str, dict[str, Callable[[Job], Any]]] = {
    "train": {
        "recordio": ours.epochs,
        "recordio_stream": partial(ours.epochs, stream=True),
        "recordio_oneflow": ours.oneflow_epochs,
        "recordio_processes": partial(ours.epochs, worker_type="process"),
        "recordio_wrapped": partial(ours.epochs, wrapped=True),
        "recordio_wrapped_threads": partial(ours.epochs, wrapped=True, worker_type="thread"),
        "recordio_derived": partial(ours.epochs, is_derived=True),
        "recordio_mixed": partial(ours.epochs, is_mixed=True),
        "recordio_batch_transform": partial(ours.epochs, batch_transform=tuple),
        **TRAINING_PEERS,
        "oneflow": native.oneflow_epochs,
        "ffcv": partial(native.ffcv_train, original=False),
        "ffcv_orig": partial(native.ffcv_train, original=True),
        "torch": pytorch.torch_train,
    },
    "antialias": {
        "recordio": partial(ours.epochs, antialias=True),
        "torch": pytorch.torch_train,
        "torch_v2": pytorch.torch_v2,
        "tfdata": partial(cropping.tfdata_epochs, antialias=True),
        "turboloader": partial(cropping.turboloader_train, antialias=True),
        "webdataset": formats.webdataset_epochs,
        "dali": partial(native.dali_train, antialias=True),
        "spdl": native.spdl_train,
        "litdata": formats.litdata_epochs,
        "mosaic": formats.mosaic_epochs,
    },
    "bicubic": {
        "recordio": partial(ours.epochs, antialias=True),
        "torch": pytorch.torch_train,
        "torch_v2": pytorch.torch_v2,
        "tfdata": partial(cropping.tfdata_epochs, antialias=True),
        "dali": partial(native.dali_train, antialias=True),
    },
    "deit": {
        "recordio": recipes.our_epochs,
        "timm": recipes.timm_epochs,
        "dali": recipes.dali_epochs,
    },
    "trivial": {"recordio": recipes.our_epochs, **TORCHVISION_RECIPES, "dali": recipes.dali_epochs},
    "dino": {
        "recordio": recipes.our_epochs,
        **TORCHVISION_RECIPES,
        "albumentations": recipes.albumentations_dino,
    },
    "web": {"recordio": ours.epochs, **TRAINING_PEERS},
    "eval": {
        "recordio": ours.epochs,
        "opencv_loop": plain.opencv_loop,
        "grain": formats.grain_epochs,
        "tfdata": cropping.tfdata_epochs,
        "torch_cv2": pytorch.torch_cv2,
        "oneflow": native.oneflow_epochs,
        "dali_noaa": partial(native.dali_train, antialias=False),
        "ffcv": partial(native.ffcv_train, original=False),
    },
    "large": {"recordio": ours.epochs, "grain": formats.grain_epochs},
    "large_reduced": {"recordio": ours.epochs},
    "decode": {"recordio": ours.whole_photos, "imdecode": plain.imdecode},
    "raw": {"recordio": ours.epochs, "ffcv": partial(native.ffcv_train, original=False)},
    "raw_uint8": {"recordio": ours.epochs, "ffcv": partial(native.ffcv_train, original=False)},
    "small": {
        "recordio": ours.epochs,
        "recordio_no_workers": partial(ours.epochs, num_workers=0),
        "numpy": plain.numpy_small,
        "ffcv": native.ffcv_small,
        "torch": pytorch.torch_small,
        "oneflow": native.oneflow_epochs,
        "grain": formats.grain_epochs,
        "litdata": formats.litdata_epochs,
    },
    "random": {
        "recordio": ours.random_reads,
        "recordio_unverified": partial(ours.random_reads, verify=False),
        "recordio_bytes": partial(ours.random_reads, copies=True),
        "pread": plain.pread_random,
        "array_record": formats.array_record_random,
        "granular": formats.granular_random,
        "mosaic": formats.mosaic_random,
        "litdata": formats.litdata_random,
        "tfrecord": plain.tfrecord_random,
    },
    "python": {"recordio": ours.python_epochs, "torch": pytorch.torch_python},
    "sequential": {"recordio": ours.sequential, "plain_read": plain.plain_read},
    "pack": {"recordio": ours.packing},
    "remote": {"recordio": ours.first_epochs, "recordio_local": ours.local_epochs},
}


def require(condition: object, problem: str) -> None:
    if not condition:
        raise SystemExit(f"wrong output: {problem}")


def check_batch(job: Job, batch: Pair) -> None:
    if job.workload in ("python", "sequential", "decode", "pack"):
        return
    data = np.ascontiguousarray(batch[0][0]) if job.workload == "dino" else np.asarray(batch[0])
    labels = np.asarray(batch[1]).reshape(len(data), -1)[:, 0]
    shapes = [SMALL_SHAPE] if job.small else [(3, SIZE, SIZE), (SIZE, SIZE, 3)]
    dtype = np.uint8 if job.small or job.keeps_bytes else np.float32
    require(len(data) == len(labels) and data.shape[1:] in shapes, f"shape {data.shape}")
    require(data.dtype == dtype and data.flags.c_contiguous, f"{data.dtype}, {data.strides}")
    if job.small:
        require(np.array_equal(data, job.arrays[labels]), "arrays don't match their labels")
    elif not job.keeps_bytes:
        require(abs(data.mean()) < 1 and 0.5 < data.std() < 2, "not normalised")


def rate(job: Job, run_epoch: Callable[[], int], seconds: float) -> float:
    """Samples per second over whole epochs that last at least `seconds` together."""
    count, start, job.untimed_seconds = 0, time.perf_counter(), 0
    while True:
        count += run_epoch()
        elapsed = time.perf_counter() - start - job.untimed_seconds
        if elapsed >= seconds:
            return count / elapsed


def measure_batches(job: Job, epoch: Epoch, seconds: float) -> float:
    """Check the first batch, drain the rest of a warm-up epoch, and start the clock at once.

    The consumer never pauses after that first batch, so prefetch queues are as empty when the
    clock starts as when it stops. Only samples that were delivered are counted.
    """
    count = 0
    for batch in epoch():
        if not count:
            check_batch(job, batch)
        count += len(batch[1])
    size = len(PythonDataset() if job.workload == "python" else job)
    require(size <= count < size + job.batch, f"{count} samples in an epoch")
    return rate(job, lambda: sum(len(labels) for _, labels in epoch()), seconds)


def measure_reads(job: Job, read: Read, seconds: float) -> float:
    rng = np.random.default_rng(0)

    def run_epoch() -> int:
        for index in rng.permutation(len(job)).tolist():
            read(index)
        return len(job)

    for index in range(len(job)):  # The warm-up epoch checks every record.
        data, label = read(index)
        require((bytes(data), label) == job[index], f"record {index} differs from its source")
    return rate(job, run_epoch, seconds)


def peak_megabytes() -> int:
    """The most memory that this process has held, less the files that it maps. Needs Linux."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak, mapped = (int(status[name].split()[0]) for name in ("VmHWM", "RssFile"))
    return round((peak - mapped) * 1024 / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure one data loader on one workload.")
    parser.add_argument("peer")
    parser.add_argument("workload", choices=PEERS)
    parser.add_argument("--images", type=Path, required=True, help="<class>/<name>.JPEG folder")
    parser.add_argument("--work", type=Path, required=True, help="cache for the packed data")
    parser.add_argument("--seconds", type=float, default=6.0, help="least time to measure for")
    parser.add_argument("--records", type=int, default=200_000, help="size of the small workload")
    args = parser.parse_args()
    peers = PEERS[args.workload]
    if args.peer not in peers:
        parser.error(f"peers for {args.workload}: {', '.join(peers)}")

    os.environ.update(QUIET)
    # Peers and their workers print progress; keep the real stdout for the result alone.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as out, contextlib.ExitStack() as cleanup:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        job = Job(args.workload, args.images.resolve(), args.work.resolve(), args.records, cleanup)
        measure: Any = measure_reads if args.workload == "random" else measure_batches
        per_second = measure(job, peers[args.peer](job), args.seconds)
        result = {
            "peer": args.peer,
            "workload": args.workload,
            "per_second": round(per_second, 1),
            "pack_seconds": round(job.pack_seconds, 2),
            "bytes": job.pack_bytes,
        }
        if job.large and sys.platform == "linux":
            result["peak_megabytes"] = peak_megabytes()
        print(json.dumps(result), file=out, flush=True)


if __name__ == "__main__":
    main()
