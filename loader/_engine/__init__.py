"""Makes batches, on workers, and hands them over in order."""

from loader._engine.engine import Engine
