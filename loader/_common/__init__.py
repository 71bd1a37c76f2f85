"""What every folder needs: checks of arguments, fingerprints and each sample's randomness."""

from loader._common.arguments import (
    as_batch,
    checked_weights,
    flag,
    is_called_as,
    is_ours,
    one_of,
    optional_seed,
    probability,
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
from loader._common.fingerprint import DETAILS, digest, fingerprint_of
from loader._common.protocols import Batch, Indexed, Key, Sample, SeededGenerator, Source, Stage
from loader._common.ranges import joined_ranges
from loader._common.stream_reader import StreamReader, copied, rebuilt
from loader._common.whole_list import WholeList, with_whole_lists
from loader._common.worker_info import WorkerInfo, become_worker, get_worker_info
