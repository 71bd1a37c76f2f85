"""What `repair` and `merge` share: both write the records of datasets into a new one."""

import os
from collections.abc import Iterable, Sequence

from recordio._common import RecordError
from recordio._format import MALFORMED, Encoder, features_in
from recordio._storage import Folder, LocalFolder, Location, Options, open_folder, shown
from recordio.ofrecord_pb2 import Encoding

STYLE_SAMPLES = 16  # Records of each source that show how it was stored.


def identity(folder: Folder) -> str:
    """The same for two paths to one folder."""
    return os.path.realpath(folder.path) if isinstance(folder, LocalFolder) else folder.locate()


def require_apart(sources: Sequence[Folder], path: Location, storage_options: Options) -> None:
    if identity(open_folder(path, storage_options)) in map(identity, sources):
        raise RecordError(
            f"{shown(os.fspath(path))} is also a source. Choose another folder as OUT."
        )


def style_of(examples: Iterable[bytes]) -> Encoder:
    """How these messages were packed: with lz4, for OneFlow, or plainly."""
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
    return Encoder("lz4") if has_lz4 else Encoder(oneflow=has_typed_lists)
