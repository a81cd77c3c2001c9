"""C2C's prior term (Li et al., 2024): one number for the clips of a pass."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Conditionals
from rcore_jax.losses import LossInputs, register_loss


def prior(
    conditionals: Conditionals,
    scale: float,
    unmixed: Bool[Array, " B"],
    counts: Float[Array, "V O"],
) -> Float[Array, ""]:
    """Returns the cross-entropy of unmixed clips' mean conditional scores against train's."""
    share = unmixed / jnp.maximum(unmixed.sum(), 1)

    def cross_entropy(scores: Float[Array, "B V O"], over: int) -> Float[Array, ""]:
        target = counts / jnp.maximum(counts.sum(axis=over, keepdims=True), 1)
        mean = (share[:, None, None] * scores).sum(axis=0)
        return -(target * jax.nn.log_softmax(scale * mean, axis=over)).sum(axis=over).mean()

    of_objects = cross_entropy(conditionals.object_given_verb, over=1)
    of_verbs = cross_entropy(conditionals.verb_given_object, over=0)
    return (of_objects + of_verbs) * unmixed.mean()


@register_loss("prior", weight="loss.prior_weight", needs=[Need.CONDITIONALS], across_clips=True)
def _prior(inputs: LossInputs) -> Float[Array, ""]:
    scores = inputs.scores
    unmixed = inputs.targets.mix_weight == 0
    assert scores.conditionals
    return prior(scores.conditionals, scores.scale, unmixed, inputs.pairs.counts)
