"""The tower of `quick`: that of `quick:light` on three stills, and V-JEPA 2 on the moving clip."""

from typing import ClassVar

from jaxtyping import Array, UInt8

from input_pipeline.video.transforms import frame_indices
from rcore_jax.core.config import Config
from rcore_jax.pretrained import vjepa2
from rcore_jax.probe import video_model
from rcore_jax.probe.block_set import default_blocks
from rcore_jax.probe.change_tower import MOTION_MODEL, ChangeSpec, ChangeTower
from rcore_jax.probe.tokens import Tokens
from rcore_jax.probe.tower import RegionMasks, joined_weights
from rcore_jax.probe.video_model import SENTENCE_MODEL, VideoModelSpec
from rcore_jax.towers.video import Published, VideoSpec, register_tower
from rcore_jax.weights import hub

# What differs from a block's own defaults. What things look like is left to the objects, since
# that is how a verb gets guessed, and V-JEPA 2 outweighs the stills' evidence of motion.
_BLOCK_CHANGES: dict[str, dict[str, object]] = {
    "focus": {"read_for": ("object",)},
    "scene": {"read_for": ("object",)},
    "patches": {"read_for": ("object",)},
    "difference": {"share": 0.175},
    "second_difference": {"share": 0.0875},
    "flow": {"share": 0.05},
}


class ActionSpec(VideoModelSpec, ChangeSpec):
    """The spec of `quick:light`, with a video model added."""

    towers: ClassVar[tuple[str, ...]] = "motion", "looks", "action"

    kind: str = "action"


@register_tower("action")
class ActionTower(ChangeTower):
    """Gives each block's features, by its name. Those with time have a start, middle and end."""

    spec: ActionSpec

    Spec = ActionSpec
    sees_order = True
    reads = ("size",)
    default_models: ClassVar[dict[str, str]] = {
        "motion": MOTION_MODEL,
        "action": vjepa2.ON_SOMETHING_SOMETHING,
        "sentences": SENTENCE_MODEL,
    }

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[VideoSpec]:
        """Opens the three models. `ActionSpec.configured` later sets the frames and resolution."""
        models = cls.opened(config.model.video, open_model)
        action = video_model.published(models)
        towers = cls.image_towers(models) | {"action": action}
        blocks = [
            block.model_copy(update=_BLOCK_CHANGES.get(block.kind))
            for block in default_blocks(ActionSpec.towers)
        ]
        spec = ActionSpec(
            resolution=0,
            frames=0,
            motion=towers["motion"].spec,
            looks=towers["looks"].spec,
            action=action.spec,
            blocks=tuple(blocks),
            sentence_model=video_model.sentence_model(models),
        )
        return Published(spec, lambda: joined_weights(towers))

    def setup(self) -> None:
        """Adds V-JEPA 2 to the two image models."""
        super().setup()
        self.action = vjepa2.Vjepa2(self.spec.action, self.compute)

    def tokens(self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None) -> Tokens:
        """Runs the image models on the first, middle and last frame, and V-JEPA 2 on the clip."""
        stills = clips[:, frame_indices(clips.shape[1], video_model.STEPS, whole=True)]
        action = video_model.features(self.action, clips, masks)
        return super().tokens(stills, masks)._replace(action=action)
