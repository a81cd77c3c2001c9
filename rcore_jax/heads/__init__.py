"""Heads turn features and label embeddings into `Scores`. `model.head.kind` chooses one."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.registry import Registry
from rcore_jax.core.config import Config, HeadSettings
from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Features, LabelEmbeddings, OrderProbe, normalise
from rcore_jax.towers.classes import ClassesSpec
from rcore_jax.towers.labels import LabelSpec
from rcore_jax.towers.video import VideoSpec
from rcore_jax.weights import keys

H = TypeVar("H", bound=type["Head"])


class EmbedTexts(Protocol):
    """Gives a unit vector for each text, by the config's text encoder or by this other `model`."""

    def __call__(
        self, texts: Sequence[str], model: str | None = None
    ) -> Float[np.ndarray, "texts D"]: ...


class ModelSizes(Protocol):
    """What a head may know of its model: the parts of an `Architecture` that lie below it."""

    @property
    def video(self) -> VideoSpec: ...
    @property
    def labels(self) -> LabelSpec: ...
    @property
    def head(self) -> HeadSettings: ...
    @property
    def embedding_width(self) -> int: ...
    @property
    def tower_of(self) -> dict[str, str]: ...


class Head(nn.Module):
    """A Flax module from features to scores. Subclass it, and define `__call__(features, labels)`.

    `features["verb"]` and `features["object"]` are `[B, T, D]`. `labels.verbs` and `labels.objects`
    are unit vectors, `[V, D]` and `[O, D]`. It returns `Scores`. `self.architecture.head` is the
    config's `model.head`, with its `options`.

    Attributes:
        gives: What it offers to losses. With `Need.VERB_ENCODER`, it defines `probe_order`.
        needs: What it needs of the tower. With `Need.BLOCKS`, `features` are by the block's name.
        reads: The optional fields of `model.head` that have an effect on it.
        embeds_labels: If False, it has no label tower, and `labels` is None.
        per_class: Matches the names of the weights that are of no use to another vocabulary.
    """

    architecture: ModelSizes

    gives: ClassVar[frozenset[Need]] = frozenset({Need.EVERY_PAIR})
    needs: ClassVar[frozenset[Need]] = frozenset()
    reads: ClassVar[tuple[str, ...]] = ("hidden", "width", "pair_score", "motion_gain", "pooling")
    embeds_labels: ClassVar[bool] = True
    per_class: ClassVar[str] = ""
    twin: ClassVar[Path | None] = None

    @classmethod
    def classes(cls, vocabulary: Vocabulary, extras: Sequence[tuple[str, ...]]) -> ClassesSpec:
        """Returns the class counts that are `architecture.labels` if the head embeds no labels."""
        verbs, objects = vocabulary.shape
        return ClassesSpec(verbs=verbs, objects=objects, extras=tuple(extras))

    @classmethod
    def conflicts(cls, config: Config) -> Iterable[str]:
        """Yields a sentence for each further reason why the config does not suit this head."""
        return ()

    def embed(self, features: Features, labels: LabelEmbeddings | None) -> Float[Array, "B E"]:
        """Returns an embedding of each clip, in which similar clips are close."""
        for_verb = normalise(features["verb"].mean(axis=1))
        for_object = normalise(features["object"].mean(axis=1))
        return jnp.hstack([for_verb, for_object])

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        """Runs the verb encoder on reversed and shuffled frames, for TORC. None if it has none."""
        return None

    @nn.nowrap
    def with_names(
        self,
        weights: keys.Tensors,
        known: Vocabulary,
        wider: Vocabulary,
        embeddings: Float[np.ndarray, "N E"] | None,
        embed_texts: EmbedTexts,
    ) -> keys.Tensors | None:
        """Returns the weights for the `wider` names, or None to leave that to the label tower.

        `embeddings` are those of the training clips, if the run has them.
        """
        return None

    @nn.nowrap
    def owner(self, name: str) -> str | None:
        """Returns the one component that a weight serves, or None if components share weights."""
        return None

    @nn.nowrap
    def key_table(self) -> list[keys.Key] | None:
        """Maps its weights to an export's names. None keeps their own names, under `own_head`."""
        return None

    @nn.nowrap
    def join(self, a: Float[Array, "B _ _"], b: Float[Array, "B _ _"]) -> Float[Array, "B V O"]:
        """Combines two scores into a pair's: their product or sum, as `pair_score` says."""
        return a * b if self.architecture.head.pair_score == "product" else a + b


HEADS = Registry[type[Head]]("head", __name__, "rcore_jax.probe")


def register_head(name: str, *, twin: str | os.PathLike[str] | None = None) -> Callable[[H], H]:
    """Decorates a subclass of `Head`.

    Args:
        name: The value of `model.head.kind` that chooses it.
        twin: A Python file with the same head in PyTorch, which `rcore export` needs.
    """

    def register(head: H) -> H:
        if not (isinstance(head, type) and issubclass(head, Head)):
            raise UserError(f"The head {name!r} must be a subclass of rcore_jax.Head.")
        head.twin = None if twin is None else Path(twin).resolve()
        HEADS.register(name, head)
        return head

    return register
