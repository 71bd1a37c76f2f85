"""Tells tasks on other machines whether their pack still wants them, by a file in its output."""

from __future__ import annotations

import contextlib
import time
import uuid

from recordio._common import StorageError
from recordio._format import WORK_FOLDER
from recordio._storage import Folder

_CHECK_SECONDS = 2.0  # S3 takes 5,500 reads a second in one prefix: enough for 10,000 tasks.


class Permit:
    """Issued when it is made. Each task gets a copy."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        # A new name each time, as NFS clients remember that a name was missing.
        self._name = f"{WORK_FOLDER}/permit-{uuid.uuid4().hex}"
        self._next_check = float("-inf")
        folder.write(self._name, b"\n", WORK_FOLDER)

    def withdraw(self) -> None:
        with contextlib.suppress(StorageError):  # It would hide why the pack is stopping.
            self._folder.remove(self._name)

    def check(self) -> None:
        try:
            self._folder.read(self._name)
        except FileNotFoundError:
            # A driver that withdrew it no longer listens, so only the other cause is named.
            raise StorageError(
                f"a Ray node does not see the pack in {self._folder.locate()}. Write to a file "
                "system that every node shares, or to an object store."
            ) from None
        self._next_check = time.monotonic() + _CHECK_SECONDS

    def check_if_due(self) -> None:
        if time.monotonic() >= self._next_check:
            self.check()
