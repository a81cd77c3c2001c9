"""One class per seen pair (Li and Xiao, 2026). Every other pair is out of its reach, at −inf."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.scores import Features, Scores
from rcore_jax.heads import register_head
from rcore_jax.heads.linear import Classifier
from rcore_jax.towers.classes import ClassesSpec

# Keeps the logarithm finite for a verb or an object that has no trained pair.
_TINY = 1e-30


@register_head("atomic")
class AtomicHead(Classifier):
    gives = frozenset()

    @classmethod
    def classes(cls, vocabulary: Vocabulary, extras: Sequence[tuple[str, ...]]) -> ClassesSpec:
        """Returns the class counts, with the trained pairs' indices in the flattened grid."""
        seen = tuple(np.flatnonzero(vocabulary.seen).tolist())
        return super().classes(vocabulary, extras).model_copy(update={"seen_pairs": seen})

    @nn.compact
    def __call__(self, features: Features, labels: None) -> Scores:
        """Returns log-probabilities. A verb's or an object's is that of all its pairs together."""
        classes = self.architecture.labels
        assert isinstance(classes, ClassesSpec)
        seen = self.log_probabilities("pair", features["verb"], len(classes.seen_pairs))
        verbs, objects = np.divmod(classes.seen_pairs, classes.objects)
        grid = jnp.full((len(seen), classes.verbs, classes.objects), -jnp.inf)
        pair = grid.at[:, verbs, objects].set(seen)
        probabilities = jnp.exp(pair)
        verb = jnp.log(probabilities.sum(axis=2) + _TINY)
        object_ = jnp.log(probabilities.sum(axis=1) + _TINY)
        return Scores(verb, object_, pair, self.architecture.head.logit_scale)
