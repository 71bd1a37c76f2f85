"""Makes batches, on workers, and hands them over in order."""

from loader._engine.output import TorchOutput
from loader._engine.passes import Pass, Start, Stats
from loader._engine.stages import STAGES, Batcher
from loader._engine.workers import Staffing, Workers

__all__ = ["STAGES", "Batcher", "Pass", "Staffing", "Start", "Stats", "TorchOutput", "Workers"]
