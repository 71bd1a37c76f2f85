"""Peers with native image pipelines: DALI, FFCV, SPDL and OneFlow."""

from __future__ import annotations

import random
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from contenders.decoding import (
    crop_box,
    normalise,
)
from contenders.job import (
    EVAL_SIDE,
    MEAN_255,
    RATIO,
    SCALE,
    SHARDS,
    SIZE,
    SMALL_SHAPE,
    STD_255,
    WORKERS,
    Epoch,
    Job,
    Pair,
)


def dali_train(job: Job, antialias: bool) -> Epoch:
    from nvidia.dali import Pipeline, fn, types

    job.unpacked()
    pipeline = Pipeline(job.batch, WORKERS, device_id=None, prefetch_queue_depth=2)
    with pipeline:
        jpegs, labels = fn.readers.file(file_root=str(job.images), shuffle_after_epoch=True)
        if job.evaluates:
            images = fn.decoders.image(jpegs, device="cpu", adjust_orientation=False)
            images = fn.resize(
                images,
                resize_shorter=EVAL_SIDE,
                interp_type=types.INTERP_LINEAR,
                antialias=antialias,
            )
        else:
            images = fn.decoders.image_random_crop(
                jpegs,
                device="cpu",
                output_type=types.RGB,
                random_area=SCALE,
                random_aspect_ratio=RATIO,
                adjust_orientation=False,
            )
            kernel = types.INTERP_CUBIC if job.interpolation == "bicubic" else types.INTERP_LINEAR
            images = fn.resize(images, size=(SIZE, SIZE), interp_type=kernel, antialias=antialias)
        images = fn.crop_mirror_normalize(
            images,
            dtype=types.FLOAT,
            output_layout="CHW",
            mean=MEAN_255,
            std=STD_255,
            crop=(SIZE, SIZE),
            mirror=0 if job.evaluates else fn.random.coin_flip(),
        )
        pipeline.set_outputs(images, labels)
    pipeline.build()

    def stream() -> Iterator[Pair]:
        while True:
            images, labels = pipeline.run()
            yield np.asarray(images.as_tensor()), np.asarray(labels.as_tensor())

    return job.epochs_of(stream())


def ffcv_epochs(job: Job, name: str, field: Any, source: Any, steps: list[Any]) -> Epoch:
    from ffcv.fields import IntField, RGBImageField
    from ffcv.fields.decoders import IntDecoder
    from ffcv.loader import Loader, OrderOption
    from ffcv.writer import DatasetWriter

    def write(folder: Path) -> None:
        fields = {"data": field, "label": IntField()}
        writer = DatasetWriter(str(folder / "data.beton"), fields, num_workers=WORKERS)
        writer.from_indexed_dataset(source)

    loader = Loader(
        str(job.pack(name, write) / "data.beton"),
        batch_size=job.batch,
        num_workers=WORKERS,
        order=OrderOption.RANDOM,
        os_cache=True,
        drop_last=False,
        pipelines={"data": steps, "label": [IntDecoder()]},
        custom_fields={"data": RGBImageField} if name == "ffcv_orig" else {},
    )
    return lambda: loader


def ffcv_train(job: Job, original: bool) -> Epoch:
    import io

    from ffcv.fields import RGBImageField
    from ffcv.fields.decoders import CenterCropRGBImageDecoder, RandomResizedCropRGBImageDecoder
    from ffcv.fields.rgb_image import IMAGE_MODES
    from ffcv.transforms import RandomHorizontalFlip
    from PIL import Image

    class JpegField(RGBImageField):
        """Store a JPEG's own bytes, which FFCV can read but has no option to write."""

        def encode(self, destination: Any, data: bytes, malloc: Any) -> None:
            destination["width"], destination["height"] = Image.open(io.BytesIO(data)).size
            destination["mode"] = IMAGE_MODES["jpg"]
            destination["data_ptr"], storage = malloc(len(data))
            storage[:] = np.frombuffer(data, np.uint8)

    steps = [RandomResizedCropRGBImageDecoder((SIZE, SIZE), SCALE, RATIO), RandomHorizontalFlip()]
    if job.evaluates:
        steps = [CenterCropRGBImageDecoder((SIZE, SIZE), SIZE / EVAL_SIDE)]
    if original:
        epoch = ffcv_epochs(job, "ffcv_orig", JpegField(), job, steps)
    else:
        from torchvision.datasets import ImageFolder

        name, field = "ffcv", RGBImageField(write_mode="jpg", jpeg_quality=90)
        if job.raw:
            name, field = "ffcv_raw", RGBImageField(write_mode="raw", max_resolution=EVAL_SIDE)
        epoch = ffcv_epochs(job, name, field, ImageFolder(job.images), steps)
    if job.keeps_bytes:
        return epoch
    return lambda: ((normalise(x.transpose(0, 3, 1, 2)), labels) for x, labels in epoch())


def ffcv_small(job: Job) -> Epoch:
    from ffcv.fields import NDArrayField
    from ffcv.fields.decoders import NDArrayDecoder

    field = NDArrayField(np.dtype(np.uint8), SMALL_SHAPE)
    return ffcv_epochs(job, "ffcv", field, job, [NDArrayDecoder()])


def spdl_train(job: Job) -> Epoch:
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    def shuffled() -> Iterator[tuple[Path, int]]:
        while True:
            yield from random.sample(job.files, len(job))

    def decode(item: tuple[Path, int]) -> Pair:
        path, label = item
        packets = spdl.io.demux_image(path.read_bytes())
        x, y, w, h = crop_box(packets.width, packets.height)
        flip = "hflip," if random.random() < 0.5 else ""
        filters = f"crop={w}:{h}:{x}:{y},scale={SIZE}:{SIZE}:flags=bilinear,{flip}format=rgb24"
        return spdl.io.decode_packets(packets, filter_desc=filters), label

    def collate(samples: list[Pair]) -> Pair:
        frames, labels = zip(*samples, strict=True)
        images = spdl.io.to_numpy(spdl.io.convert_frames(list(frames)))
        return normalise(images.transpose(0, 3, 1, 2)), np.array(labels)

    job.unpacked()
    spdl.io.utils.set_ffmpeg_log_level(16)  # Errors only.
    pipeline = (
        PipelineBuilder()
        .add_source(shuffled())
        .pipe(decode, concurrency=WORKERS)
        .aggregate(job.batch)
        .pipe(collate)
        .add_sink(2)
        .build(num_threads=WORKERS, max_failures=0)
    )
    job.cleanup.enter_context(pipeline.auto_stop())
    return job.epochs_of(iter(pipeline))


def oneflow_epochs(job: Job) -> Epoch:
    import oneflow as flow
    from oneflow import nn
    from oneflow.core.record.record_pb2 import OFRecord

    def write(folder: Path) -> None:
        for shard in range(SHARDS):
            with (folder / f"part-{shard}").open("wb") as file:
                for data, label in job.samples(shard, SHARDS):
                    record = OFRecord()
                    record.feature["encoded"].bytes_list.value.append(bytes(data))
                    record.feature["class/label"].int32_list.value.append(label)
                    file.write(struct.pack("<q", record.ByteSize()) + record.SerializeToString())

    class Batches(nn.Module):
        def __init__(self, folder: Path) -> None:
            super().__init__()
            self.read = nn.OFRecordReader(
                str(folder),
                batch_size=job.batch,
                data_part_num=SHARDS,
                random_shuffle=True,
                shuffle_buffer_size=10_000 if job.small else 1000,
                shuffle_after_epoch=True,
            )
            self.label = nn.OFRecordRawDecoder("class/label", shape=(), dtype=flow.int32)
            self.array = nn.OFRecordRawDecoder("encoded", shape=SMALL_SHAPE, dtype=flow.uint8)
            self.decode = nn.OFRecordImageDecoderRandomCrop(
                "encoded", color_space="RGB", random_area=SCALE, random_aspect_ratio=RATIO
            )
            self.resize = nn.image.Resize(target_size=(SIZE, SIZE), interpolation_type="bilinear")
            self.flip = nn.CoinFlip(batch_size=job.batch)
            self.normalise = nn.CropMirrorNormalize("RGB", "NCHW", mean=MEAN_255, std=STD_255)
            self.decode_whole = nn.OFRecordImageDecoder("encoded", color_space="RGB")
            self.shrink = nn.image.Resize(
                EVAL_SIDE, keep_aspect_ratio=True, interpolation_type="bilinear"
            )
            self.centre = nn.CropMirrorNormalize(
                "RGB", "NCHW", SIZE, SIZE, mean=MEAN_255, std=STD_255
            )

        def forward(self) -> Pair:
            records = self.read()
            if job.small:
                return self.array(records), self.label(records)
            if job.evaluates:
                return self.centre(self.shrink(self.decode_whole(records))[0]), self.label(records)
            images = self.resize(self.decode(records))[0]
            return self.normalise(images, self.flip()), self.label(records)

    step = Batches(job.pack("oneflow", write))

    def stream() -> Iterator[Pair]:
        ahead = step()
        while True:  # Calls are asynchronous: keep one in flight, and wait in numpy().
            (data, labels), ahead = ahead, step()
            yield data.numpy(), labels.numpy()

    return job.epochs_of(stream())
