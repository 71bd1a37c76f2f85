"""What a transform is, and how transforms run together."""

from loader._pipeline.base import (
    PseudoTransform,
    Step,
    Trait,
    Transform,
    VisionTransform,
    as_callable,
    with_order,
)
from loader._pipeline.batched import BatchChain, batch_edits
from loader._pipeline.branching import MultiCrop, RandomApply, RandomChoice
from loader._pipeline.chain import PlanTransform
from loader._pipeline.checks import check_geometry, check_places
from loader._pipeline.compose import (
    Compose,
    Pipeline,
    acts_on_batches,
    batch_stage,
    flattened,
    on_own_batch,
    with_masks_marked,
)
from loader._pipeline.roles import (
    IMAGE_NAMES,
    ROLES,
    NamedRoles,
    Roles,
    annotation_role,
    find_fields,
    order_by_names,
    with_values,
)
from loader._pipeline.settings import settings_of
from loader._pipeline.user_step import UserStep
