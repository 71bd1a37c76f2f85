"""Reading a file that is to become a value in a record."""

import os
import stat

from recordio._common import RecordError
from recordio._format import check_size


def regular_file(path: str) -> os.stat_result:
    try:
        status = os.stat(path)
    except ValueError as error:  # A NUL, or a character that the locale's encoding lacks.
        raise RecordError(f"{path!r} cannot be a file's name ({error}); correct it") from None
    if not stat.S_ISREG(status.st_mode):
        raise RecordError(f"{path} is not a regular file; give a file, not a folder or a pipe")
    return status


def read_whole(path: str) -> bytes:
    check_size(regular_file(path).st_size)
    with open(path, "rb", buffering=0) as file:
        return file.readall()
