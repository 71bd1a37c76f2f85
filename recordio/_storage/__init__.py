"""The folder that holds a dataset, on disk or at a URL, with its lock and its cache."""

from recordio._storage.base import LOCK_NAME, Folder, Range, RemoteFolder
from recordio._storage.cache import DiskCache, Pins, RemovedError, cache_at
from recordio._storage.file_lock import FileLock
from recordio._storage.local import LocalFolder
from recordio._storage.opening import open_folder
from recordio._storage.urls import Location, Options, scheme_of, shown, split_query
