"""The tower of `quick`: that of `quick:light` on three stills, and V-JEPA 2 on the moving clip."""

from collections.abc import Sequence
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, UInt8

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from input_pipeline.video.transforms import frame_indices
from rcore_jax.core.config import Config, VideoTowerSettings
from rcore_jax.core.scores import normalise
from rcore_jax.heads import EmbedTexts
from rcore_jax.pretrained import vjepa2
from rcore_jax.probe import names
from rcore_jax.probe.block_set import default_blocks
from rcore_jax.probe.tokens import ActionFeatures
from rcore_jax.probe.tower import (
    MOTION_MODEL,
    ChangeSpec,
    ChangeTower,
    RegionMasks,
    joined_weights,
    on_grid,
)
from rcore_jax.towers.video import Published, VideoSpec, register_tower, require_multiple
from rcore_jax.weights import hub

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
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
# The image models see the first, the middle and the last frame.
_STILLS = 3
# V-JEPA 2 sees so many tubelets, each of which is a few consecutive frames.
_TUBELETS = 4
# Between 4:3 and 16:9. Frames arrive squashed to a square, and most footage is wider than tall.
_HEIGHT_TO_WIDTH = 5 / 7


class ActionSpec(ChangeSpec):
    """The spec of `quick:light`, with a video model added.

    Attributes:
        action: The sizes of V-JEPA 2, and the names of the classes that it was trained on.
        sentence_model: The text encoder that compares a verb's name with those classes' names.
        class_temperature: Of the softmax that turns their cosines into weights on the classes.
    """

    towers: ClassVar[tuple[str, ...]] = "motion", "looks", "action"

    kind: str = "action"
    action: vjepa2.Vjepa2Spec
    sentence_model: str
    class_temperature: float = 0.05

    @property
    def feature_frames(self) -> int:
        """The steps in time that a head gets. They are the frames that the image models see."""
        return _STILLS

    @property
    def leaves_order_to_head(self) -> bool:
        """True, since most blocks are of stills, whose mean over time hides which way things go."""
        return True

    @property
    def tower_widths(self) -> dict[str, int]:
        """The image models' widths, and those of V-JEPA 2's feature and of its logits."""
        video_widths = {"action": self.action.feature_width, "classes": len(self.action.classes)}
        return super().tower_widths | video_widths

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec at the data's sizes, with V-JEPA 2's own frames and picture height."""
        self.action.refuse_its_own_training_data(data.dataset)
        spec = super().configured(settings, data)
        patch = spec.action.patch
        require_multiple("data.resolution", data.resolution, "patch", patch)
        height = None
        if data.is_whole:
            # The frames were squashed to a square, and are given back about their usual shape.
            height = patch * round(_HEIGHT_TO_WIDTH * spec.action.grid)
        frames = _TUBELETS * spec.action.tubelet
        action = spec.action.model_copy(update={"frames": frames, "height": height})
        return spec.model_copy(update={"action": action})

    def verb_directions(
        self, verbs: Sequence[str | None], embed_texts: EmbedTexts
    ) -> Float[np.ndarray, "E V"]:
        """Returns for each verb a direction in a clip's vector that scores it with no training.

        A direction reads only the block `classes`, which holds V-JEPA 2's logits, and weights each
        class by how like its name is to the verb's. A verb of None has no name, and gets zeros.
        """
        verb_phrases = [names.with_something(verb or "") for verb in verbs]
        class_phrases = [names.with_something(name) for name in self.action.classes]
        embeddings = embed_texts(verb_phrases + class_phrases, self.sentence_model)
        verb_embeddings, class_embeddings = np.split(embeddings, [len(verbs)])
        cosines = class_embeddings @ verb_embeddings.T
        class_weights = scipy.special.softmax(cosines / self.class_temperature, axis=0)
        class_weights[:, [not verb for verb in verbs]] = 0

        is_logit = self.block_set.columns(lambda block: block.kind == "classes")
        directions = np.zeros((len(is_logit), len(verbs)))
        directions[is_logit] = class_weights
        return directions


@register_tower("action")
class ActionTower(ChangeTower):
    """Gives each block's features, by its name. Those with time have a start, middle and end."""

    spec: ActionSpec

    Spec = ActionSpec
    sees_order = True
    default_models: ClassVar[dict[str, str]] = {
        "motion": MOTION_MODEL,
        "action": vjepa2.ON_SOMETHING_SOMETHING,
        "sentences": SENTENCE_MODEL,
    }

    @classmethod
    def from_pretrained(cls, config: Config, open_model: hub.Open) -> Published[VideoSpec]:
        """Opens the three models. `ActionSpec.configured` later sets the frames and resolution."""
        models = cls.opened(config.model.video, open_model)
        action = vjepa2.published(models["action"])
        if not action.spec.classes:
            raise UserError(
                f"{models['action'].name} has no pooler and no classes. model.video.options.action "
                f"takes a V-JEPA 2 that was trained to classify, as {cls.default_models['action']} "
                "was."
            )
        towers = cls.image_towers(models) | {"action": action}
        # Fetching a first file pins the model to a commit, which its `lasting_name` then includes.
        _ = models["sentences"].config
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
            sentence_model=models["sentences"].lasting_name,
        )
        return Published(spec, lambda: joined_weights(towers))

    def setup(self) -> None:
        """Adds V-JEPA 2 to the two image models."""
        super().setup()
        self.action = vjepa2.Vjepa2(self.spec.action, self.compute)

    def encode(
        self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None = None
    ) -> dict[str, Array]:
        """Returns each block's features. With K `masks`, a batch of one clip gives K rows."""
        frames = clips.shape[1]
        moving = clips[:, frame_indices(frames, self.spec.action.frames, whole=True)]
        stills = clips[:, frame_indices(frames, _STILLS, whole=True)]
        action = self._action_features(moving, masks)
        return self.block_features(self.still_tokens(stills), masks, action)

    def _action_features(
        self, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None
    ) -> ActionFeatures:
        """Runs V-JEPA 2 once, and pools its visible tokens for the whole clip and for each tubelet.

        There is a row for each clip, or with K `masks` and one clip, a row for each mask.
        """
        _, rows, columns = self.spec.action.token_grid
        visible = on_grid(masks, (rows, columns), "nearest")
        visible = jnp.broadcast_to(visible, (len(visible), rows * columns))
        # Which tubelets each pooling takes: first all of them, then each one alone.
        spans = np.vstack([np.ones(_TUBELETS), np.eye(_TUBELETS)])
        # [masks, spans, tubelets, patches], which is 1 for the tokens to pool.
        groups = visible[:, None, None, :] * spans[None, :, :, None]

        pooled = self.action.encode(clips, groups.reshape(len(visible) * len(spans), -1))
        vectors = normalise(pooled.vectors.reshape(-1, len(spans), pooled.vectors.shape[-1]))
        logits = pooled.logits.reshape(-1, len(spans), pooled.logits.shape[-1])
        return ActionFeatures(whole=vectors[:, 0], by_time=vectors[:, 1:], logits=logits[:, 0])
