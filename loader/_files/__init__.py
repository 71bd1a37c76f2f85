"""Folders of images and COCO files, which datasets and `recordio pack` both read."""

from loader._files.coco import CocoAnnotation, CocoFile, CocoImage, read_coco
from loader._files.walk import Found, Tally, Walk, has_image_suffix, is_system_name
