"""Image files, labelled by their folders or by a table."""

from .folders import LABEL_FIELD, from_folders
from .label_table import TableReader
from .labels import Labeller
