"""A model's sizes, resolved from a config and its pretrained files. Stored with every run.

A field that is added to any spec needs a default under which stored models compute what they did.
"""

from typing import Any, Literal

from pydantic import SerializeAsAny, field_validator

from input_pipeline.settings import Settings
from rcore_jax.core.config import HeadSettings
from rcore_jax.core.needs import Need
from rcore_jax.heads import HEADS, Head
from rcore_jax.probe.block_set import BlockSet
from rcore_jax.probe.spec import BlocksSpec
from rcore_jax.towers.labels import LABEL_TOWERS, LabelSpec
from rcore_jax.towers.video import VIDEO_TOWERS, VideoSpec


class Architecture(Settings):
    """The specs of a model's video tower and label tower, and its head's settings."""

    video: SerializeAsAny[VideoSpec]
    labels: SerializeAsAny[LabelSpec]
    head: HeadSettings
    towers: Literal["shared", "independent"] = "shared"
    frozen_towers: bool = False

    @field_validator("video", mode="before")
    @classmethod
    def _as_its_video_towers_spec(cls, spec: VideoSpec | dict[str, Any]) -> VideoSpec:
        """Reads a spec that comes from JSON as the subclass that its `kind` names."""
        if isinstance(spec, dict):
            return VIDEO_TOWERS[spec["kind"]].Spec.model_validate(spec)
        return spec

    @field_validator("labels", mode="before")
    @classmethod
    def _as_its_label_towers_spec(cls, spec: LabelSpec | dict[str, Any]) -> LabelSpec:
        if isinstance(spec, dict):
            return LABEL_TOWERS[spec["kind"]].Spec.model_validate(spec)
        return spec

    @property
    def blocks(self) -> BlockSet | None:
        """The named blocks that the video tower gives, or None if it gives one array."""
        return self.video.block_set if isinstance(self.video, BlocksSpec) else None

    @property
    def head_blocks(self) -> BlockSet | None:
        """Those blocks if the head reads them by name, or None if it reads features over time."""
        return self.blocks if Need.BLOCKS in self.head_class.needs else None

    @property
    def head_class(self) -> type[Head]:
        return HEADS[self.head.kind]

    @property
    def embedding_width(self) -> int:
        """The width in which clips and labels are compared."""
        return self.head.width or self.video.feature_width

    @property
    def has_unit_features(self) -> bool:
        """Whether features are normalised, as frame features that meet label embeddings are."""
        return self.video.has_frame_features and self.head_class.embeds_labels

    @property
    def tower_of(self) -> dict[str, str]:
        """Maps each component to its video tower. The first, `video`, has all frozen weights."""
        towers = {"verb": "video"}
        for component in ("object", *self.head.extras):
            towers[component] = "video" if self.towers == "shared" else f"{component}_video"
        return towers

    @property
    def video_towers(self) -> list[str]:
        """The distinct video towers' names, with which their weights' names begin."""
        return list(dict.fromkeys(self.tower_of.values()))

    @property
    def tower_scopes(self) -> list[str]:
        """What the weights' names begin with, for each pretrained model within the video tower."""
        if isinstance(self.video, BlocksSpec):
            return [f"video.{part}" for part in self.video.towers]
        return ["video"]

    @property
    def extra_names(self) -> dict[str, tuple[str, ...]]:
        """The classes of each further component, `target` and `tool`, that the head scores."""
        return dict(zip(self.head.extras, self.labels.extra_classes, strict=True))
