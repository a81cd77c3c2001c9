"""The base of the towers of `quick`: frozen pretrained models, whose tokens go to the blocks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from input_pipeline.errors import UserError
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.core.needs import Need
from rcore_jax.core.roles import Role
from rcore_jax.layers import drop_path
from rcore_jax.probe.tokens import Tokens
from rcore_jax.towers.video import Published, VideoSpec, VideoTower
from rcore_jax.weights import hub, keys

# An explanation hides each region of a grid with so many along each side.
_REGIONS = 7

# 1 for each region of the picture that the blocks may read, and 0 for a hidden one.
RegionMasks = Float[Array, "K side side"]


class BlocksTower(VideoTower):
    """Gives each block's features, by its name. A subclass defines `tokens`."""

    gives = frozenset({Need.BLOCKS})
    # Each is replaced by the option of that name in `model.video.options`.
    default_models: ClassVar[dict[str, str]]

    @classmethod
    def from_scratch(cls, config: Config) -> VideoSpec:
        """Refuses, since frozen towers with random weights would be of no use."""
        raise UserError(
            "The quick model's towers never train. Set model.video.pretrained to a SigLIP."
        )

    @classmethod
    def opened(
        cls, settings: VideoTowerSettings, open_model: hub.Open
    ) -> dict[str, hub.Pretrained]:
        """Opens each of the `model_names`."""
        return {role: open_model(name) for role, name in cls.model_names(settings).items()}

    @classmethod
    def model_names(cls, settings: VideoTowerSettings) -> dict[str, str]:
        """Returns each pretrained model that the settings name, or its default, by its role."""
        unknown = settings.options.keys() - cls.default_models.keys()
        if unknown:
            raise UserError(
                f"The {settings.kind} tower has no option {', '.join(unknown)}, only "
                f"{', '.join(cls.default_models)}."
            )
        names = cls.default_models | settings.options | {"looks": settings.pretrained}
        return {role: str(name) for role, name in names.items()}

    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> dict[str, Array]:
        """Returns each block's features. The towers are frozen, so they use no random keys."""
        return self.encode(clips)

    def tokens(self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None) -> Tokens:
        """Runs the pretrained models, and returns what the blocks read."""
        raise NotImplementedError

    def encode(
        self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None = None
    ) -> dict[str, Array]:
        """Returns each block's features. With K `masks`, a batch of one clip gives K rows."""
        features = self.spec.block_set.features(self.tokens(clips, masks))
        if masks is None:
            return features
        # A block that no mask affects has given a single row.
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (len(masks), *x.shape[1:])), features)

    def occluded(self, clip: UInt8[Array, "T R R 3"]) -> dict[str, Array]:
        """Returns the blocks' features of the whole clip, then with each region hidden in turn.

        It hides tokens instead of pixels, so the pretrained models run only once.
        """
        regions = _REGIONS**2
        hidden = jnp.vstack([jnp.zeros(regions), jnp.eye(regions)])
        return self.encode(clip[None], 1 - hidden.reshape(-1, _REGIONS, _REGIONS))

    @nn.nowrap
    def role(self, name: str) -> Role:
        """Tells the optimiser that no weight of this tower trains."""
        return Role.FROZEN

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        """Maps our weights' names to PyTorch's, each under the name of the model that has it."""
        table = []
        for name in self.spec.towers:
            for key in getattr(self.spec, name).module().key_table():
                ours = key.ours.replace("video.", f"video.{name}.", 1)
                theirs = tuple(f"{name}.{exported}" for exported in key.theirs)
                table.append(dataclasses.replace(key, ours=ours, theirs=theirs))
        return table


def joined_weights(towers: Mapping[str, Published[Any]]) -> keys.Tensors:
    """Reads several pretrained models' weights into one dictionary, each under `video.NAME.`.

    A weight that we add to a published model, such as a temporal embedding, is set to zeros, at
    which it has no effect.
    """
    joined = keys.Tensors()
    for tower_name, tower in towers.items():
        weights = tower.weights()
        for name, shape in tower.spec.shapes().items():
            if name not in weights:
                weights[name] = np.zeros(shape, np.float32)
        joined |= keys.renamed(weights, "video", f"video.{tower_name}")
    return joined


def on_grid(
    maps: Float[Array, "B h w"] | None, grid: tuple[int, ...], method: str = "bilinear"
) -> Float[Array, "#B #N"]:
    """Resizes maps of weights to a grid of patches, and flattens each. None stands for all ones."""
    if maps is None:
        return jnp.ones((1, 1))
    resized = jax.image.resize(maps, (len(maps), *grid), method, antialias=False)
    return resized.reshape(len(maps), -1)
