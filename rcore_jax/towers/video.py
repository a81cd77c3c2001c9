"""What every video tower is, and the registry that `model.video.kind` chooses from."""

import dataclasses
import functools
import os
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, Key, PyTree, UInt8
from pydantic import Field

from input_pipeline.errors import UserError
from input_pipeline.registry import Registry
from input_pipeline.settings import DataSettings, Options, Settings
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.core.needs import Need
from rcore_jax.core.roles import Role
from rcore_jax.layers.compute import Compute
from rcore_jax.weights import hub, keys
from rcore_jax.weights.keys import Shape, Tensors

# An explanation hides each region of a grid with so many along each side.
_REGIONS = 4

# A feature for each step in time or, from the towers of `quick`, features by their block's name.
TowerOutput = Float[Array, "B T D"] | dict[str, Array]

S = TypeVar("S", covariant=True)
Tower = TypeVar("Tower", bound=type["VideoTower"])


@dataclasses.dataclass(frozen=True)
class Published(Generic[S]):
    """A pretrained tower, as `VideoTower.from_pretrained` returns it.

    Attributes:
        spec: Its sizes, which are quick to get, so that a config is checked before any download.
        weights: A function that reads its weights, by their dotted names under `video.`. Those
            that it leaves out start from their initialisers.
    """

    spec: S
    weights: Callable[[], Tensors] = dict


class _Shapes(NamedTuple):
    """The shapes of a tower's output for one clip, and of its weights by their dotted names."""

    features: Shape
    weights: dict[str, Shape]


class VideoSpec(Settings):
    """A tower's sizes. Runs store them, so a new field's default must keep their outputs."""

    kind: str
    resolution: int
    pixel_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    pixel_std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    frozen: bool = True
    stochastic_depth: float = 0.0

    @property
    def tower(self) -> type["VideoTower"]:
        """The class of the Flax module that has these sizes."""
        return VIDEO_TOWERS[self.kind]

    @property
    def frame_count(self) -> int:
        """The frames that its weights are shaped for."""
        return getattr(self, "frames", 1)

    @property
    def feature_width(self) -> int:
        """D, the width of its features. A spec that knows it overrides this, to save a trace."""
        _, _, width = _traced(self).features
        return width

    @property
    def has_frame_features(self) -> bool:
        """Whether the tower gives a feature for each frame, rather than one for the whole clip."""
        _, steps, _ = _traced(self).features
        return steps == self.frame_count

    @property
    def feature_frames(self) -> int | None:
        """The length of its features' time axis, if that is not the clip's number of frames."""
        return None if self.has_frame_features else 1

    @property
    def leaves_order_to_head(self) -> bool:
        """Whether the mean of its features over time would lose which way things moved."""
        return not self.tower.sees_order

    def cache_identity(self) -> str:
        """Returns text for the cache key, with all that decides the feature but the weights."""
        return self.model_dump_json(exclude={"frozen", "stochastic_depth"})

    def module(self, compute: Compute | None = None) -> "VideoTower":
        """Returns the Flax module, which by default computes in float32 on one device."""
        return self.tower(self, compute or Compute())

    def initial_weights(self, key: Key[Array, ""]) -> dict[str, Array]:
        """Returns random weights, by their dotted names."""
        return flat_weights("video", self.module().init(key, _blank_clip(self)))

    def shapes(self) -> dict[str, Shape]:
        """Returns the shape of every weight, by its dotted name."""
        return dict(_traced(self).weights)

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this published spec with the config's frames, resolution and training options."""
        changes = {
            "resolution": data.resolution,
            "frames": data.frames,
            "frozen": settings.frozen and settings.pretrained is not None,
            "frozen_temporal_embedding": settings.frozen_temporal_embedding,
            "stochastic_depth": settings.stochastic_depth,
        }
        fields = type(self).model_fields
        return self.model_copy(update={name: changes[name] for name in changes if name in fields})

    def resampled(self, name: str, weight: np.ndarray, native: Self) -> np.ndarray:
        """Resamples a weight of the spec `native` to this spec's frames and resolution."""
        return weight

    def without_lora(self, weights: Tensors) -> tuple[Self, Tensors]:
        """Returns an equivalent spec and weights with any LoRA merged in, for an export."""
        return self, weights

    def describe(self) -> str:
        """Returns a few words on its sizes, for `rcore import` to print."""
        return f"A {self.kind} tower"


class PluginSpec(VideoSpec):
    """The spec of a user's tower that defines none. `options` is `model.video.options`."""

    frames: int
    options: Options = Field(default_factory=dict)


class VideoTower(nn.Module):
    """A Flax module from clips to features. Subclass it, and define `__call__(clips, clip_keys)`.

    It takes uint8 RGB `[B, T, R, R, 3]` and, in training, a random key for each clip. It returns
    float32 `[B, T, D]`, or `[B, 1, D]` for the whole clip. `self.spec` has `frames`, `resolution`
    and `options`, which is `model.video.options`.

    Attributes:
        sees_order: False if reordering the frames only reorders the features, which evaluation
            then does instead.
        reads: The optional fields of `model.video` that have an effect on it.
    """

    spec: Any
    compute: Compute

    Spec: ClassVar[type[VideoSpec]] = PluginSpec
    sees_order: ClassVar[bool] = True
    reads: ClassVar[tuple[str, ...]] = ()
    gives: ClassVar[frozenset[Need]] = frozenset()
    twin: ClassVar[Path | None] = None

    @classmethod
    def from_scratch(cls, config: Config) -> VideoSpec:
        """Returns the spec of a tower that has no pretrained weights."""
        video, data = config.model.video, config.data
        return PluginSpec(
            kind=video.kind, resolution=data.resolution, frames=data.frames, options=video.options
        )

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[VideoSpec]:
        """Opens the tower of `model.video.pretrained`, at the sizes that it was published with."""
        raise UserError(
            f"A {config.model.video.kind} tower trains from scratch. Set "
            "model.video.pretrained=None."
        )

    def per_frame(self, frames: UInt8[Array, "B T R R 3"]) -> PyTree:
        """Encodes each frame, so that overlapping clips can share the work. `per_clip` finishes.

        A tower may ignore order and still attend across frames, as adapters do. So a caller first
        checks on a test input that a frame's result does not depend on the other frames.
        """
        return self(frames, None)

    def per_clip(self, encoded: PyTree) -> TowerOutput:
        """Returns clips' features, given the `per_frame` results of their frames."""
        return encoded

    def occluded(self, clip: UInt8[Array, "T R R 3"]) -> TowerOutput:
        """Returns a batch of features: the whole clip's, then with each region hidden in turn.

        The regions are those of a square grid, row by row. One is hidden by painting it in the
        clip's mean colour, in all frames.
        """
        side = clip.shape[1]
        band_of_pixel = jnp.arange(side) * _REGIONS // side
        region_of_pixel = band_of_pixel[:, None] * _REGIONS + band_of_pixel
        mean_colour = clip.mean(axis=(0, 1, 2))
        # A module that is bound to its variables cannot be called inside a JAX loop.
        apply = functools.partial(self.clone().apply, self.variables)

        def features_without(region: Array) -> Float[Array, "T D"]:
            is_hidden = (region_of_pixel == region)[..., None]
            painted = jnp.where(is_hidden, mean_colour, clip).astype(jnp.uint8)
            return apply(painted[None], None)[0]

        # No pixel is in the region −1.
        return jax.lax.map(features_without, jnp.arange(-1, _REGIONS**2))

    @nn.nowrap
    def role(self, name: str) -> Role:
        """Returns how the optimiser treats the weight of this name."""
        return Role.FROZEN if self.spec.frozen else Role.VISUAL

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        """Maps its weights to their names and layouts in an export."""
        return keys.by_convention(self.spec.shapes(), "video.", "")

    @nn.nowrap
    def standardise(self, clips: UInt8[Array, "B T R R 3"]) -> Float[Array, "B T R R 3"]:
        """Scales RGB from 0–255 by the mean and the deviation that the tower was trained with."""
        mean, std = jnp.array(self.spec.pixel_mean), jnp.array(self.spec.pixel_std)
        return ((clips / 255 - mean) / std).astype(self.compute.dtype)


VIDEO_TOWERS = Registry[type[VideoTower]](
    "tower", "rcore_jax.towers", "rcore_jax.pretrained", "rcore_jax.probe"
)


def register_tower(
    name: str, *, twin: str | os.PathLike[str] | None = None
) -> Callable[[Tower], Tower]:
    """Decorates a subclass of `VideoTower`.

    Args:
        name: The value of `model.video.kind` that chooses it.
        twin: A Python file with the same tower in PyTorch, which `rcore export` needs.
    """

    def register(tower: Tower) -> Tower:
        if not (isinstance(tower, type) and issubclass(tower, VideoTower)):
            raise UserError(f"The tower {name!r} must be a subclass of rcore_jax.VideoTower.")
        tower.twin = None if twin is None else Path(twin).resolve()
        VIDEO_TOWERS.register(name, tower)
        return tower

    return register


def open_video_tower(config: Config, open_model: hub.Open) -> Published[VideoSpec]:
    """Returns the config's video tower, with any pretrained weights resized to its data."""
    settings = config.model.video
    tower = VIDEO_TOWERS[settings.kind]
    if settings.pretrained is None:
        return Published(tower.from_scratch(config).configured(settings, config.data))
    native = tower.from_pretrained(config, open_model)
    spec = native.spec.configured(settings, config.data)
    return Published(spec, lambda: resampled(native.weights(), native.spec, spec))


def resampled(weights: Tensors, native: VideoSpec, spec: VideoSpec) -> Tensors:
    """Resamples the video towers' weights from the frames and resolution of `native` to `spec`."""
    if (native.resolution, native.frame_count) == (spec.resolution, spec.frame_count):
        return weights
    resized = dict(weights)
    for name, weight in weights.items():
        if is_video(name):
            _, _, name_in_tower = name.partition(".")
            resized[name] = spec.resampled(name_in_tower, weight, native)
    return resized


def is_video(name: str) -> bool:
    """Whether a weight of a whole model belongs to one of its video towers."""
    return name.partition(".")[0].endswith("video")


def require_multiple(field: str, value: int, name: str, step: int) -> None:
    """Refuses a config `field` that is no multiple of `step`, which is the tower's `name`."""
    if value % step:
        raise UserError(
            f"{field} is {value}, but must be a multiple of the tower's {name}, {step}. "
            f"Try {value + step - value % step}."
        )


def flat_weights(part: str, variables: Mapping[str, Any]) -> dict[str, Array]:
    """Turns a Flax module's nested parameters into one dictionary, by names under `part.`."""
    return traverse_util.flatten_dict({part: variables.get("params", {})}, sep=".")


def _blank_clip(spec: VideoSpec) -> UInt8[Array, "1 T R R 3"]:
    return jnp.zeros((1, spec.frame_count, spec.resolution, spec.resolution, 3), jnp.uint8)


def _traced(spec: VideoSpec) -> _Shapes:
    """Returns the shapes of a tower's output and of its weights."""
    return _trace_once(spec, cast(Hashable, spec.tower))


@functools.cache
def _trace_once(spec: VideoSpec, tower: Hashable) -> _Shapes:
    """Finds a tower's shapes by tracing it, with no arithmetic, and remembers them.

    The class `tower` is part of the key, since a plug-in may be defined anew under its name.
    """
    initialise = spec.module().init_with_output
    features, variables = jax.eval_shape(initialise, jax.random.key(0), _blank_clip(spec))
    weights = flat_weights("video", variables)
    return _Shapes(features.shape, {name: weight.shape for name, weight in weights.items()})
