"""Peers that decode only the crop's window: tf.data and TurboLoader."""

from __future__ import annotations

import tarfile
from pathlib import Path
from typing import Any

from contenders.job import BIAS, EVAL_SIDE, GAIN, RATIO, SCALE, SIZE, WORKERS, Epoch, Job, Pair


def tfdata_epochs(job: Job, dct: str = "INTEGER_ACCURATE", antialias: bool = False) -> Epoch:
    """Batches stay NHWC, as TensorFlow's models take them, and labels come from memory."""
    import tensorflow as tf

    def write(folder: Path) -> None:
        with tf.io.TFRecordWriter(str(folder / "data.tfrecord")) as writer:
            for jpeg, _ in job.samples():
                writer.write(jpeg)

    def central_window(shape: Any) -> Any:
        side = tf.reduce_min(shape[:2]) * SIZE // EVAL_SIDE
        return tf.stack([(shape[0] - side) // 2, (shape[1] - side) // 2, side, side])

    def random_window(shape: Any) -> Any:
        corner, extent, _ = tf.image.sample_distorted_bounding_box(
            shape,
            bounding_boxes=[[[0.0, 0.0, 1.0, 1.0]]],
            min_object_covered=0,
            aspect_ratio_range=RATIO,
            area_range=SCALE,
            max_attempts=10,
        )
        return tf.stack([corner[0], corner[1], extent[0], extent[1]])

    def load(jpeg: Any, label: Any) -> Pair:
        shape = tf.io.extract_jpeg_shape(jpeg)
        window = central_window(shape) if job.evaluates else random_window(shape)
        crop = tf.io.decode_and_crop_jpeg(jpeg, window, channels=3, dct_method=dct)
        image = tf.image.resize(crop, (SIZE, SIZE), job.interpolation, antialias=antialias)
        if not job.evaluates:
            image = tf.image.random_flip_left_right(image)
        return image * GAIN.ravel() + BIAS.ravel(), label

    jpegs = tf.data.TFRecordDataset(str(job.pack("tfdata", write) / "data.tfrecord"))
    labels = tf.data.Dataset.from_tensor_slices([label for _, label in job.files])
    samples = tf.data.Dataset.zip(jpegs, labels).repeat().shuffle(1000)
    batches = samples.map(load, WORKERS, deterministic=False).batch(job.batch).prefetch(2)
    return job.epochs_of(iter(batches))


def turboloader_train(job: Job, antialias: bool = False) -> Epoch:
    """It uses a cheaper inverse DCT, which changes the pixels, and gives no labels."""
    import turboloader

    def write(folder: Path) -> None:
        with tarfile.open(
            folder / "data.tar", "w", format=tarfile.USTAR_FORMAT, dereference=True
        ) as archive:
            for number, (path, _) in enumerate(job.files):
                archive.add(path, f"{number:07}.jpg")

    loader = turboloader.DataLoader(
        str(job.pack("turboloader", write) / "data.tar"),
        batch_size=job.batch,
        num_workers=WORKERS,
        shuffle=True,
        image_size=SIZE,
        train_aug=True,
        antialias=antialias,
        transform=turboloader.ImageNetNormalize(),
        output_format="numpy_chw",
    )
    return lambda: ((images, range(len(images))) for images, _ in loader)
