"""OneFlow's ImageNet pipeline: random-crop decode, resize, coin flip and normalise.

    python examples/oneflow_imagenet.py [FOLDER]

FOLDER holds part-00000, with the fields "encoded" and "class/label". Without it, the example packs
some generated pictures. It prints the shapes of a batch.
"""

import sys
import tempfile

import cv2
import numpy as np

import recordio
from loader import oneflow as nn

BATCH_SIZE = 64
MEAN, STD = [123.68, 116.779, 103.939], [58.393, 57.12, 57.375]


class ImageNetBatches:
    def __init__(self, folder: str) -> None:
        self.read = nn.OFRecordReader(
            folder,
            batch_size=BATCH_SIZE,
            data_part_num=1,
            part_name_suffix_length=5,
            random_shuffle=True,
            shuffle_after_epoch=True,
        )
        self.decode = nn.OFRecordImageDecoderRandomCrop("encoded", color_space="RGB")
        self.label = nn.OFRecordRawDecoder("class/label", shape=(), dtype=np.int32)
        self.resize = nn.image.Resize(target_size=(224, 224), interpolation_type="bilinear")
        self.flip = nn.CoinFlip(batch_size=BATCH_SIZE)
        self.normalise = nn.CropMirrorNormalize("RGB", output_layout="NCHW", mean=MEAN, std=STD)

    def __call__(self) -> tuple[np.ndarray, np.ndarray]:
        records = self.read()
        images, _scale, _new_size = self.resize(self.decode(records))
        return self.normalise(images, self.flip()), self.label(records)


def pack_pictures(folder: str) -> None:
    rng = np.random.default_rng(0)
    with recordio.Writer(folder) as writer:
        for number in range(100):
            picture = cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (400, 300))
            image = recordio.Image(cv2.imencode(".jpg", picture)[1].tobytes())
            writer.write({"encoded": image, "class/label": number % 10})


def main(folder: str) -> None:
    batches = ImageNetBatches(folder)
    with batches.read:
        images, labels = batches()
    print(images.shape, labels.shape)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        if len(sys.argv) == 1:
            pack_pictures(scratch)
        try:
            main(sys.argv[1] if len(sys.argv) == 2 else scratch)
        except recordio.RecordError as error:
            sys.exit(str(error))
