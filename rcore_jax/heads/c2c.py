"""C2C (Li et al., 2024): each component on its own, and each given the other."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rcore_jax.core.needs import Need
from rcore_jax.core.scores import (
    Conditionals,
    Features,
    LabelEmbeddings,
    OrderProbe,
    Scores,
    normalise,
    similarity,
)
from rcore_jax.heads import Head, encoders, register_head
from rcore_jax.heads.encoders import ObjectEncoder, VerbEncoder
from rcore_jax.layers.initialisers import torch_default
from rcore_jax.weights import keys


class Conditioner(nn.Module):
    """Computes `W [feature; label] + b` for every clip and label, without concatenating them."""

    @nn.compact
    def __call__(
        self, features: Float[Array, "B D"], labels: Float[Array, "C D"]
    ) -> Float[Array, "B C D"]:
        width = features.shape[-1]
        initialise = torch_default(fan_in=2 * width)
        kernel = self.param("kernel", initialise, (2 * width, width))
        bias = self.param("bias", initialise, (width,))
        return (features @ kernel[:width])[:, None] + (labels @ kernel[width:] + bias)


@register_head("c2c")
class C2cHead(Head):
    gives = frozenset({Need.EVERY_PAIR, Need.VERB_ENCODER, Need.CONDITIONALS})

    def setup(self) -> None:
        sizes = self.architecture.head, self.architecture.embedding_width
        self.verb_encoder = VerbEncoder(*sizes)
        self.object_encoder = ObjectEncoder(*sizes)
        self.conditional_verb_encoder = VerbEncoder(*sizes)
        self.conditional_object_encoder = ObjectEncoder(*sizes)
        self.given_object = Conditioner()
        self.given_verb = Conditioner()

    def __call__(self, features: Features, labels: LabelEmbeddings) -> Scores:
        """Scores a pair along both paths: the verb given the object, and the object given the verb.

        With `pair_score=product`, that is s(v | o) s(o) + s(o | v) s(v).
        """
        for_verb, for_object = features["verb"], features["object"]
        per_object = self.given_object(self.conditional_verb_encoder(for_verb), labels.objects)
        per_verb = self.given_verb(self.conditional_object_encoder(for_object), labels.verbs)
        conditionals = Conditionals(
            verb_input=for_verb.mean(axis=1),
            object_input=for_object.mean(axis=1),
            verb_feature=self.verb_encoder(for_verb),
            object_feature=self.object_encoder(for_object),
            verb_given_object=similarity(per_object, labels.verbs).swapaxes(1, 2),
            object_given_verb=similarity(per_verb, labels.objects),
        )
        verb = similarity(conditionals.verb_feature, labels.verbs)
        object_ = similarity(conditionals.object_feature, labels.objects)
        pair = self.join(conditionals.verb_given_object, object_[:, None])
        pair += self.join(conditionals.object_given_verb, verb[..., None])
        return Scores(
            verb, object_, pair, self.architecture.head.logit_scale, conditionals=conditionals
        )

    def embed(self, features: Features, labels: LabelEmbeddings | None) -> Float[Array, "B E"]:
        """Returns the verb encoder's and the object encoder's unit features, side by side."""
        verb = normalise(self.verb_encoder(features["verb"]))
        object_ = normalise(self.object_encoder(features["object"]))
        return jnp.hstack([verb, object_])

    def probe_order(
        self, features: Features, labels: LabelEmbeddings, permutation: Int[Array, "B T"]
    ) -> OrderProbe | None:
        """Runs the verb encoder on the steps reversed, and in the order `permutation`, for TORC."""
        frames = features["verb"]
        forward = normalise(self.verb_encoder(frames))
        backward = normalise(self.verb_encoder(frames[:, ::-1]))
        shuffled = self.verb_encoder(jnp.take_along_axis(frames, permutation[..., None], axis=1))
        return OrderProbe((forward * backward).sum(axis=-1), similarity(shuffled, labels.verbs))

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        return [
            *encoders.key_table("verb_encoder", "c2c_VE1", keys.CONV_1D),
            *encoders.key_table("conditional_verb_encoder", "c2c_VE2", keys.CONV_1D),
            *encoders.key_table("object_encoder", "c2c_OE1", keys.LINEAR),
            *encoders.key_table("conditional_object_encoder", "c2c_OE2", keys.LINEAR),
            *keys.layer("head.given_object", "c2c_f_v_e_o_com"),
            *keys.layer("head.given_verb", "c2c_f_o_e_v_com"),
        ]
