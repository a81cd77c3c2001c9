"""From frame features and label embeddings to scores."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rcore_jax.config import HeadSettings
from rcore_jax.models.layers import layer_norm
from rcore_jax.models.scores import LabelEmbeddings, OrderProbe, Scores, normalise

_EPSILON = 1e-5

Features = Float[Array, "B T D"]


def similarity(
    features: Float[Array, "*batch D"], labels: Float[Array, "C D"]
) -> Float[Array, "*batch C"]:
    """The cosine, moved to [0, 1]."""
    return normalise(features) @ labels.T / 2 + 0.5


class VerbEncoder(nn.Module):
    """The only part of a model that can tell the order of frames."""

    hidden: int

    @nn.compact
    def __call__(self, features: Features) -> Float[Array, "B D"]:
        x = nn.Conv(self.hidden, (3,), name="first")(features)
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        return nn.Conv(features.shape[-1], (3,), name="second")(x).mean(axis=1)


class ObjectEncoder(nn.Module):
    hidden: int

    @nn.compact
    def __call__(self, features: Features) -> Float[Array, "B D"]:
        x = nn.Dense(self.hidden, name="first")(features.mean(axis=1))
        x = nn.relu(layer_norm(_EPSILON, name="norm")(x))
        return nn.Dense(features.shape[-1], name="second")(x)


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


class C2cHead(nn.Module):
    """C2C (Li et al., 2024): each component on its own, and each given the other."""

    settings: HeadSettings

    def setup(self) -> None:
        self.verb_encoder = VerbEncoder(self.settings.hidden)
        self.object_encoder = ObjectEncoder(self.settings.hidden)
        self.conditional_verb_encoder = VerbEncoder(self.settings.hidden)
        self.conditional_object_encoder = ObjectEncoder(self.settings.hidden)
        self.given_object = Conditioner()
        self.given_verb = Conditioner()

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        verb = similarity(self.verb_encoder(features), labels.verbs)
        object_ = similarity(self.object_encoder(features), labels.objects)
        per_object = self.given_object(self.conditional_verb_encoder(features), labels.objects)
        per_verb = self.given_verb(self.conditional_object_encoder(features), labels.verbs)
        verb_given_object = similarity(per_object, labels.verbs).swapaxes(1, 2)
        object_given_verb = similarity(per_verb, labels.objects)
        join = jnp.multiply if self.settings.pair_score == "product" else jnp.add
        pair = join(verb_given_object, object_[:, None]) + join(object_given_verb, verb[..., None])
        return Scores(verb, object_, pair, self.settings.logit_scale)

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        forward = normalise(self.verb_encoder(features))
        backward = normalise(self.verb_encoder(features[:, ::-1]))
        shuffled = self.verb_encoder(jnp.take_along_axis(features, permutation[..., None], axis=1))
        return OrderProbe((forward * backward).sum(axis=-1), similarity(shuffled, labels.verbs))


class AimHead(nn.Module):
    """The plain baseline: the mean frame feature against both sets of labels."""

    settings: HeadSettings

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        pooled = features.mean(axis=1)
        verb, object_ = similarity(pooled, labels.verbs), similarity(pooled, labels.objects)
        join = jnp.multiply if self.settings.pair_score == "product" else jnp.add
        pair = join(verb[..., None], object_[:, None])
        return Scores(verb, object_, pair, self.settings.logit_scale)

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        return None
