"""What `recordio pack` can read: a file or folder for each kind of input."""

from .archives import ArchiveSource
from .arrays import ArraySource
from .coco import CocoSource, with_background
from .files import Scratch, split_inner
from .images import ArchivedImages, ArchiveWalk, ImageSource, Labeller, list_folders, list_table
from .kinds import DATASET, kind_of_input
from .label_tables import NONE, LabelFlags, LabelTable, read_classes
from .listing import ListedSource, source_id
from .member_values import FileDecoder
from .mxnet import MXNetSource
from .notes import image_notes
from .paired import PairedSource, parse_folder
from .recode import DEFAULT_QUALITY, Color, Recoder
from .spelling import composed, whole_number
from .table_file import TableFile
from .tables import Reshaped, Rows, Stack, TextFlags, is_text_table, open_tables, parse_stack
from .tfrecord import TFRecordSource
from .tokens import TokenFlags, Tokenized, Tokenizer
from .webdataset import WebDatasetSource
from .yolo import YoloSource
