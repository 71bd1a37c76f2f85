"""What `recordio pack` can read: a file or folder for each kind of input."""

from .arrays import ArraySource
from .coco import CocoSource, with_background
from .files import Scratch
from .images import ImageSource, Labeller, list_folders, list_table
from .listing import ListedSource
from .notes import image_notes
from .recode import DEFAULT_QUALITY, Color, Recoder
from .tables import NONE, Table, TableFlags, read_classes
from .tfrecord import TFRecordSource
from .webdataset import WebDatasetSource
