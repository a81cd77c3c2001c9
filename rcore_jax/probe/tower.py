"""The frozen tower of `quick:light`: what changed in a clip, and what is where it changed.

It holds two pretrained image models. `motion`, a DINOv2, has good patch tokens, and finds the
patches that differ between the first and the last frame. `looks`, a SigLIP, then says what those
patches and the whole scene show. The tower gives a dictionary of features, one for each block.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from pydantic import SerializeAsAny, field_validator

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings, Settings
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.core.needs import Need
from rcore_jax.core.roles import Role
from rcore_jax.core.scores import normalise
from rcore_jax.heads import EmbedTexts
from rcore_jax.layers import drop_path
from rcore_jax.pretrained.siglip import ProbePooling, Siglip, SiglipSpec
from rcore_jax.probe.block_set import BlockSet, default_blocks
from rcore_jax.probe.blocks import BLOCKS, Block
from rcore_jax.probe.tokens import ActionFeatures, Tokens
from rcore_jax.towers import families
from rcore_jax.towers.backbone import ImageBackbone, ReadWeights
from rcore_jax.towers.video import (
    Published,
    VideoSpec,
    VideoTower,
    register_tower,
    require_multiple,
)
from rcore_jax.towers.vit import Vit, VitSpec
from rcore_jax.weights import hub, keys

MOTION_MODEL = "facebook/dinov2-small"
# An explanation hides each region of a grid with so many along each side.
_REGIONS = 7

# 1 for each region of the picture that the blocks may read, and 0 for a hidden one.
RegionMasks = Float[Array, "K side side"]


class StillTokens(NamedTuple):
    """DINOv2's unit patch tokens of every frame, and SigLIP's of at least the first and last."""

    patches: Float[Array, "B T N D"]
    siglip: Float[Array, "B frames M E"]


class NameReading(Settings):
    """How names are scored: their text `prompt`, and a new name's logit per unit of z-score."""

    prompt: str
    new_name_scale: float


class ChangeSpec(VideoSpec):
    """The sizes of the two image models, the blocks, and all of their constants.

    A run stores all that a prediction needs, so that no later default changes it.
    """

    # The fields that are the specs of pretrained models.
    towers: ClassVar[tuple[str, ...]] = "motion", "looks"

    kind: str = "change"
    frames: int
    motion: VitSpec
    looks: SiglipSpec
    blocks: tuple[SerializeAsAny[Block], ...]
    change_floor: float = 1e-4
    verb_names: NameReading = NameReading(
        prompt="a photo of someone about to {} something.", new_name_scale=1.0
    )
    object_names: NameReading = NameReading(prompt="a photo of a {}.", new_name_scale=1.5)

    @field_validator("blocks", mode="before")
    @classmethod
    def _as_their_own_classes(cls, blocks: Sequence[Block | dict[str, Any]]) -> list[Block]:
        """Reads each block that comes from JSON as the subclass that its `kind` names."""
        return [
            BLOCKS[block["kind"]].model_validate(block) if isinstance(block, dict) else block
            for block in blocks
        ]

    @property
    def block_set(self) -> BlockSet:
        """The blocks, together with the sizes that their features depend on."""
        return BlockSet(self.blocks, self.tower_widths, self.feature_frames)

    @property
    def tower_widths(self) -> dict[str, int]:
        """The widths of the towers' outputs, by name, from which the blocks take theirs."""
        return {"motion": self.motion.transformer.width, "looks": self.looks.feature_width}

    @property
    def feature_frames(self) -> int:
        """The steps in time that a head gets. Here there is one for every frame of the clip."""
        return self.frames

    @property
    def feature_width(self) -> int:
        """The width of one step of the blocks' features, for a head that reads them over time."""
        blocks = self.block_set
        return sum(blocks.width_of(block) for block in blocks.computed)

    @property
    def has_frame_features(self) -> bool:
        """True, since the blocks can be laid out over time for a head such as C2C."""
        return True

    def block_identity(self, block: Block) -> str:
        """Returns text for a block's cache key: all that decides its features but the weights.

        Other blocks and other towers are left out, so that changing those keeps its cache.
        """
        shared_settings = self.model_dump_json(include={"change_floor", *block.towers})
        return block.cache_identity() + shared_settings

    def verb_directions(
        self, verbs: Sequence[str | None], embed_texts: EmbedTexts
    ) -> Float[np.ndarray, "E V"] | None:
        """Returns None, as only a tower with a video model can match verbs' names with a clip."""
        return None

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec with the data's number of frames, and its resolution in every tower."""
        if data.frames < 2:
            raise UserError("The quick model compares frames, so data.frames must be 2 or more.")
        common_patch = math.lcm(self.motion.patch, self.looks.patch)
        require_multiple("data.resolution", data.resolution, "two patches", common_patch)
        changes: dict[str, object] = {"resolution": data.resolution, "frames": data.frames}
        for name in self.towers:
            changes[name] = self._part(name).model_copy(update={"resolution": data.resolution})
        return self.model_copy(update=changes)

    def resampled(self, name: str, weight: np.ndarray, native: Self) -> np.ndarray:
        """Resizes a weight, such as `motion.positions`, from the sizes of `native` to these."""
        tower, _, name_in_tower = name.partition(".")
        ours, theirs = self._part(tower), native._part(tower)
        if ours == theirs:
            return weight
        return ours.resampled(name_in_tower, weight, theirs)

    def shapes(self) -> dict[str, keys.Shape]:
        """Returns the shape of every weight, by names such as `video.motion.positions`."""
        shapes: dict[str, keys.Shape] = {}
        for name in self.towers:
            shapes |= keys.renamed(self._part(name).shapes(), "video", f"video.{name}")
        return shapes

    def image_backbone(self, read_weights: ReadWeights) -> ImageBackbone:
        """Lends the motion tower, DINOv2, to a model that looks at single pictures."""
        scope = "video.motion"
        weights = {
            name.removeprefix(f"{scope}."): weight
            for name, weight in read_weights(scope).items()
            if name.startswith(f"{scope}.")
        }
        return ImageBackbone(self.motion, weights, scope)

    def _part(self, name: str) -> VideoSpec:
        """Returns the spec of the pretrained model that has this name in `towers`."""
        return getattr(self, name)


@register_tower("change")
class ChangeTower(VideoTower):
    """Gives each block's features, by its name.

    Evaluation reorders those features instead of the frames. That is exact for a reversed clip, and
    approximate for a shuffled one, whose ends would have shown other patches to have changed.
    """

    spec: ChangeSpec

    Spec: ClassVar[type[ChangeSpec]] = ChangeSpec
    sees_order = False
    gives = frozenset({Need.BLOCKS})
    # Each is replaced by the option of that name in `model.video.options`.
    default_models: ClassVar[dict[str, str]] = {"motion": MOTION_MODEL}

    @classmethod
    def from_scratch(cls, config: Config) -> VideoSpec:
        """Refuses, since frozen towers with random weights would be of no use."""
        raise UserError(
            "The quick model's towers never train. Set model.video.pretrained to a SigLIP."
        )

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[VideoSpec]:
        """Opens both image models. `ChangeSpec.configured` later sets the frames and resolution."""
        towers = cls.image_towers(cls.opened(config.model.video, open_model))
        spec = ChangeSpec(
            resolution=0,
            frames=0,
            motion=towers["motion"].spec,
            looks=towers["looks"].spec,
            blocks=tuple(default_blocks(ChangeSpec.towers)),
        )
        return Published(spec, lambda: joined_weights(towers))

    @classmethod
    def opened(
        cls, settings: VideoTowerSettings, open_model: hub.Open
    ) -> dict[str, hub.Pretrained]:
        """Opens each pretrained model that the settings name, or its default, by its role here."""
        unknown = settings.options.keys() - cls.default_models.keys()
        if unknown:
            raise UserError(
                f"The {settings.kind} tower has no option {', '.join(unknown)}, only "
                f"{', '.join(cls.default_models)}."
            )
        names = cls.default_models | settings.options | {"looks": settings.pretrained}
        return {role: open_model(str(name)) for role, name in names.items()}

    @staticmethod
    def image_towers(models: Mapping[str, hub.Pretrained]) -> dict[str, Published[Any]]:
        """Reads `motion` and `looks` as image towers, and refuses models of the wrong kind."""
        motion = families.image_model(models["motion"])
        looks = families.image_model(models["looks"])
        if type(motion.spec) is not VitSpec or type(looks.spec) is not SiglipSpec:
            raise UserError(
                "The quick model takes a SigLIP as model.video.pretrained, and a DINOv2, ViT or "
                "CLIP as model.video.options.motion."
            )
        return {"motion": motion, "looks": looks}

    def setup(self) -> None:
        self.motion = Vit(self.spec.motion, self.compute)
        self.looks = Siglip(self.spec.looks, self.compute)

    def __call__(
        self, clips: UInt8[Array, "B T R R 3"], clip_keys: drop_path.ClipKeys = None
    ) -> dict[str, Array]:
        """Returns each block's features. The towers are frozen, so they use no random keys."""
        return self.encode(clips)

    def encode(
        self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None = None
    ) -> dict[str, Array]:
        """Returns each block's features. With K `masks`, a batch of one clip gives K rows."""
        return self.block_features(self.still_tokens(clips), masks)

    def per_frame(self, frames: UInt8[Array, "B T R R 3"]) -> StillTokens:
        """Runs both models on every frame, since any may be the end of some overlapping clip."""
        _, patches = self.motion.encode(frames)
        _, siglip = self.looks.encode(frames)
        return StillTokens(normalise(patches), siglip)

    def per_clip(self, encoded: StillTokens) -> dict[str, Array]:
        """Returns each block's features, given what `per_frame` made of the clips' frames."""
        return self.block_features(encoded)

    def occluded(self, clip: UInt8[Array, "T R R 3"]) -> dict[str, Array]:
        """Returns the blocks' features of the whole clip, then with each region hidden in turn.

        It hides tokens instead of pixels, so the pretrained models run only once.
        """
        regions = _REGIONS**2
        hidden = jnp.vstack([jnp.zeros(regions), jnp.eye(regions)])
        return self.encode(clip[None], 1 - hidden.reshape(-1, _REGIONS, _REGIONS))

    def still_tokens(self, clips: UInt8[Array, "B T R R 3"]) -> StillTokens:
        """Runs DINOv2 on every frame, and the costlier SigLIP on the first and the last alone."""
        _, patches = self.motion.encode(clips)
        _, siglip = self.looks.encode(clips[:, np.array([0, -1])])
        return StillTokens(normalise(patches), siglip)

    def block_features(
        self,
        stills: StillTokens,
        masks: RegionMasks | None = None,
        action: ActionFeatures | None = None,
    ) -> dict[str, Array]:
        """Hands the models' outputs to each block, and returns their features by name."""
        side = self.spec.motion.grid
        tokens = Tokens(
            patches=stills.patches,
            visible=on_grid(masks, (side, side), "nearest"),
            change_floor=self.spec.change_floor,
            pool_siglip=functools.partial(self._pool_siglip, stills.siglip, masks),
            action=action,
        )
        features = self.spec.block_set.features(tokens)
        if masks is None:
            return features
        # A block that no mask affects has given a single row.
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (len(masks), *x.shape[1:])), features)

    def _pool_siglip(
        self,
        tokens: Float[Array, "B frames M E"],
        masks: RegionMasks | None,
        patch_weights: Float[Array, "B N"] | None,
    ) -> Float[Array, "B 2 E"]:
        """Pools the first and the last frame's tokens to unit vectors, with SigLIP's own pooler.

        Its attention to each token is multiplied by the mask, and by `patch_weights` if given.
        Those are on DINOv2's grid of patches, and are resized to SigLIP's.
        """
        grid = self.spec.looks.grid, self.spec.looks.grid
        weights = on_grid(masks, grid, "nearest") * jnp.ones((1, tokens.shape[2]))
        if patch_weights is not None:
            side = self.spec.motion.grid
            weights *= on_grid(patch_weights.reshape(-1, side, side), grid)
        # Adding log w to a logit multiplies its share of the softmax by w.
        attention_bias = jnp.log(weights + 1e-30)[:, None, :, None]
        pooling = ProbePooling(self.spec.looks.transformer, parent=None)
        variables = {"params": self.variables["params"]["looks"]["pooling"]}
        pooled = pooling.apply(variables, tokens[:, np.array([0, -1])], attention_bias)
        return normalise(jnp.asarray(pooled))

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
