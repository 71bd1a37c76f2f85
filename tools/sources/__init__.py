"""What `recordio pack` can read: a file or folder for each kind of input."""

from .archives import ArchiveSource
from .arrays import ArraySource
from .coco import CocoSource, with_background
from .files import Scratch
from .image_notes import image_notes
from .images import LABEL_FIELD, Labeller, TableReader, from_folders
from .recode import DEFAULT_QUALITY, Color, Recoder
from .tables import NO_LABEL, NO_SEPARATOR, Flags, read_classes, table_in
from .tfrecord import TFRecordSource
from .webdataset import WebDatasetSource
