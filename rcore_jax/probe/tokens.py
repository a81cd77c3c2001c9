"""What the frozen towers of `quick` give for a batch of clips. Blocks make features from it."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class ActionFeatures(NamedTuple):
    """What the video model, V-JEPA 2, makes of each clip.

    Attributes:
        whole: Its pooled feature of the whole clip, as a unit vector.
        by_time: The same for each tubelet, which is a few consecutive frames.
        tokens: The mean of its encoder's tokens in each tubelet. The pooler was trained to keep
            what tells its own classes apart, and these hold much that it drops.
        midway_tokens: The same, halfway through the encoder.
        logits: Its scores for the classes that it was trained on.
    """

    whole: Float[Array, "B D"]
    by_time: Float[Array, "B tubelets D"]
    tokens: Float[Array, "B tubelets D"]
    midway_tokens: Float[Array, "B tubelets D"]
    logits: Float[Array, "B C"]


@dataclasses.dataclass(frozen=True)
class Stills:
    """The image models' outputs for B clips, each seen as T still frames of N patches.

    Attributes:
        patches: DINOv2's token for each patch of each frame, as a unit vector.
        visible: 1 for each patch, or 0 for one that is hidden to explain a prediction.
        change_floor: Added to every patch's weight, so that a still clip weights them evenly.
        pool_siglip: Takes a weight for each patch, or None for even weights. Returns SigLIP's
            pooled unit vector for the first and the last frame, with its attention so weighted.
    """

    patches: Float[Array, "B T N D"]
    visible: Float[Array, "#B #N"]
    change_floor: float
    pool_siglip: Callable[[Float[Array, "B N"] | None], Float[Array, "B 2 E"]]

    @property
    def changed(self) -> Float[Array, "B N"]:
        """Weights on the patches, high where the last frame differs from the first."""
        return self.weights_by_size(self.patches[:, -1] - self.patches[:, 0])

    def weights_by_size(self, differences: Float[Array, "... B N D"]) -> Float[Array, "... B N"]:
        """Weights each visible patch by the length of its difference, to the fourth power.

        The weights of a frame's patches sum to 1. So high a power lets the few patches that really
        changed outweigh the slight changes of all the others.
        """
        squared_lengths = jnp.square(differences).sum(axis=-1)
        weights = (jnp.square(squared_lengths) + self.change_floor) * self.visible
        return weights / weights.sum(axis=-1, keepdims=True)


class Tokens(NamedTuple):
    """What a block reads. A part is None in a model that lacks its towers, and so its blocks."""

    stills: Stills | None = None
    action: ActionFeatures | None = None
