"""Image files, labelled by their folders or by a table."""

from .archive import ArchivedImages, ArchiveWalk
from .folders import ImageSource, list_folders
from .label_table import list_table
from .labels import NO_CLASS, Labeller
