"""Images as values: headers, decoding, the seek table and resampling."""

from recordio._image import formats, jpeg_seek, resampling
from recordio._image.image import Image, check_and_index, decode_region, jpeg_job, stored_image
from recordio._image.pillow import from_pillow, is_pillow_image
from recordio._image.pixels import Box, Pixels, to_color
from recordio._image.resampling import CENTRED_NEAREST, Form, Normalisation, Scaling
