"""The plan of an image, and its rendering."""

from loader._pixels.plan import UNIT_RANGE, ImagePlan, clock, rebuilt, rendered
from loader._pixels.scene import Scene, as_plan

__all__ = ["UNIT_RANGE", "ImagePlan", "Scene", "as_plan", "clock", "rebuilt", "rendered"]
