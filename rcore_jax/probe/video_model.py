"""V-JEPA 2 as a part of `quick`: what it is shown of a clip, and what is read from it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, UInt8

from input_pipeline.errors import UserError
from input_pipeline.settings import DataSettings
from input_pipeline.video.transforms import frame_indices
from rcore_jax.core.config import VideoTowerSettings
from rcore_jax.core.scores import normalise
from rcore_jax.heads import EmbedTexts
from rcore_jax.pretrained import vjepa2
from rcore_jax.probe import names, sizes
from rcore_jax.probe.spec import BlocksSpec
from rcore_jax.probe.tokens import ActionFeatures
from rcore_jax.probe.tower import RegionMasks, on_grid
from rcore_jax.towers.video import Published, require_multiple
from rcore_jax.weights import hub

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# A block with time describes a clip's start, its middle and its end.
STEPS = 3
# Between 4:3 and 16:9. Frames arrive squashed to a square, and most footage is wider than tall.
_HEIGHT_TO_WIDTH = 5 / 7


class VideoModelSpec(BlocksSpec):
    """The part of a tower's spec that is about its video model.

    Attributes:
        action: The sizes of V-JEPA 2, and the names of the classes that it was trained on.
        sentence_model: The text encoder that compares a verb's name with those classes' names.
        class_temperature: Of the softmax that turns their cosines into weights on the classes.
    """

    action: vjepa2.Vjepa2Spec
    sentence_model: str
    class_temperature: float = 0.05

    @property
    def feature_frames(self) -> int:
        """The steps in time that a head gets. They are those of the blocks with time."""
        return STEPS

    @property
    def leaves_order_to_head(self) -> bool:
        """True, since the blocks' mean over time hides much of which way things go."""
        return True

    @property
    def tower_widths(self) -> dict[str, int]:
        """Adds the widths of V-JEPA 2's feature and of its logits."""
        video_widths = {"action": self.action.feature_width, "classes": len(self.action.classes)}
        return super().tower_widths | video_widths

    @property
    def blocks_of_video(self) -> list[str]:
        """The computed blocks that come from V-JEPA 2."""
        return [block.kind for block in self.block_set.computed if "action" in block.towers]

    def configured(self, settings: VideoTowerSettings, data: DataSettings) -> Self:
        """Returns this spec at the data's sizes, with V-JEPA 2 at those of `settings.size`."""
        self.action.refuse_its_own_training_data(data.dataset)
        patch = self.action.patch
        require_multiple("data.resolution", data.resolution, "patch", patch)
        size = sizes.named(settings.size)
        if data.frames < size.least_frames:
            raise UserError(f"The size {size.name} needs data.frames={size.least_frames} or more.")
        columns = max(round(size.scale * data.resolution / patch), 1)
        height = None
        if data.is_whole:
            # The frames were squashed to a square, and are given back about their usual shape.
            height = patch * round(_HEIGHT_TO_WIDTH * columns)
        frames = size.tubelets * self.action.tubelet
        changes = {"frames": frames, "resolution": patch * columns, "height": height}
        action = self.action.model_copy(update=changes)
        return super().configured(settings, data).model_copy(update={"action": action})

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


def published(models: Mapping[str, hub.Pretrained]) -> Published[Any]:
    """Reads the model `action` as a V-JEPA 2, and refuses one that does not classify."""
    action = vjepa2.published(models["action"])
    if not action.spec.classes:
        raise UserError(
            f"{models['action'].name} has no pooler and no classes. model.video.options.action "
            f"takes a V-JEPA 2 that was trained to classify, as {vjepa2.ON_SOMETHING_SOMETHING} "
            "was."
        )
    return action


def sentence_model(models: Mapping[str, hub.Pretrained]) -> str:
    """Returns a name for the model `sentences` that will always mean the same weights."""
    # Fetching a first file pins the model to a commit, which its `lasting_name` then includes.
    _ = models["sentences"].config
    return models["sentences"].lasting_name


def features(
    model: vjepa2.Vjepa2, clips: UInt8[Array, "B T R R 3"], masks: RegionMasks | None
) -> ActionFeatures:
    """Runs V-JEPA 2 once, and pools its visible tokens for the whole clip and for each tubelet.

    There is a row for each clip, or with K `masks` and one clip, a row for each mask.
    """
    tubelets, rows, columns = model.spec.token_grid
    visible = on_grid(masks, (rows, columns), "nearest")
    visible = jnp.broadcast_to(visible, (len(visible), rows * columns))
    # Which tubelets each pooling takes: first all of them, then each one alone.
    spans = np.vstack([np.ones(tubelets), np.eye(tubelets)])
    # [masks, spans, tubelets, patches], which is 1 for the tokens to pool.
    groups = visible[:, None, None, :] * spans[None, :, :, None]

    shown = frame_indices(clips.shape[1], model.spec.frames, whole=True)
    pooled = model.encode(clips[:, shown], groups.reshape(len(visible) * len(spans), -1))
    by_span = jax.tree.map(lambda x: x.reshape(-1, len(spans), x.shape[-1]), pooled)
    return ActionFeatures(
        whole=normalise(by_span.vectors[:, 0]),
        by_time=normalise(by_span.vectors[:, 1:]),
        tokens=by_span.means[:, 1:],
        midway_tokens=by_span.midway_means[:, 1:],
        logits=by_span.logits[:, 0],
    )
