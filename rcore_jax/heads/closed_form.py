"""The base of heads that are fitted in closed form on frozen features, not by gradient descent."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import numpy as np
from jaxtyping import Float

from input_pipeline.labels import Labels
from rcore_jax.core.prior import PairPrior
from rcore_jax.heads import EmbedTexts, Head
from rcore_jax.weights.keys import Tensors


@dataclasses.dataclass(frozen=True)
class Fit:
    """A fitted head.

    Attributes:
        weights: Its weights, by their dotted names.
        chosen: The hyperparameters that it chose for itself, for the run's record.
        embeddings: Its embedding of each training clip.
        prior: How often it expects unseen pairs when it is used.
    """

    weights: Tensors
    chosen: dict[str, float]
    embeddings: Float[np.ndarray, "N E"]
    prior: PairPrior


class ClosedFormHead(Head):
    """A head that is fitted by one call to `fit`, on the cached blocks of `quick`'s towers."""

    embeds_labels = False

    @nn.nowrap
    def fit(
        self,
        labels: Labels,
        features: Mapping[str, np.ndarray],
        embed_texts: EmbedTexts,
        seed: int,
    ) -> Fit:
        """Fits the head to the train split of `labels`, given each block's features by name."""
        raise NotImplementedError
