"""CPR's margin: the pair that mixing made should outscore the frequent pairs that resemble it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.needs import Need
from rcore_jax.core.scores import pair_at
from rcore_jax.losses import LossInputs, register_loss


def frequent_pairs(counts: ArrayLike) -> Bool[np.ndarray, "V O"]:
    """Marks, in NumPy, the pairs whose P(object | verb) and P(verb | object) exceed mean + s.d.

    Args:
        counts: The training clips of each pair, `[V, O]`.
    """
    return Vocabulary((), (), np.asarray(counts)).frequent_by_conditionals


def cpr_margin_loss(
    logits: Float[Array, "B V O"],
    verb: Int[Array, " B"],
    object_: Int[Array, " B"],
    donor_object: Int[Array, " B"],
    mix_weight: Float[Array, " B"],
    frequent: Bool[Array, "V O"],
    *,
    margin: float = 0.5,
    rival_object: Int[Array, " B"] | None = None,
) -> Float[Array, " B"]:
    """Returns each mixed clip's hinge loss: its new pair must beat hard negatives by `margin`.

    Args:
        logits: Of every pair, `[B, V, O]`.
        verb: Each clip's, `[B]`.
        object_: Each clip's, `[B]`.
        donor_object: The object that was mixed into it, `[B]`.
        mix_weight: λ, `[B]`, which is 0 for a clip that is not mixed.
        frequent: The pairs that may be hard negatives, `[V, O]`.
        margin: In logits.
        rival_object: Hard negatives have the clip's verb or this object, `[B]`. By default it is
            the donor's, as in the paper.
    """
    if rival_object is None:
        rival_object = donor_object
    _, verbs, objects = logits.shape
    has_verb = jnp.arange(verbs)[:, None] == verb[:, None, None]
    has_own = jnp.arange(objects) == object_[:, None, None]
    has_donor = jnp.arange(objects) == donor_object[:, None, None]
    has_rival = jnp.arange(objects) == rival_object[:, None, None]
    is_right = has_verb & (has_own | has_donor)
    negatives = frequent & (has_verb | has_rival) & ~is_right

    mixed_logit = pair_at(logits, verb, donor_object)
    violations = jax.nn.relu(logits - mixed_logit[:, None, None] + margin)
    return jnp.where(mix_weight > 0, violations.sum(axis=(1, 2), where=negatives), 0.0)


@register_loss(
    "cpr_margin",
    weight="cpr.margin_loss",
    needs=[Need.OWN_VERB],
    when=lambda config: config.cpr.mixing.probability > 0,
    always_logged=True,
    title="CPR's margin",
)
def _margin(inputs: LossInputs) -> Float[Array, " B"]:
    targets = inputs.targets
    settings = inputs.config.cpr
    penalised = inputs.pairs.frequent
    if settings.penalty_set == "all":
        penalised = jnp.ones_like(penalised)
    return cpr_margin_loss(
        inputs.scores.scale * inputs.scores.pair,
        targets.verb,
        targets.object,
        targets.donor_object,
        targets.mix_weight,
        penalised,
        margin=settings.margin,
        rival_object=targets.object if settings.hard_negatives == "own_object" else None,
    )
