"""Images, stored as their files."""

from collections.abc import Sequence

from recordio._format.codec import Codec, stored_values
from recordio._image import Image, check_and_index, stored_image
from recordio.ofrecord_pb2 import Encoding, Feature


class ImageCodec(Codec):
    kind, name, types = Encoding.IMAGE, "image", (Image,)
    fits_lists = False

    def encode(self, values: Sequence[Image], feature: Feature, oneflow: bool) -> None:
        (image,) = values
        feature.bytes_list.value.append(bytes(image))
        feature.encoding.shape.extend((image.height, image.width))
        if seek_table := check_and_index(image):
            feature.encoding.seek_table = seek_table

    def decode(self, feature: Feature, encoding: Encoding) -> list[Image]:
        (data,), (height, width) = stored_values(feature, "bytes_list"), encoding.shape
        return [stored_image(data, height, width, encoding.seek_table or None)]

    def is_compressible(self, value: Image) -> bool:
        return value.format not in ("jpeg", "png", "webp", "gif")
