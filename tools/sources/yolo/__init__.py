"""YOLO's folders of images and label files."""

from .source import YoloSource
