"""Every field of an experiment. The defaults are the paper's recipe for Sth-com with CLIP."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from ml_collections import ConfigDict
from pydantic import Field, model_validator

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings, MixingSettings, Settings

PAPER_CLIP = "openai/clip-vit-base-patch16"


class ScratchSettings(Settings):
    patch: int = Field(16, ge=1)
    width: int = Field(768, ge=4)
    layers: int = Field(12, ge=1)
    heads: int = Field(12, ge=1)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class VideoTowerSettings(Settings):
    pretrained: str | None = PAPER_CLIP
    scratch: ScratchSettings = ScratchSettings()
    frozen: bool = True
    frozen_temporal_embedding: bool = False
    adapters: bool = True
    first_adapted_layer: int | None = Field(None, ge=0)
    stochastic_depth: float = Field(0.2, ge=0, lt=1)


class LabelTowerSettings(Settings):
    kind: Literal["text", "table"] = "text"
    pretrained: str | None = None


class HeadSettings(Settings):
    kind: Literal["c2c", "aim"] = "c2c"
    hidden: int = Field(768, ge=1)
    pair_score: Literal["product", "sum"] = "product"
    logit_scale: float = Field(14.0, gt=0)


class ModelSettings(Settings):
    start_from: str | None = None
    video: VideoTowerSettings = VideoTowerSettings()
    labels: LabelTowerSettings = LabelTowerSettings()
    head: HeadSettings = HeadSettings()


class Ramp(Settings):
    """A loss weight: 0 before `start_epoch`, rising linearly, and full from `end_epoch` on."""

    weight: float = Field(ge=0)
    start_epoch: int = Field(ge=0)
    end_epoch: int = Field(ge=0)

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end_epoch < self.start_epoch:
            raise ValueError(f"end_epoch {self.end_epoch} is before start_epoch {self.start_epoch}")
        return self


class CprSettings(Settings):
    mixing: MixingSettings = MixingSettings()
    hard_negatives: Literal["donor_object", "own_object"] = "donor_object"
    margin: float = Field(0.5, ge=0)
    margin_loss: Ramp = Ramp(weight=0.1, start_epoch=15, end_epoch=15)


class LossSettings(Settings):
    component_weight: float = Field(0.2, ge=0)
    composition_weight: float = Field(1.0, ge=0)


class TrainSettings(Settings):
    epochs: int = Field(40, ge=1)
    batch_size: int = Field(128, ge=1)
    device_batch_size: int = Field(16, ge=1)
    warmup_epochs: float = Field(3.0, ge=0)
    learning_rate: float = Field(5e-4, ge=0)
    weight_decay: float = Field(1e-4, ge=0)
    text_learning_rate: float = Field(1e-4, ge=0)
    text_weight_decay: float = Field(1e-5, ge=0)
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    fused_attention: bool = True
    remat: bool = False
    shard_frozen: bool = False
    log_every_steps: int = Field(50, ge=1)
    checkpoint_every_steps: int = Field(500, ge=1)


class Config(Settings):
    seed: int = Field(0, ge=0, lt=2**31)
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    cpr: CprSettings = CprSettings()
    torc: Ramp = Ramp(weight=1.0, start_epoch=5, end_epoch=10)
    train: TrainSettings = TrainSettings()

    @model_validator(mode="after")
    def _torc_has_an_order_to_learn(self) -> Self:
        if self.torc.weight and self.model.head.kind == "aim":
            raise ValueError("the aim head has no verb encoder for TORC. Set torc.weight=0")
        if self.torc.weight and self.data.frames < 2:
            raise ValueError("TORC needs data.frames of 2 or more. Or set torc.weight=0")
        return self

    def maths(self) -> dict[str, Any]:
        """The fields that decide what a run computes, rather than where or how fast."""
        fields = flatten(self.model_dump())
        return {name: value for name, value in fields.items() if name not in FREE_ON_RESUME}


FREE_ON_RESUME = frozenset(
    {
        "cpr.mixing.mask_resolution",
        "data.cache",
        "data.labels",
        "data.skip_unreadable",
        "data.videos",
        "data.workers",
        "train.checkpoint_every_steps",
        "train.device_batch_size",
        "train.fused_attention",
        "train.log_every_steps",
        "train.precision",
        "train.remat",
        "train.shard_frozen",
    }
)

_NO_RCORE = {"cpr.mixing.probability": 0.0, "cpr.margin_loss.weight": 0.0, "torc.weight": 0.0}
_VARIANTS: dict[str, Mapping[str, Any]] = {
    "rcore": {},
    "c2c": _NO_RCORE,
    "aim": {**_NO_RCORE, "model.head.kind": "aim"},
    "fast": {"model.video.frozen_temporal_embedding": True},
    "released": {
        "cpr.mixing.mode": "box",
        "cpr.hard_negatives": "own_object",
        "cpr.margin_loss.weight": 0.5,
    },
}


def default_config() -> ConfigDict:
    """The defaults, for a config file to edit. Setting a field that does not exist is an error."""
    # Types are checked once, with ranges and choices, when the result becomes a `Config`.
    return ConfigDict(Config().model_dump(), type_safe=False).lock()


def apply_variant(
    config: ConfigDict, variant: str, more: Mapping[str, Mapping[str, Any]] | None = None
) -> ConfigDict:
    """Applies named sets of changes, such as `c2c` or `small,c2c`: the paper's, and `more`."""
    variants = {**_VARIANTS, **(more or {})}
    for name in variant.split(","):
        if name not in variants:
            raise UserError(f"There is no variant {name!r}. Choose from {', '.join(variants)}.")
        config.update_from_flattened_dict(variants[name])
    return config


def flatten(tree: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    flat = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            inner = flatten(value, separator)
            flat.update({f"{name}{separator}{key}": leaf for key, leaf in inner.items()})
        else:
            flat[name] = value
    return flat
