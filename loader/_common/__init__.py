"""What every folder needs: checks of arguments, fingerprints and each sample's randomness."""

from loader._common.arguments import (
    as_batch,
    checked_weights,
    flag,
    is_called_as,
    is_ours,
    one_of,
    optional_seed,
    pytorch_keywords,
    runs_only_our_code,
    whole_number,
)
from loader._common.draws import (
    Draws,
    WholeStreamDraws,
    current_draws,
    globals_digest,
    globals_restored,
    rng,
    scope,
    seed_globals,
)
from loader._common.fingerprint import digest, fingerprint_of
from loader._common.protocols import Indexed, SeededGenerator, Source, Stage
from loader._common.stream_reader import StreamReader, copied, rebuilt
from loader._common.worker_info import WorkerInfo, become_worker, get_worker_info

__all__ = [
    "Draws",
    "Indexed",
    "SeededGenerator",
    "Source",
    "Stage",
    "StreamReader",
    "WholeStreamDraws",
    "WorkerInfo",
    "as_batch",
    "become_worker",
    "checked_weights",
    "copied",
    "current_draws",
    "digest",
    "fingerprint_of",
    "flag",
    "get_worker_info",
    "globals_digest",
    "globals_restored",
    "is_called_as",
    "is_ours",
    "one_of",
    "optional_seed",
    "pytorch_keywords",
    "rebuilt",
    "rng",
    "runs_only_our_code",
    "scope",
    "seed_globals",
    "whole_number",
]
