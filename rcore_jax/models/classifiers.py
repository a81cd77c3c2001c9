"""Heads with a linear layer in place of label embeddings. Their scores are log-probabilities."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rcore_jax.models.heads import Head, VerbEncoder
from rcore_jax.models.scores import Features, Scores

_TINY = 1e-30


class Classifier(Head):
    def log_probabilities(
        self, name: str, features: Float[Array, "B T D"], classes: int
    ) -> Float[Array, "B C"]:
        # The mean of an order-blind tower's frames cannot tell "open" from "close".
        if name in ("verb", "pair") and not self.architecture.video.sees_order:
            settings = self.architecture.head
            pooled = VerbEncoder(settings, features.shape[-1], name=f"{name}_encoder")(features)
        else:
            pooled = features.mean(axis=1)
        small = nn.initializers.normal(0.02)
        layer = nn.Dense(classes, kernel_init=small, name=f"{name}_classifier")
        return jax.nn.log_softmax(layer(pooled))


class LinearHead(Classifier):
    """One classifier per component, recombined: a pair scores log P(verb) + log P(object)."""

    @nn.compact
    def __call__(self, features: Features, labels: None) -> Scores:
        classes = self.architecture.labels
        assert classes.kind == "classes"
        counts = [classes.verbs, classes.objects, *map(len, classes.extras)]
        verb, object_, *extras = (
            self.log_probabilities(name, features[name], count)
            for name, count in zip(self.architecture.tower_of, counts, strict=True)
        )
        pair = verb[..., None] + object_[:, None]
        return Scores(verb, object_, pair, self.architecture.head.logit_scale, tuple(extras))


class AtomicHead(Classifier):
    """One class per seen pair. Every other pair is out of its reach, at −inf."""

    @nn.compact
    def __call__(self, features: Features, labels: None) -> Scores:
        classes = self.architecture.labels
        assert classes.kind == "classes"
        seen = self.log_probabilities("pair", features["verb"], len(classes.seen_pairs))
        verbs, objects = np.divmod(classes.seen_pairs, classes.objects)
        grid = jnp.full((len(seen), classes.verbs, classes.objects), -jnp.inf)
        pair = grid.at[:, verbs, objects].set(seen)
        verb, object_ = (jnp.log(jnp.exp(pair).sum(axis=other) + _TINY) for other in (2, 1))
        return Scores(verb, object_, pair, self.architecture.head.logit_scale)
