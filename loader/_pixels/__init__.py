"""The plan of an image, and its rendering."""

from loader._pixels import operations
from loader._pixels.plan import UNIT_RANGE, UNREAD_CLOCK, Clock, ImagePlan, render
from loader._pixels.recipe import Recipe, Sheet
from loader._pixels.samples import Place, render_columns, rendered, shallow, timed
from loader._pixels.scene import Canvas, Scene, as_plan
