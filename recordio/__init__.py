from recordio._errors import CorruptRecordError, ImageError, RecordError, StorageError
from recordio._image import Image
from recordio._limits import limits
