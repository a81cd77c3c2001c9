"""Every field of an experiment. The defaults are the paper's recipe for Sth-com with CLIP."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from ml_collections import ConfigDict
from pydantic import Field, model_validator

from input_pipeline.settings import DataSettings, MixingSettings, Options, ReadingSettings, Settings

PAPER_CLIP = "openai/clip-vit-base-patch16"


class ScratchSettings(Settings):
    """The sizes of a video tower that has no pretrained config to take them from."""

    patch: int = Field(16, ge=1)
    width: int = Field(768, ge=4)
    layers: int = Field(12, ge=1)
    heads: int = Field(12, ge=1)
    mlp_width: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class LoraSettings(Settings):
    """Low-rank adaptation (Hu et al., 2022) of the layers named in `targets`."""

    rank: int = Field(16, ge=1)
    alpha: float = Field(64.0, gt=0)
    dropout: float = Field(0.05, ge=0, lt=1)
    targets: str = Field(
        "qkv,mlp_in,mlp_out", pattern=r"^(qkv|out|mlp_in|mlp_out)(,(qkv|out|mlp_in|mlp_out))*$"
    )

    @property
    def layers(self) -> set[str]:
        return set(self.targets.split(","))


class VideoTowerSettings(Settings):
    """Which video tower to use, where its weights come from, and which of them train."""

    kind: str = "vit"
    options: Options = Field(default_factory=dict)
    pretrained: str | None = PAPER_CLIP
    overlay: str | None = None
    size: Literal["auto", "small", "medium", "large"] = "medium"
    scratch: ScratchSettings = ScratchSettings()
    frozen: bool = True
    frozen_temporal_embedding: bool = False
    adapters: bool = True
    use_lora: bool = False
    first_adapted_layer: int | None = Field(None, ge=0)
    lora: LoraSettings = LoraSettings()
    stochastic_depth: float = Field(0.2, ge=0, lt=1)


class LabelTowerSettings(Settings):
    """How verbs and objects are embedded: by a text encoder, or in a learned table."""

    kind: Literal["text", "table"] = "text"
    pretrained: str | None = None
    tokenizer: str | None = None


class HeadSettings(Settings):
    """The head, which turns video features and label embeddings into scores."""

    kind: str = "c2c"
    options: Options = Field(default_factory=dict)
    hidden: int = Field(768, ge=1)
    pair_score: Literal["product", "sum"] = "product"
    logit_scale: float = Field(14.0, gt=0)
    width: int | None = Field(None, ge=2)
    motion_gain: float = Field(1.0, gt=0)
    pooling: Literal["mean", "attention"] = "mean"
    dropout: float = Field(0.0, ge=0, lt=1)
    components: int = Field(2, ge=2, le=4)

    @property
    def extras(self) -> tuple[str, ...]:
        """The components beyond verb and object."""
        return ("target", "tool")[: self.components - 2]


class ModelSettings(Settings):
    """The towers and the head, and any trained model that they start from."""

    start_from: str | None = None
    towers: Literal["shared", "independent"] = "shared"
    frozen_towers: bool = False
    video: VideoTowerSettings = VideoTowerSettings()
    labels: LabelTowerSettings = LabelTowerSettings()
    head: HeadSettings = HeadSettings()


class Ramp(Settings):
    """A loss weight: 0 before `start_epoch`, rising linearly, and full from `end_epoch` on."""

    weight: float = Field(ge=0)
    start_epoch: int = Field(0, ge=0)
    end_epoch: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.end_epoch < self.start_epoch:
            raise ValueError(f"end_epoch {self.end_epoch} is before start_epoch {self.start_epoch}")
        return self

    @property
    def first_epoch(self) -> int:
        """The first epoch, counted from 0, in which the weight is above 0."""
        if self.end_epoch == self.start_epoch:
            return self.start_epoch
        # A rising weight is still 0 in its first epoch.
        return self.start_epoch + 1


class TorcSettings(Ramp):
    """The weight of the temporal order regulariser, and which of its two terms are used."""

    terms: Literal["both", "cosine", "entropy"] = "both"


class CprSettings(Settings):
    """Co-occurrence prior regularisation: mixing in other objects, and its two losses."""

    mixing: MixingSettings = MixingSettings()
    hard_negatives: Literal["donor_object", "own_object"] = "donor_object"
    label_space: Literal["expanded", "per_clip", "seen", "all"] = "expanded"
    group_size: int | None = Field(16, ge=1)
    penalty_set: Literal["frequent", "all"] = "frequent"
    margin: float = Field(0.5, ge=0)
    margin_loss: Ramp = Ramp(weight=0.1, start_epoch=15, end_epoch=15)


class LossSettings(Settings):
    """The weights of the losses other than TORC and CPR's margin. `terms` are plug-ins'."""

    component_weight: float = Field(0.2, ge=0)
    composition_weight: float = Field(1.0, ge=0)
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    independence_weight: float = Field(0.0, ge=0)
    prior_weight: float = Field(0.0, ge=0)
    crossed_weight: float = Field(0.0, ge=0)
    terms: dict[str, Ramp] = Field(default_factory=dict)
    options: Options = Field(default_factory=dict)


class TrainSettings(Settings):
    """The optimiser and its schedule, and how a step is run on the devices."""

    epochs: int = Field(40, ge=1)
    batch_size: int = Field(128, ge=1)
    device_batch_size: int = Field(16, ge=1)
    warmup_epochs: float = Field(3.0, ge=0)
    scale_schedule: bool = False
    learning_rate: float = Field(5e-4, ge=0)
    weight_decay: float = Field(1e-4, ge=0)
    text_learning_rate: float = Field(1e-4, ge=0)
    text_weight_decay: float = Field(1e-5, ge=0)
    decay_vectors: bool = True
    gradient_clip: float | None = Field(None, gt=0)
    select: Literal["harmonic_mean", "seen"] = "harmonic_mean"
    cache_features: bool = False
    precision: Literal["auto", "fastest", "bfloat16", "float32"] = "auto"
    fused_attention: bool = True
    remat: bool = False
    shard_frozen: bool = False
    log_every_steps: int = Field(50, ge=1)
    checkpoint_every_steps: int = Field(500, ge=1)


class TimelineSettings(Settings):
    """What a closed-form fit learns for `rcore timeline`, when its clips come from longer videos.

    Without a `frame_model`, timelines slide the classifier of clips along a video. With
    `gaps_are_idle`, it learns all that lies between the labels as idle, whatever that looks like.
    `curves` lists the actions for which the report shows what each sensitivity does.
    """

    frame_model: bool = True
    gaps_are_idle: bool = False
    curves: str | None = None


class Config(Settings):
    """A whole experiment. `docs/configuration.md` explains each field."""

    seed: int = Field(0, ge=0, lt=2**31)
    data: DataSettings = DataSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    cpr: CprSettings = CprSettings()
    torc: TorcSettings = TorcSettings(weight=1.0, start_epoch=5, end_epoch=10)
    train: TrainSettings = TrainSettings()
    timeline: TimelineSettings = TimelineSettings()

    def defining_fields(self) -> dict[str, Any]:
        """Returns the dotted fields that decide what a run computes, not where or how fast."""
        fields = flatten(self.model_dump())
        fields[_MASKS] = mask_cells(fields)
        fields["cpr.group_size"] = self._effective_group_size()
        if not self.cpr.mixing.probability and self.cpr.label_space != "all":
            # With no mixes to add, the others are one set.
            fields["cpr.label_space"] = "expanded"
        return {name: value for name, value in fields.items() if name not in FREE_ON_RESUME}

    def _effective_group_size(self) -> int | None:
        """Returns `cpr.group_size`, or None if one group of the whole batch computes the same."""
        cpr = self.cpr
        uses_groups = cpr.label_space == "expanded" or cpr.mixing.donor == "group"
        if not (cpr.mixing.probability and uses_groups):
            return None
        if cpr.group_size is None or cpr.group_size >= self.train.batch_size:
            return None
        return cpr.group_size


# Sections to which a config may add fields.
OPEN_SECTIONS = (
    "data.options",
    "loss.options",
    "loss.terms",
    "model.head.options",
    "model.video.options",
)
# The fields that `train.scale_schedule` keeps in proportion to `train.epochs`.
SCHEDULE = (
    "train.warmup_epochs",
    "torc.start_epoch",
    "torc.end_epoch",
    "cpr.margin_loss.start_epoch",
    "cpr.margin_loss.end_epoch",
)
_MASKS = "cpr.mixing.mask_resolution"
# The fields that say where or how fast a run computes, and so may change when it is resumed.
FREE_ON_RESUME = frozenset(
    {
        "data.annotations",
        "data.cache",
        "data.labels",
        "data.skip_unreadable",
        "data.videos",
        "data.workers",
        "timeline.curves",
        "train.checkpoint_every_steps",
        "train.device_batch_size",
        "train.fused_attention",
        "train.log_every_steps",
        "train.precision",
        "train.remat",
        "train.scale_schedule",
        "train.shard_frozen",
    }
    # The digest of the labels tells if these change the clips.
    | {f"data.{name}" for name in ReadingSettings.model_fields}
)


def default_config() -> ConfigDict:
    """Returns the defaults, for a config file to edit. Setting an unknown field is an error."""
    # Types are checked once, with ranges and choices, when the result becomes a `Config`.
    config = ConfigDict(Config().model_dump(), type_safe=False).lock()
    for section in OPEN_SECTIONS:
        config[section].unlock()
    return config


def mask_cells(fields: Mapping[str, Any]) -> int | None:
    """Returns the side of the motion masks' grid, or None if masks are exact or not used."""
    has_masks = fields["cpr.mixing.mode"] in ("in_place", "box")
    if not (has_masks and fields["cpr.mixing.probability"]):
        return None
    cells = fields[_MASKS]
    is_exact = cells is None or cells >= fields["data.resolution"]
    return None if is_exact else cells


def is_within(field: str, sections: Iterable[str]) -> bool:
    """Says whether a dotted field is one of `sections`, or lies inside one."""
    return any(f"{field}.".startswith(f"{section}.") for section in sections)


def flatten(tree: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    """Turns nested dictionaries into one, whose keys are paths such as `train.epochs`."""
    flat = {}
    for name, value in tree.items():
        if isinstance(value, Mapping):
            inner = flatten(value, separator)
            flat.update({f"{name}{separator}{key}": leaf for key, leaf in inner.items()})
        else:
            flat[name] = value
    return flat
