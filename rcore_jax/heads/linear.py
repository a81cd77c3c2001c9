"""A linear layer for each component, in place of label embeddings (Li and Xiao, 2026)."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Features, Scores
from rcore_jax.heads import Head, encoders, register_head
from rcore_jax.heads.encoders import VerbEncoder
from rcore_jax.layers.initialisers import linear
from rcore_jax.towers.classes import ClassesSpec
from rcore_jax.weights import keys


class Classifier(Head):
    """The base of heads with linear classifiers, whose scores are log-probabilities."""

    reads = ("hidden", "motion_gain", "pooling")
    embeds_labels = False
    per_class = r"\w+_classifier\..*"

    def log_probabilities(
        self, name: str, features: Float[Array, "B T D"], classes: int
    ) -> Float[Array, "B C"]:
        """Pools the features over time, and classifies them with the layers of this `name`."""
        # The mean of an order-blind tower's frames cannot tell "open" from "close".
        if name in ("verb", "pair") and self.architecture.video.leaves_order_to_head:
            settings = self.architecture.head
            pooled = VerbEncoder(settings, features.shape[-1], name=f"{name}_encoder")(features)
        else:
            pooled = features.mean(axis=1)
        layer = linear(pooled.shape[-1], classes, f"{name}_classifier")
        return jax.nn.log_softmax(layer(pooled))

    @nn.nowrap
    def key_table(self) -> list[keys.Key]:
        rows = []
        for name in [*self.architecture.tower_of, "pair"]:
            rows += encoders.key_table(f"{name}_encoder", "c2c_VE1", keys.CONV_1D)
            rows += keys.layer(f"head.{name}_classifier", f"classifiers.{name}")
        return rows


@register_head("linear")
class LinearHead(Classifier):
    """One classifier per component, recombined: a pair scores log P(verb) + log P(object)."""

    gives = frozenset({Need.EVERY_PAIR, Need.FURTHER_COMPONENTS})

    @nn.compact
    def __call__(self, features: Features, labels: None) -> Scores:
        classes = self.architecture.labels
        assert isinstance(classes, ClassesSpec)
        verb = self.log_probabilities("verb", features["verb"], classes.verbs)
        object_ = self.log_probabilities("object", features["object"], classes.objects)
        extras = [
            self.log_probabilities(name, features[name], len(names))
            for name, names in zip(self.architecture.head.extras, classes.extras, strict=True)
        ]
        pair = verb[..., None] + object_[:, None]
        return Scores(verb, object_, pair, self.architecture.head.logit_scale, tuple(extras))

    @nn.nowrap
    def owner(self, name: str) -> str:
        """Returns the component that a weight serves, with which its name begins."""
        component, _, _ = name.partition("_")
        return component
