"""COCO annotation files, with their images."""

from .categories import with_background
from .source import CocoSource
