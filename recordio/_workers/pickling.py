"""Pickles a job for a worker and an exception for its parent, and explains what cannot be."""

import contextlib
import io
import pickle
import types
from collections.abc import Callable
from typing import Any, cast

from recordio._workers.base import Setup, WorkerError

Job = tuple[Callable[..., object], Setup | None, bool]  # As ProcessPool is given them.
FORK_REMEDY = "on Linux, call multiprocessing.set_start_method('fork')"


class _NamingPickler(pickle.Pickler):
    """Says where the lambda or nested function that cannot be pickled was written."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.FunctionType) and "<" in value.__qualname__:
            code = value.__code__
            raise pickle.PicklingError(
                f"{value.__qualname__} ({code.co_filename}, line {code.co_firstlineno}) is a "
                "lambda or a nested function"
            )
        return NotImplemented


def pickled(job: Job, method: str) -> bytes:
    stream = io.BytesIO()
    try:
        _NamingPickler(stream, 5).dump(job)
    except Exception as error:
        raise WorkerError(
            f"workers started by {method!r} need a dataset, transform and collator that can be "
            f"pickled: {error}. Define it at the top level of a module, use threads or, "
            f"{FORK_REMEDY}."
        ) from error
    return stream.getvalue()


def unpickled(job: bytes) -> Job:
    try:
        return cast(Job, pickle.loads(job))
    except (AttributeError, ImportError) as error:
        raise WorkerError(
            f"a worker cannot import the dataset, transform or collator: {error}. Define it at "
            f"the top level of a module, not in a notebook or a main block, or, {FORK_REMEDY}."
        ) from error


def portable(error: BaseException) -> BaseException:
    """`error` if it survives pickling, else the nearest thing of its type."""
    with contextlib.suppress(Exception):
        copy = pickle.loads(pickle.dumps(error))
        if type(copy) is type(error) and copy.args == error.args:
            return error
    # An __init__ with arguments of its own defeats pickle, so bypass it.
    for state in (vars(error), {}):
        with contextlib.suppress(Exception):
            rebuilt = _Rebuilt(type(error), error.args, state)
            pickle.loads(pickle.dumps(rebuilt))
            return rebuilt
    return RuntimeError(f"{type(error).__name__}: {error}")


class _Rebuilt(Exception):
    def __reduce__(self) -> tuple[object, ...]:
        return _rebuild, self.args


def _rebuild(
    kind: type[BaseException], args: tuple[object, ...], state: dict[str, object]
) -> BaseException:
    error = kind.__new__(kind)
    error.args = args
    vars(error).update(state)
    return error
