"""What a transform is, and how transforms run together."""

from loader._pipeline.base import (
    PlanTransform,
    PseudoTransform,
    Step,
    Transform,
    UserStep,
    VisionTransform,
    as_callable,
    with_order,
    with_values,
)
from loader._pipeline.batched import BatchChain, batch_edits
from loader._pipeline.branching import MultiCrop, RandomApply, RandomChoice
from loader._pipeline.compose import (
    Compose,
    Pipeline,
    acts_on_batches,
    batch_stage,
    check_geometry,
    check_places,
    flattened,
    on_own_batch,
    settings_of,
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
)
