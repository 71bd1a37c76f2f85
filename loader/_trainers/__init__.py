"""What Lightning, Accelerate and Transformers need of a loader. None of them is imported here."""

from loader._trainers import callers
from loader._trainers.callers import Dealer, accelerates_dealer
from loader._trainers.views import SKIPPERS_NAMES, BatchSamplerView, as_skip_first_batches_sees

__all__ = [
    "SKIPPERS_NAMES",
    "BatchSamplerView",
    "Dealer",
    "accelerates_dealer",
    "as_skip_first_batches_sees",
    "callers",
]
