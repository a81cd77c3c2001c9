"""A model's sizes, resolved from a config and its pretrained files. Stored with every run."""

from typing import Literal

from pydantic import Field

from input_pipeline.settings import Settings
from rcore_jax.config import HeadSettings

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class TransformerSpec(Settings):
    width: int
    layers: int
    heads: int
    mlp_width: int
    activation: Literal["gelu", "quick_gelu"]
    epsilon: float
    layer_scale: bool = False


class VitSpec(Settings):
    kind: Literal["vit"] = "vit"
    transformer: TransformerSpec
    resolution: int
    patch: int
    patch_bias: bool = True
    pre_norm: bool = False
    projection: int | None = None
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    pixel_std: tuple[float, float, float] = IMAGENET_STD
    frozen: bool = True
    frozen_temporal_embedding: bool = False
    first_adapted_layer: int | None = None
    stochastic_depth: float = 0.0

    @property
    def grid(self) -> int:
        return self.resolution // self.patch

    @property
    def feature_width(self) -> int:
        return self.projection or self.transformer.width

    def is_adapted(self, layer: int) -> bool:
        return self.first_adapted_layer is not None and layer >= self.first_adapted_layer


class TextSpec(Settings):
    """A prompt's length counts its start and end tokens. `pretrained` has the full token table."""

    kind: Literal["text"] = "text"
    transformer: TransformerSpec
    positions: int
    projection: int
    verb_lengths: tuple[int, ...]
    object_lengths: tuple[int, ...]
    pretrained: str | None = None


class TableSpec(Settings):
    kind: Literal["table"] = "table"
    verbs: int
    objects: int


class Architecture(Settings):
    video: VitSpec
    labels: TextSpec | TableSpec = Field(discriminator="kind")
    head: HeadSettings
