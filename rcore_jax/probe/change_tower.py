"""The frozen tower of `quick:light`: what changed in a clip, and what is where it changed.

It holds two pretrained image models. `motion`, a DINOv2, has good patch tokens, and finds the
patches that differ between the first and the last frame. `looks`, a SigLIP, then says what those
patches and the whole scene show. The tower gives a dictionary of features, one for each block.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.core.scores import normalise
from rcore_jax.pretrained.siglip import ProbePooling, Siglip, SiglipSpec
from rcore_jax.probe.block_set import default_blocks
from rcore_jax.probe.spec import BlocksSpec
from rcore_jax.probe.tokens import Stills, Tokens
from rcore_jax.probe.tower import BlocksTower, RegionMasks, joined_weights, on_grid
from rcore_jax.towers import families
from rcore_jax.towers.backbone import ImageBackbone, ReadWeights
from rcore_jax.towers.video import Published, VideoSpec, register_tower, require_multiple
from rcore_jax.towers.vit import Vit, VitSpec
from rcore_jax.weights import hub

MOTION_MODEL = "facebook/dinov2-small"


class StillTokens(NamedTuple):
    """DINOv2's unit patch tokens of every frame, and SigLIP's of at least the first and last."""

    patches: Float[Array, "B T N D"]
    siglip: Float[Array, "B frames M E"]


class ChangeSpec(BlocksSpec):
    """The sizes of the two image models. `change_floor` is that of `Stills`."""

    towers: ClassVar[tuple[str, ...]] = "motion", "looks"

    kind: str = "change"
    motion: VitSpec
    looks: SiglipSpec
    change_floor: float = 1e-4

    @property
    def tower_widths(self) -> dict[str, int]:
        """The widths of DINOv2's tokens and of SigLIP's pooled feature."""
        widths = {"motion": self.motion.transformer.width, "looks": self.looks.feature_width}
        return super().tower_widths | widths

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec with the data's number of frames, and its resolution in both models."""
        common_patch = math.lcm(self.motion.patch, self.looks.patch)
        require_multiple("data.resolution", data.resolution, "two patches", common_patch)
        changes = {}
        for name in ChangeSpec.towers:
            changes[name] = self._part(name).model_copy(update={"resolution": data.resolution})
        return super().configured(settings, data).model_copy(update=changes)

    def image_backbone(self, read_weights: ReadWeights) -> ImageBackbone:
        """Lends the motion tower, DINOv2, to a model that looks at single pictures."""
        scope = "video.motion"
        weights = {
            name.removeprefix(f"{scope}."): weight
            for name, weight in read_weights(scope).items()
            if name.startswith(f"{scope}.")
        }
        return ImageBackbone(self.motion, weights, scope)


@register_tower("change")
class ChangeTower(BlocksTower):
    """Gives each block's features, by its name.

    Evaluation reorders those features instead of the frames. That is exact for a reversed clip, and
    approximate for a shuffled one, whose ends would have shown other patches to have changed.
    """

    spec: ChangeSpec

    Spec: ClassVar[type[ChangeSpec]] = ChangeSpec
    sees_order = False
    default_models: ClassVar[dict[str, str]] = {"motion": MOTION_MODEL}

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

    def tokens(self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None) -> Tokens:
        """Runs DINOv2 on every frame, and the costlier SigLIP on the first and the last alone."""
        _, patches = self.motion.encode(clips)
        _, siglip = self.looks.encode(clips[:, np.array([0, -1])])
        return self._for_blocks(StillTokens(normalise(patches), siglip), masks)

    def per_frame(self, frames: UInt8[Array, "B T R R 3"]) -> StillTokens:
        """Runs both models on every frame, since any may be the end of some overlapping clip."""
        _, patches = self.motion.encode(frames)
        _, siglip = self.looks.encode(frames)
        return StillTokens(normalise(patches), siglip)

    def per_clip(self, encoded: StillTokens) -> dict[str, Array]:
        """Returns each block's features, given what `per_frame` made of the clips' frames."""
        return self.spec.block_set.features(self._for_blocks(encoded, None))

    def _for_blocks(self, encoded: StillTokens, masks: RegionMasks | None) -> Tokens:
        side = self.spec.motion.grid
        stills = Stills(
            patches=encoded.patches,
            visible=on_grid(masks, (side, side), "nearest"),
            change_floor=self.spec.change_floor,
            pool_siglip=functools.partial(self._pool_siglip, encoded.siglip, masks),
        )
        return Tokens(stills=stills)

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
