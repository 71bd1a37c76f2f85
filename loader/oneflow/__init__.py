"""OneFlow's data operators, in the construct-then-call form of `flow.nn`, giving NumPy batches."""

from loader.oneflow import image
from loader.oneflow._coco import COCOReader
from loader.oneflow._decoders import OFRecordImageDecoder, OFRecordImageDecoderRandomCrop
from loader.oneflow._normalise import CoinFlip, CropMirrorNormalize
from loader.oneflow._raw import OFRecordBytesDecoder, OFRecordRawDecoder
from loader.oneflow._reader import OFRecordReader
from loader.oneflow._resize import Resize

coco_reader = COCOReader
ofrecord_reader = OFRecordReader

__all__ = [
    "COCOReader",
    "CoinFlip",
    "CropMirrorNormalize",
    "OFRecordBytesDecoder",
    "OFRecordImageDecoder",
    "OFRecordImageDecoderRandomCrop",
    "OFRecordRawDecoder",
    "OFRecordReader",
    "Resize",
    "coco_reader",
    "image",
    "ofrecord_reader",
]
