"""A model's sizes, resolved from a config and its pretrained files. Stored with every run.

A field that is added here needs a default under which stored models compute what they did.
"""

from typing import ClassVar, Literal

from pydantic import Field

from input_pipeline.settings import Settings
from rcore_jax.config import HeadSettings, LoraSettings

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
    norm: Literal["layer", "rms"] = "layer"
    post_norm: bool = False
    qkv_bias: bool = True
    qk_norm: bool = False

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class _VideoSpec(Settings):
    sees_order: ClassVar[bool] = True

    resolution: int
    pixel_mean: tuple[float, float, float] = IMAGENET_MEAN
    pixel_std: tuple[float, float, float] = IMAGENET_STD
    frozen: bool = True
    stochastic_depth: float = 0.0

    @property
    def frame_count(self) -> int:
        """The frames that its weights are shaped for."""
        return getattr(self, "frames", 1)

    @property
    def has_frame_features(self) -> bool:
        """Otherwise it gives one feature for the whole clip."""
        return False


class _PatchSpec(_VideoSpec):
    transformer: TransformerSpec
    patch: int
    first_adapted_layer: int | None = None

    @property
    def grid(self) -> int:
        return self.resolution // self.patch

    def is_adapted(self, layer: int) -> bool:
        return self.first_adapted_layer is not None and layer >= self.first_adapted_layer


class VitSpec(_PatchSpec):
    sees_order: ClassVar[bool] = False

    kind: Literal["vit"] = "vit"
    patch_bias: bool = True
    pre_norm: bool = False
    projection: int | None = None
    frozen_temporal_embedding: bool = False

    @property
    def feature_width(self) -> int:
        return self.projection or self.transformer.width

    @property
    def has_frame_features(self) -> bool:
        return True


class PoolingSpec(Settings):
    heads: int
    width: int


class JointSpec(_PatchSpec):
    """With `pooling`, a feature for each frame. Without, the class token."""

    kind: Literal["joint"] = "joint"
    frames: int
    pooling: PoolingSpec | None = None
    lora: LoraSettings = LoraSettings()

    @property
    def feature_width(self) -> int:
        return self.pooling.width if self.pooling else self.transformer.width

    @property
    def has_frame_features(self) -> bool:
        return self.pooling is not None


class MvitSpec(_VideoSpec):
    """Each stage after the first doubles the width and the heads, and halves the grid."""

    kind: Literal["mvit"] = "mvit"
    frames: int
    width: int
    heads: int
    depths: tuple[int, int, int, int]

    @property
    def feature_width(self) -> int:
        return 8 * self.width


VideoSpec = VitSpec | JointSpec | MvitSpec


class TextSpec(Settings):
    """A prompt's length counts its start and end tokens. `pretrained` has the full token table.

    An encoder that is read at the end token is causal. The others are BERTs.
    """

    kind: Literal["text"] = "text"
    transformer: TransformerSpec
    positions: int
    projection: int | None
    verb_lengths: tuple[int, ...]
    object_lengths: tuple[int, ...]
    pooling: Literal["end", "first", "mean"] = "end"
    pretrained: str | None = None


class TableSpec(Settings):
    kind: Literal["table"] = "table"
    verbs: int
    objects: int


class ClassesSpec(Settings):
    """For heads that classify, and embed no labels. `extras` has each further component's names."""

    kind: Literal["classes"] = "classes"
    verbs: int
    objects: int
    seen_pairs: tuple[int, ...]
    extras: tuple[tuple[str, ...], ...] = ()


LabelSpec = TextSpec | TableSpec | ClassesSpec


class Architecture(Settings):
    video: VideoSpec = Field(discriminator="kind")
    labels: LabelSpec = Field(discriminator="kind")
    head: HeadSettings
    towers: Literal["shared", "independent"] = "shared"
    frozen_towers: bool = False

    @property
    def embedding_width(self) -> int:
        return self.head.width or self.video.feature_width

    @property
    def has_unit_features(self) -> bool:
        """Frame features that meet label embeddings are normalised."""
        return self.video.has_frame_features and self.head.embeds_labels

    @property
    def tower_of(self) -> dict[str, str]:
        """Each component's video tower. The first, `video`, holds the frozen weights of all."""
        shares = self.towers == "shared"
        return {
            name: "video" if shares or name == "verb" else f"{name}_video"
            for name in ("verb", "object", *self.head.extras)
        }

    @property
    def video_towers(self) -> list[str]:
        return list(dict.fromkeys(self.tower_of.values()))

    @property
    def extra_names(self) -> dict[str, tuple[str, ...]]:
        names = self.labels.extras if isinstance(self.labels, ClassesSpec) else ()
        return dict(zip(self.head.extras, names, strict=True))
