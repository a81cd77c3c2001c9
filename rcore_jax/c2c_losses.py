"""C2C's three further terms (Li et al., 2024). Each is one number for the clips of a pass."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rcore_jax.models.scores import Workings

_BANDWIDTH = 20.0
_RIDGE = 1e-5


def independence(
    workings: Workings, verbs: Float[Array, "B V"], objects: Float[Array, "B O"]
) -> Float[Array, ""]:
    """Each feature should tell of its own label, little of the clip, and nothing of the other."""
    verb, object_ = workings.verb_feature, workings.object_feature
    half = verb.shape[1] // 2
    return (
        dependence(workings.verb_input, verb)
        - dependence(verb, verbs)
        + dependence(workings.object_input, object_)
        - dependence(object_, objects)
        + dependence(verb[:, :half], object_[:, :half])
    )


def dependence(a: Float[Array, "B D"], b: Float[Array, "B E"]) -> Float[Array, ""]:
    """The normalised Hilbert-Schmidt criterion, with Gaussian kernels."""
    return (_whitened_kernel(a) * _whitened_kernel(b).T).sum()


def prior(
    workings: Workings, scale: float, unmixed: Bool[Array, " B"], counts: Float[Array, "V O"]
) -> Float[Array, ""]:
    """Over the unmixed clips, the mean conditional scores should be the training set's."""
    share = unmixed / jnp.maximum(unmixed.sum(), 1)

    def cross_entropy(scores: Float[Array, "B V O"], over: int) -> Float[Array, ""]:
        target = counts / jnp.maximum(counts.sum(axis=over, keepdims=True), 1)
        mean = (share[:, None, None] * scores).sum(axis=0)
        return -(target * jax.nn.log_softmax(scale * mean, axis=over)).sum(axis=over).mean()

    both = cross_entropy(workings.object_given_verb, 1) + cross_entropy(
        workings.verb_given_object, 0
    )
    return both * unmixed.mean()


def _whitened_kernel(x: Float[Array, "B D"]) -> Float[Array, "B B"]:
    clips, width = x.shape
    distances = jnp.square(x[:, None] - x).sum(axis=-1)
    # The kernel is all but 1 everywhere, and centring removes the 1: leaving it out keeps digits.
    kernel = jnp.expm1(-distances / (2 * _BANDWIDTH**2 * width))
    centred = kernel - kernel.mean(axis=1, keepdims=True)
    with jax.default_matmul_precision("highest"):
        return jnp.linalg.solve(centred + _RIDGE * clips * jnp.eye(clips), centred)
