"""C2C's loss on CutMix (Li et al., 2024): each of the two verbs with the other clip's object."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.core.needs import Need
from rcore_jax.core.scores import pair_at
from rcore_jax.losses import LossInputs, register_loss


@register_loss("crossed", weight="loss.crossed_weight", needs=[Need.DONOR_VERB, Need.EVERY_PAIR])
def _crossed(inputs: LossInputs) -> Float[Array, " B"]:
    """Returns the sum of two cross-entropies over the whole grid, one for each crossed pair."""
    targets = inputs.targets
    logits = inputs.scores.scale * inputs.scores.pair
    normaliser = jax.nn.logsumexp(logits, axis=(1, 2))
    with_own_verb = normaliser - pair_at(logits, targets.verb, targets.donor_object)
    with_own_object = normaliser - pair_at(logits, targets.donor_verb, targets.object)
    return jnp.where(targets.mix_weight > 0, with_own_verb + with_own_object, 0)
