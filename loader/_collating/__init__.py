"""How a Collator joins samples: the walk through their fields, stacking and padding."""

from loader._collating.padding import Padding
from loader._collating.paths import Path, dotted
from loader._collating.walk import Collation, Rules
