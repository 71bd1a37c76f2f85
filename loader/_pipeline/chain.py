"""Transforms that edit an image's plan, and how a run of them acts on a sample."""

from __future__ import annotations

from abc import abstractmethod

from loader._common import Draws, Sample, current_draws
from loader._pipeline.base import Trait, VisionTransform
from loader._pipeline.clips import for_frames, is_clip
from loader._pipeline.roles import Roles, find_fields, value_at, with_values
from loader._pixels import Canvas, ImagePlan, Recipe, Scene, as_plan, rendered


class PlanTransform(VisionTransform):
    """A transform that edits an image's plan, so that a run of them costs one pass over the pixels.

    Subclasses write `edit`. Boxes, masks and keypoints follow by themselves.
    """

    _traits = Trait.GEOMETRY
    _refuses_targets = False  # Its original in torchvision moves the boxes of an (image, target).
    _takes_clips = True  # All its randomness comes from the draws.

    @abstractmethod
    def edit(self, canvas: Canvas, draws: Draws) -> None:
        """Call the canvas's `crop`, `flip`, `resize` or `pad`, choosing by the sample's draws."""

    def _add_to(self, recipe: Recipe) -> None:
        """Describe `edit`, so that native code can do it to a whole batch with the same draws."""
        recipe.require(False)

    def apply(self, input: Sample) -> Sample:
        return rendered(Chain([self], self._own_order, False)(input))

    def _check_beside_boxes(self) -> None:
        """Raise if it would move the image and leave them behind."""

    def _is_plainly_planar(self, shape: tuple[int, ...]) -> bool:
        """Whether this stage can tell that an array is (channels, height, width)."""
        return False


class Chain:
    """Built-in transforms that follow each other and share an order."""

    def __init__(self, stages: list[PlanTransform], order: Roles | None, planar: bool) -> None:
        self.stages = stages
        self.order = order
        self._planar = planar  # An earlier stage made the image (channels, height, width).

    def __call__(self, sample: Sample) -> Sample:
        draws = current_draws()
        first = sample[0] if type(sample) is tuple else sample
        if first is not sample and type(sample[-1]) is dict:
            self._check_target(sample[-1])
        if self.order is None and type(first) is ImagePlan:
            for stage in self.stages:  # The usual case, and the one that must cost least.
                stage.edit(first, draws)
            return sample
        fields = find_fields(sample, self.order)
        if missing := {at for at, _ in fields if at is not None and sample[at] is None}:
            fields = [(at, role) for at, role in fields if at not in missing]
            if not any(role in ("image", "mask") for _, role in fields):
                return sample
        places, roles = [place for place, _ in fields], [role for _, role in fields]
        values = [value_at(sample, place) for place in places]
        image = values[roles.index("image")] if "image" in roles else None
        if not is_clip(image):
            return with_values(sample, places, self._edited(values, roles, draws))
        for stage in self.stages:
            if not stage._takes_clips:
                raise ValueError(
                    f"{type(stage).__name__} would draw anew for each frame of a clip, of shape "
                    f"{image.shape}; use built-in transforms, or a function of your own"
                )
        return with_values(sample, places, for_frames(self._edited, values, roles, draws))

    def _check_target(self, target: dict[object, object]) -> None:
        names = target.keys() & {"boxes", "masks", "keypoints"}
        if names and any(stage._refuses_targets for stage in self.stages):
            raise ValueError(
                f"the {min(map(str, names))} of an (image, target) would not move with the image; "
                'make the sample one dict, as in {"image": image, **target}'
            )

    def _edited(self, values: list[Sample], roles: list[str], draws: Draws) -> list[Sample]:
        image = values[roles.index("image")] if "image" in roles else None
        planar = self._planar or self.stages[0]._is_plainly_planar(getattr(image, "shape", ()))
        scene = as_plan(image, planar) if roles == ["image"] else Scene(values, roles, planar)
        for stage in self.stages:
            stage.edit(scene, draws)
        return scene.values() if isinstance(scene, Scene) else [scene]
