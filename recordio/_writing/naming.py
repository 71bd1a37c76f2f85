"""Makes a record of a sample, under the names that `fields` gives."""

from collections.abc import Mapping

from recordio._common import RecordError


def named(sample: object, names: tuple[str, ...] | None, renames: bool) -> Mapping[str, object]:
    """With `renames`, a name that a dict lacks is a new name for the field at its position."""
    if isinstance(sample, tuple) and hasattr(sample, "_asdict") and names is None:
        sample = sample._asdict()
    if isinstance(sample, Mapping):
        return sample if names is None else _chosen(sample, names, renames)
    values = sample if isinstance(sample, tuple) else (sample,)
    if isinstance(sample, list) and len(names or ()) > 1:
        values = tuple(sample)
    if names is None or len(values) != len(names):
        raise RecordError(
            f"it has {len(values)} unnamed values; name each with fields=(...), or give dicts"
        )
    return dict(zip(names, values, strict=True))


def _chosen(
    record: Mapping[str, object], names: tuple[str, ...], renames: bool
) -> dict[str, object]:
    if all(name in record for name in names):
        return {name: record[name] for name in names}
    own = list(record)
    for at, name in enumerate(names):
        if name not in record and (not renames or at >= len(own) or own[at] in names):
            raise RecordError(f"it has no field {name!r}, only {own}")
    return {name: record[name if name in record else own[at]] for at, name in enumerate(names)}
