"""What Lightning, Accelerate and Transformers need of a loader. None of them is imported here."""

from loader._trainers.accelerate import Dealer, accelerates_dealer, is_skip_first_batches
from loader._trainers.lightning import calling_fit, is_read_ahead
