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
from loader._pipeline.compose import (
    Compose,
    Pipeline,
    acts_on_batches,
    batch_stage,
    flattened,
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

__all__ = [
    "IMAGE_NAMES",
    "ROLES",
    "Compose",
    "NamedRoles",
    "Pipeline",
    "PlanTransform",
    "PseudoTransform",
    "Roles",
    "Step",
    "Transform",
    "UserStep",
    "VisionTransform",
    "acts_on_batches",
    "annotation_role",
    "as_callable",
    "batch_stage",
    "find_fields",
    "flattened",
    "order_by_names",
    "with_masks_marked",
    "with_order",
    "with_values",
]
