"""The tower of a small `quick` for plain classes: V-JEPA 2, with no image model beside it."""

from typing import ClassVar

from jaxtyping import Array, UInt8

from rcore_jax.core.config import Config
from rcore_jax.pretrained import vjepa2
from rcore_jax.probe import video_model
from rcore_jax.probe.action_tower import ActionTower
from rcore_jax.probe.block_set import default_blocks
from rcore_jax.probe.tokens import Tokens
from rcore_jax.probe.tower import BlocksTower, RegionMasks, joined_weights
from rcore_jax.probe.video_model import VideoModelSpec
from rcore_jax.towers.video import Published, VideoSpec, register_tower
from rcore_jax.weights import hub


class VideoOnlySpec(VideoModelSpec):
    towers: ClassVar[tuple[str, ...]] = ("action",)

    kind: str = "video_only"


@register_tower("video_only")
class VideoOnlyTower(BlocksTower):
    """Gives the features of those blocks that need only the video model."""

    spec: VideoOnlySpec

    Spec = VideoOnlySpec
    reads = ("size",)
    # One config serves every size, so it may name image models. They are never fetched.
    default_models: ClassVar[dict[str, str]] = ActionTower.default_models

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[VideoSpec]:
        """Opens V-JEPA 2. `VideoOnlySpec.configured` later sets the frames and resolution."""
        names = cls.model_names(config.model.video)
        models = {role: open_model(names[role]) for role in ("action", "sentences")}
        action = video_model.published(models)
        spec = VideoOnlySpec(
            resolution=0,
            frames=0,
            action=action.spec,
            blocks=tuple(default_blocks(VideoOnlySpec.towers)),
            sentence_model=video_model.sentence_model(models),
        )
        return Published(spec, lambda: joined_weights({"action": action}))

    def setup(self) -> None:
        self.action = vjepa2.Vjepa2(self.spec.action, self.compute)

    def tokens(self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None) -> Tokens:
        return Tokens(action=video_model.features(self.action, clips, masks))
