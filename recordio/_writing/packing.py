"""pack: a dataset from any collection of samples, in parallel and resumably."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from recordio._common import RecordError, record_bar
from recordio._format import Encoder, Index
from recordio._ray import connect
from recordio._storage import Location, Options, open_folder
from recordio._writing.builder import Builder, checked_classes
from recordio._writing.cutting import DEFAULT_SHARD_SIZE, Cutter, parse_size
from recordio._writing.encoding import Encoding
from recordio._writing.output import Output
from recordio._writing.ray_driver import RayDriver
from recordio._writing.source import Source, length_of
from recordio._writing.tables import as_source
from recordio._writing.wrappers import classes_of


@dataclass(frozen=True)
class PackResult:
    """The size of the dataset that `pack` left, and what this pack skipped or found finished."""

    records: int
    shards: int
    bytes: int
    skipped: int
    reused_shards: int


def pack(
    dataset: Source | Iterable[object],
    path: Location,
    *,
    fields: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    shard_size: int | str | None = None,
    shards: int | None = None,
    compression: str | None = None,
    oneflow: bool = False,
    shuffle: bool = False,
    seed: int = 0,
    num_workers: int = 0,
    ray: bool | str = False,
    on_error: str = "raise",
    overwrite: bool = False,
    append: bool = False,
    source_id: str | None = None,
    progress: bool = False,
    storage_options: Options = None,
) -> PackResult:
    """Write `dataset`, a `Source` or any iterable, to the folder or URL `path`.

    Samples are dicts, or tuples named by `fields`. `classes` defaults to the source's own. A
    Hugging Face dataset, a DataFrame or an Arrow table gives a record for each row.
    Give `shard_size` (256MB by default) or a number of `shards`. `oneflow` stores arrays as the
    typed lists that OneFlow decodes. The bytes are the same for any `num_workers`.

    `ray`, True or a cluster's address, has Ray write the same bytes, one task a shard, in place
    of `num_workers`. Every node must reach the source and `path`.

    `on_error="skip"` leaves out samples that fail and lists them in skipped.jsonl.

    After a failure the same call resumes. It encodes the finished shards again to prove that the
    source is unchanged, unless `source_id`, a text that changes whenever the source does, vouches
    for that.
    """
    dataset = as_source(dataset)
    length = length_of(dataset)
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}")
    if num_workers < 0:
        raise ValueError(f"num_workers must not be negative, not {num_workers}")
    if length is None and (shuffle or shards is not None):
        raise ValueError("shuffle and shards need a dataset with len and []; use shard_size")
    if length is None and ray:
        raise ValueError("Ray needs a source that can be read at any position; pack without it")
    names = (fields,) if isinstance(fields, str) else None if fields is None else tuple(fields)
    if names is not None and len(set(names)) < len(names):
        raise ValueError(f"fields names one field twice: {names}")
    cutter = _cutter(shard_size, shards, length)
    class_names = _classes_of(dataset) if classes is None else checked_classes(classes)
    shuffle_seed = int(seed) if shuffle else None
    encoder = Encoder(compression, oneflow)
    encoding = Encoding(dataset, length, names, encoder, shuffle_seed, on_error == "skip")
    job = {
        "source": source_id,
        "length": length,
        "fields": names,
        "classes": class_names,
        "shard_size": cutter.shard_size,
        "shards": shards,
        "compression": compression,
        "oneflow": oneflow,
        "shuffle": shuffle_seed,
    }
    folder = open_folder(path, storage_options)
    connection = connect(ray if isinstance(ray, str) else None)
    with (
        connection if ray else contextlib.nullcontext() as cluster,
        contextlib.closing(
            Builder(Output(folder, job, overwrite, append), cutter, encoding.keep_going)
        ) as builder,
    ):
        if (index := builder.output.committed) is not None:
            return _result(index, 0, len(index.shards))
        if cluster is None:
            end = _write_shards(encoding, builder, num_workers, progress)
        else:
            RayDriver(cluster, encoding, builder, progress).write_shards()
            end = length or 0
        if end and len(builder.skipped) == end:
            name, cause = builder.skipped[0]
            raise RecordError(
                f"all {end} samples failed, so nothing was packed. First: {name}: {cause}"
            )
        return _result(builder.commit(end), len(builder.skipped), builder.reused)


def _cutter(shard_size: int | str | None, shards: int | None, length: int | None) -> Cutter:
    if shards is None:
        return Cutter(parse_size(DEFAULT_SHARD_SIZE if shard_size is None else shard_size))
    if shard_size is not None:
        raise ValueError("give shard_size or shards, not both")
    if shards < 1:
        raise ValueError(f"shards must be at least 1, not {shards}")
    return Cutter(None, shards, length or 0)


def _classes_of(dataset: object) -> list[str]:
    try:
        return checked_classes(classes_of(dataset))
    except TypeError:  # Someone else's attribute, with another meaning.
        return []


def _write_shards(encoding: Encoding, builder: Builder, workers: int, progress: bool) -> int:
    """Feed every remaining sample to `builder`, and return the position after the last."""
    end = builder.position
    encoding = replace(encoding, in_runs=not encoding.keep_going)  # A skip names each sample.
    with (
        record_bar(end, encoding.length, progress) as bar,
        contextlib.closing(encoding.frames(builder.fields, end, workers=workers)) as outcomes,
    ):
        for position, name, frame, builder.fields, problem, sizes in outcomes:
            if problem is None:
                builder.add(position, frame, sizes)
            else:
                builder.skip((name, problem))
            end = position + (1 if sizes is None else len(sizes))
            bar.update(end - position)
    return end


def _result(index: Index, skipped: int, reused_shards: int) -> PackResult:
    return PackResult(index.records, len(index.shards), index.bytes, skipped, reused_shards)
