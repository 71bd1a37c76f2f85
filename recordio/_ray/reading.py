"""read_ray: a packed dataset as a Ray Dataset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from recordio._common import require
from recordio._reading import open_store
from recordio._storage import Location, Options

if TYPE_CHECKING:
    from ray.data import Dataset


def read_ray(
    path: Location, *, fields: Sequence[str] | None = None, storage_options: Options = None
) -> Dataset:
    """The dataset at `path` as a `ray.data.Dataset`, with a column for each of `fields`.

    Images come as the bytes of their files. Every node must be able to read `path`. Ray keeps
    the records' order only where its `preserve_order` option is set.
    """
    for module in ("ray", "pyarrow"):
        require(module, "ray")
    from recordio._ray.source import RecordSource

    store = open_store(path, True, storage_options)
    store.count_records()
    source = RecordSource(store, store.decoder(fields).names)
    return cast("Dataset", require("ray.data", "ray").read_datasource(source))
