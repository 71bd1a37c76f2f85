"""Fetches, checks and unpacks a published dataset's files. A failure leaves nothing half made."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import IO, Any, ClassVar

from loader._common import flag
from recordio import RecordError, StorageError
from recordio._storage import FileLock

Root = str | os.PathLike[str]

DEFAULT_TIMEOUT = 500

_BLOCK_BYTES = 1 << 20


class MissingFilesError(RecordError, FileNotFoundError, ValueError):
    """MegEngine raises one or the other of the last two, depending on the dataset."""


def root_folder(root: Root | None, name: str) -> Path:
    if root is None:
        root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "recordio-datasets", name)
    return Path(root).expanduser().absolute()


class Published:
    """A dataset whose files are fetched from `mirrors`, and must have the MD5 in `checksums`."""

    mirrors: ClassVar[list[str]]
    checksums: ClassVar[dict[str, str]]

    def _locate(self, root: Root | None, download: bool, timeout: float) -> Path:
        self._may_download, self._timeout = flag("download", download), timeout
        return root_folder(root, type(self).__name__)

    def _obtain(self, root: Path, name: str) -> Path:
        urls = [f"{mirror.rstrip('/')}/{name}" for mirror in self.mirrors if self._may_download]
        return obtain(root / Path(name).name, self.checksums[name], urls, self._timeout)

    def _unpack(self, root: Path, name: str, is_present: Callable[[], object]) -> None:
        """Unpack an archive that is in `root` or may be downloaded, unless its files are there."""
        file = Path(name).name
        if self._may_download or (root / file).is_file():
            prepare(root, file, is_present, lambda aside: unpack(self._obtain(root, name), aside))


def prepare(
    root: Path, job: str, is_present: Callable[[], object], fill: Callable[[Path], object]
) -> None:
    """Unless the files are present, has `fill` make them aside, then moves them into `root`.

    Of the ranks that start together, one does the work and the others wait for it.
    """
    aside = root / f".unfinished-{job}"

    def is_done() -> bool:
        return bool(is_present()) and not aside.exists()  # It outlives a kill during the move.

    if is_done():
        return
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(str(root / ".preparing"))
    lock.acquire(wait=True)
    try:
        if is_done():
            return
        aside.mkdir(exist_ok=True)
        files = aside / "files"
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        try:
            fill(files)
        except BaseException:
            shutil.rmtree(files if is_present() else aside, ignore_errors=True)
            raise
        _move_into(files, root)
        shutil.rmtree(aside)
    finally:
        lock.release()


def _move_into(source: Path, target: Path) -> None:
    """What is there already stays."""
    for name in os.listdir(source):
        if not os.path.lexists(target / name):
            os.rename(source / name, target / name)
        elif (source / name).is_dir():
            _move_into(source / name, target / name)


def obtain(path: Path, md5: str, urls: Sequence[str] = (), timeout: float = 0) -> Path:
    """The file at `path` once it has this MD5, from the first of `urls` that has it if need be."""
    if path.is_file():
        with open(path, "rb") as file:
            found = _md5_of(file, path.stat().st_size, f"Checking {path.name}")
        if found == md5:
            return path
        if not urls:
            raise RecordError(
                f"{path} is damaged or incomplete: its MD5 is {found}, not {md5}. "
                "Download it again, or unpack it yourself if you know it to be right."
            )
    causes = []
    for url in urls:
        if (cause := _download(url, path, md5, timeout)) is None:
            return path
        causes.append(f"{url}: {cause}")
    raise StorageError(
        f"cannot download {path.name} ({'; '.join(causes) or 'there is no mirror'}). "
        f"Try again, or put the file in {path.parent} yourself."
    )


def _download(url: str, path: Path, md5: str, timeout: float) -> str | None:
    """The cause of failure, if any."""
    import http.client  # These two are slow to import, and seldom needed.
    import urllib.request

    partial = path.with_name(path.name + ".part")
    try:
        with open(partial, "wb") as copy:
            try:
                with urllib.request.urlopen(url, timeout=timeout) as reply:
                    size = getattr(reply, "length", None)
                    found = _md5_of(reply, size, f"Downloading {path.name}", copy)
            except (OSError, http.client.HTTPException) as error:
                return str(error) or type(error).__name__
            if size is not None and copy.tell() < size:
                return f"the reply ended after {copy.tell():,} of {size:,} bytes"
            if found != md5:
                return f"its MD5 is {found}, not {md5}"
            copy.flush()
            os.fsync(copy.fileno())
        os.replace(partial, path)
        return None
    finally:
        partial.unlink(missing_ok=True)


def _md5_of(stream: IO[bytes], size: int | None, title: str, copy: IO[bytes] | None = None) -> str:
    digest = hashlib.md5(usedforsecurity=False)  # The only checksum that these sets publish.
    with _with_progress(stream, size, title) as watched:
        while block := watched.read(_BLOCK_BYTES):
            digest.update(block)
            if copy is not None:
                copy.write(block)
    return digest.hexdigest()


@contextlib.contextmanager
def _with_progress(stream: IO[bytes], size: int | None, title: str) -> Iterator[Any]:
    from tqdm import tqdm

    with tqdm.wrapattr(stream, "read", total=size, desc=title, disable=None) as watched:
        yield watched


def unpack(archive: Path, folder: Path, *, holds_archives: bool = False) -> None:
    """With `holds_archives`, each member is a tar file, and becomes a folder."""
    with (
        open(archive, "rb") as file,
        _with_progress(file, archive.stat().st_size, f"Unpacking {archive.name}") as watched,
    ):
        _unpack_stream(watched, str(archive), folder, holds_archives)


def _unpack_stream(stream: Any, name: str, folder: Path, holds_archives: bool) -> None:
    import tarfile

    try:
        with tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 16) as archive:
            for member in archive:
                # Windows's rules are the stricter, with two separators and drives.
                path = PureWindowsPath(member.name)
                is_plain = member.isreg() or member.isdir()
                if not is_plain or path.anchor or ".." in path.parts or ":" in member.name:
                    cause = "leads outside its folder" if is_plain else "is a link or a device"
                    raise RecordError(
                        f"{name}: its member {member.name!r} {cause}, so nothing was unpacked. "
                        "Use the published archive."
                    )
                target = folder.joinpath(*path.parts)
                content = archive.extractfile(member)
                if content is None:
                    target.mkdir(parents=True, exist_ok=True)
                elif holds_archives:
                    _unpack_stream(content, f"{name}/{member.name}", target.with_suffix(""), False)
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with open(target, "wb") as copy:
                        shutil.copyfileobj(content, copy)
    except (tarfile.TarError, EOFError) as error:
        raise RecordError(f"{name} cannot be unpacked: {error}. Download it again.") from None
