"""TFRecord files, read without TensorFlow."""

from .source import TFRecordSource, is_intact
