"""The base of heads that are fitted in closed form on frozen features, not by gradient descent."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import numpy as np
from jaxtyping import Float

from input_pipeline.clips import Clip
from input_pipeline.labels import Labels
from rcore_jax.core.config import HeadSettings
from rcore_jax.core.prior import PairPrior
from rcore_jax.heads import EmbedTexts, Head
from rcore_jax.weights.keys import Tensors

# An array for each block, by its name, with a row for each clip.
Blocks = Mapping[str, np.ndarray]


class Backwards(NamedTuple):
    """The features of some training clips when played backwards, and their `rows` in the split."""

    features: Blocks
    rows: list[int]


class HeldOutAccuracy(NamedTuple):
    """The `share`, from 0 to 1, of held-out clips that a head got right, and their number."""

    share: float
    clips: int


@dataclasses.dataclass(frozen=True)
class Fit:
    """A fitted head.

    Attributes:
        weights: Its weights, by their dotted names.
        chosen: The hyperparameters that it chose for itself, for the run's record.
        embeddings: Its embedding of each training clip.
        prior: How often it expects unseen pairs when it is used.
        choices: What it chose that its user should know, in sentences.
    """

    weights: Tensors
    chosen: dict[str, float]
    embeddings: Float[np.ndarray, "N E"]
    prior: PairPrior
    choices: tuple[str, ...] = ()


class ClosedFormHead(Head):
    """A head that is fitted by one call to `fit`, on the cached blocks of `quick`'s towers."""

    embeds_labels = False

    @classmethod
    def check_labels(cls, settings: HeadSettings, labels: Labels) -> None:
        """Raises `UserError`, before any long work, if the settings do not suit these labels."""

    @nn.nowrap
    def fit(
        self,
        labels: Labels,
        features: Blocks,
        embed_texts: EmbedTexts,
        seed: int,
        backwards: Backwards | None = None,
    ) -> Fit:
        """Fits the head to the train split of `labels`, given those clips' `features`, in order."""
        raise NotImplementedError

    @nn.nowrap
    def held_out_accuracy(
        self, labels: Labels, features: Blocks, embed_texts: EmbedTexts, seed: int
    ) -> HeldOutAccuracy:
        """Cross-validates the head within the train split, to tell how good these features are."""
        raise NotImplementedError

    @nn.nowrap
    def clips_to_reverse(self, labels: Labels) -> list[Clip]:
        """Returns the training clips that `fit` can also learn from when played backwards."""
        raise NotImplementedError
