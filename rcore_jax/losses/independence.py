"""C2C's independence term (Li et al., 2024): one number for the clips of a pass."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Conditionals
from rcore_jax.losses import LossInputs, register_loss
from rcore_jax.losses.components import soft_labels

_BANDWIDTH = 20.0
_RIDGE = 1e-5


def independence(
    conditionals: Conditionals, verbs: Float[Array, "B V"], objects: Float[Array, "B O"]
) -> Float[Array, ""]:
    """Returns a loss that ties each feature to its label, and not to its input or the other."""
    verb = conditionals.verb_feature
    object_ = conditionals.object_feature
    half = verb.shape[1] // 2
    return (
        dependence(conditionals.verb_input, verb)
        - dependence(verb, verbs)
        + dependence(conditionals.object_input, object_)
        - dependence(object_, objects)
        + dependence(verb[:, :half], object_[:, :half])
    )


def dependence(a: Float[Array, "B D"], b: Float[Array, "B E"]) -> Float[Array, ""]:
    """Returns the normalised Hilbert-Schmidt independence criterion, with Gaussian kernels."""
    # tr(R_a R_b), and a product's trace is the sum of one matrix times the other's transpose.
    return (_whitened_kernel(a) * _whitened_kernel(b).T).sum()


@register_loss(
    "independence", weight="loss.independence_weight", needs=[Need.CONDITIONALS], across_clips=True
)
def _independence(inputs: LossInputs) -> Float[Array, ""]:
    targets = inputs.targets
    verbs, objects = inputs.pairs.counts.shape
    assert inputs.scores.conditionals
    return independence(
        inputs.scores.conditionals,
        soft_labels(targets.verb, targets.donor_verb, targets.mix_weight, verbs),
        soft_labels(targets.object, targets.donor_object, targets.mix_weight, objects),
    )


def _whitened_kernel(x: Float[Array, "B D"]) -> Float[Array, "B B"]:
    """Returns R = K (K + 1e-5 · B · I)⁻¹, where K is the clips' centred Gaussian kernel."""
    clips, width = x.shape
    distances = jnp.square(x[:, None] - x).sum(axis=-1)
    # The kernel is all but 1 everywhere, and centring removes the 1: leaving it out keeps digits.
    kernel = jnp.expm1(-distances / (2 * _BANDWIDTH**2 * width))
    centred = kernel - kernel.mean(axis=1, keepdims=True)
    with jax.default_matmul_precision("highest"):
        return jnp.linalg.solve(centred + _RIDGE * clips * jnp.eye(clips), centred)
