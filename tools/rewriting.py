"""What `repair` and `merge` share: both write the records of datasets into a new one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

import recordio
from recordio._format import MALFORMED, features_in
from recordio._storage import Folder, LocalFolder, Options, open_folder
from recordio._writing import DEFAULT_SHARD_SIZE, Deferred
from recordio.ofrecord_pb2 import Encoding

from .options import to_size

STYLE_SAMPLES = 16  # Records of each source that show how it was stored.

shard_size_option = click.option(
    "--shard-size",
    metavar="SIZE",
    default=DEFAULT_SHARD_SIZE,
    show_default=True,
    callback=to_size,
    help="The most that a new shard holds.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a dataset in OUT.")


def identity(folder: Folder) -> str:
    """The same for two paths to one folder."""
    return os.path.realpath(folder.path) if isinstance(folder, LocalFolder) else folder.locate()


def require_apart(sources: Sequence[Folder], out: str, storage_options: Options) -> None:
    if identity(open_folder(out, storage_options)) in map(identity, sources):
        raise recordio.RecordError(f"{out} is also a source. Choose another folder as OUT.")


def rewrite(
    samples: Iterable[Deferred], out: str, examples: Iterable[bytes], **options: Any
) -> recordio.PackResult:
    """Pack `samples` as the messages in `examples` were packed: with lz4, or for OneFlow."""
    has_lz4 = has_typed_lists = False
    for message in examples:
        try:
            features = features_in(message).values()
        except MALFORMED:
            continue  # Packing names it.
        for feature in features:
            has_lz4 |= feature.encoding.HasField("lz4_size")
            may_be_array = feature.encoding.kind in (Encoding.ARRAY, Encoding.UNKNOWN)
            has_typed_lists |= may_be_array and not feature.HasField("bytes_list")
    return recordio.pack(
        samples,
        out,
        compression="lz4" if has_lz4 else None,
        oneflow=has_typed_lists and not has_lz4,
        progress=sys.stderr.isatty(),
        **options,
    )
