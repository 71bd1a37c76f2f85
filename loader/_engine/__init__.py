"""Makes batches, on workers, and hands them over in order."""

from loader._engine.engine import Engine
from loader._engine.passes import Lookahead
from loader._engine.views import SKIPPERS_NAMES, BatchSamplerView, as_skip_first_batches_sees
from loader._engine.workers import memory_for, threads
