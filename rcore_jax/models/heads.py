"""From frame features and label embeddings to scores."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rcore_jax.config import HeadSettings
from rcore_jax.models.architecture import Architecture
from rcore_jax.models.layers import layer_norm
from rcore_jax.models.scores import (
    Features,
    LabelEmbeddings,
    OrderProbe,
    Scores,
    Workings,
    normalise,
)

_EPSILON = 1e-5

Frames = Float[Array, "B T D"]


def similarity(
    features: Float[Array, "*batch D"], labels: Float[Array, "C D"]
) -> Float[Array, "*batch C"]:
    """The cosine, moved to [0, 1]."""
    return normalise(features) @ labels.T / 2 + 0.5


class VerbEncoder(nn.Module):
    """Over an image tower, the only part of a model that can tell the order of frames."""

    settings: HeadSettings
    width: int

    @nn.compact
    def __call__(self, frames: Frames) -> Float[Array, "B width"]:
        if self.settings.motion_gain != 1:
            # What stands still is outweighed rather than removed, since static verbs need it.
            still = frames.mean(axis=1, keepdims=True)
            frames = still + self.settings.motion_gain * (frames - still)
        x = nn.Conv(self.settings.hidden, (3,), name="first")(frames)
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        x = nn.Conv(self.width, (3,), name="second")(x)
        if self.settings.pooling == "mean":
            return x.mean(axis=1)
        attention = nn.Dense(1, use_bias=False, name="attention")(x)
        return (nn.softmax(attention, axis=1) * x).sum(axis=1)


class ObjectEncoder(nn.Module):
    settings: HeadSettings
    width: int

    @nn.compact
    def __call__(self, frames: Frames) -> Float[Array, "B width"]:
        x = nn.Dense(self.settings.hidden, name="first")(frames.mean(axis=1))
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        return nn.Dense(self.width, name="second")(x)


class Conditioner(nn.Module):
    """`W [feature; label] + b` for every clip and label, without building the concatenation."""

    @nn.compact
    def __call__(
        self, features: Float[Array, "B D"], labels: Float[Array, "C D"]
    ) -> Float[Array, "B C D"]:
        width = features.shape[-1]
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (2 * width, width))
        bias = self.param("bias", nn.initializers.zeros, (width,))
        return (features @ kernel[:width])[:, None] + (labels @ kernel[width:] + bias)


class Head(nn.Module):
    architecture: Architecture

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        return None

    @nn.nowrap
    def join(self, a: Float[Array, "B _ _"], b: Float[Array, "B _ _"]) -> Float[Array, "B V O"]:
        return a * b if self.architecture.head.pair_score == "product" else a + b


class C2cHead(Head):
    """C2C (Li et al., 2024): each component on its own, and each given the other."""

    def setup(self) -> None:
        sizes = self.architecture.head, self.architecture.embedding_width
        self.verb_encoder = VerbEncoder(*sizes)
        self.object_encoder = ObjectEncoder(*sizes)
        self.conditional_verb_encoder = VerbEncoder(*sizes)
        self.conditional_object_encoder = ObjectEncoder(*sizes)
        self.given_object = Conditioner()
        self.given_verb = Conditioner()

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        for_verb, for_object = features["verb"], features["object"]
        per_object = self.given_object(self.conditional_verb_encoder(for_verb), labels.objects)
        per_verb = self.given_verb(self.conditional_object_encoder(for_object), labels.verbs)
        workings = Workings(
            verb_input=for_verb.mean(axis=1),
            object_input=for_object.mean(axis=1),
            verb_feature=self.verb_encoder(for_verb),
            object_feature=self.object_encoder(for_object),
            verb_given_object=similarity(per_object, labels.verbs).swapaxes(1, 2),
            object_given_verb=similarity(per_verb, labels.objects),
        )
        verb = similarity(workings.verb_feature, labels.verbs)
        object_ = similarity(workings.object_feature, labels.objects)
        pair = self.join(workings.verb_given_object, object_[:, None])
        pair += self.join(workings.object_given_verb, verb[..., None])
        return Scores(verb, object_, pair, self.architecture.head.logit_scale, workings=workings)

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        frames = features["verb"]
        forward = normalise(self.verb_encoder(frames))
        backward = normalise(self.verb_encoder(frames[:, ::-1]))
        shuffled = self.verb_encoder(jnp.take_along_axis(frames, permutation[..., None], axis=1))
        return OrderProbe((forward * backward).sum(axis=-1), similarity(shuffled, labels.verbs))


class AimHead(Head):
    """The plain baseline: the mean frame feature against both sets of labels."""

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        verb = similarity(features["verb"].mean(axis=1), labels.verbs)
        object_ = similarity(features["object"].mean(axis=1), labels.objects)
        pair = self.join(verb[..., None], object_[:, None])
        return Scores(verb, object_, pair, self.architecture.head.logit_scale)
