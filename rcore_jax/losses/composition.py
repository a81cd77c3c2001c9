"""The cross-entropy of the pair, over the seen pairs and those that mixing made."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rcore_jax.core.config import CprSettings
from rcore_jax.core.scores import pair_at
from rcore_jax.losses import LossInputs, Pairs, Targets, register_loss


def cpr_label_set(
    seen: Bool[Array, "V O"],
    verb: Int[Array, " B"],
    donor_object: Int[Array, " B"],
    mix_weight: Float[Array, " B"],
) -> Bool[Array, "V O"]:
    """Returns the pairs that compete in the composition loss: train's, and those mixing made.

    Args:
        seen: The pairs that occur in train, `[V, O]`.
        verb: Of each clip that shares the set, `[B]`. RCORE shares one among 16 clips.
        donor_object: The object that was mixed into each, `[B]`.
        mix_weight: λ, `[B]`, which is 0 for a clip that is not mixed.
    """
    mixed_in = jnp.zeros(seen.shape).at[verb, donor_object].add(mix_weight)
    return seen | (mixed_in > 0)


def cpr_composition_loss(
    logits: Float[Array, "B V O"],
    verb: Int[Array, " B"],
    object_: Int[Array, " B"],
    donor_object: Int[Array, " B"],
    mix_weight: Float[Array, " B"],
    label_set: Bool[Array, "*#B V O"],
    *,
    donor_verb: Int[Array, " B"] | None = None,
    smoothing: float = 0.0,
) -> Float[Array, " B"]:
    """Returns each clip's cross-entropy to (1 − λ) · (verb, object) + λ · (verb, donor's object).

    Args:
        logits: Of every pair, `[B, V, O]`.
        verb: Each clip's, `[B]`.
        object_: Each clip's, `[B]`.
        donor_object: The object that was mixed into it, `[B]`.
        mix_weight: λ, `[B]`, which is 0 for a clip that is not mixed.
        label_set: The pairs that compete, `[V, O]`, or `[B, V, O]` if each clip has its own. A mix
            whose pair is not among them counts as its own pair alone.
        donor_verb: The verb of the pair that mixing made, `[B]`, if not the clip's own.
        smoothing: The share of the label that is spread over the label set.
    """
    label_set = jnp.broadcast_to(label_set, logits.shape)
    mixed_verb = verb if donor_verb is None else donor_verb
    share = jnp.where(pair_at(label_set, mixed_verb, donor_object), mix_weight, 0)
    own_logit = pair_at(logits, verb, object_)
    mixed_logit = pair_at(logits, mixed_verb, donor_object)
    # The cross-entropy against a label q is logsumexp(logits) − Σ q · logits.
    target = (1 - share) * own_logit + share * mixed_logit
    if smoothing:
        mean_logit = logits.mean(axis=(1, 2), where=label_set)
        target += smoothing * (mean_logit - target)
    return jax.nn.logsumexp(logits, axis=(1, 2), where=label_set) - target


def label_sets(pairs: Pairs, targets: Targets, cpr: CprSettings) -> Bool[Array, "B V O"]:
    """Returns the pairs that compete in each clip's composition loss.

    A pair that one mix adds is a wrong answer for the other clips that share its label set. The
    authors build a set on each GPU. Here it is built for each `cpr.group_size` consecutive clips of
    the whole batch, so that it does not depend on the devices or the passes.
    """
    seen = jnp.asarray(pairs.counts) > 0
    clips = len(targets.verb)
    shape = (clips, *seen.shape)
    if cpr.label_space == "all":
        return jnp.ones(shape, bool)
    if cpr.label_space == "seen":
        return jnp.broadcast_to(seen, shape)

    group_size = 1 if cpr.label_space == "per_clip" else cpr.group_size or clips
    group = jnp.arange(clips) // group_size

    def label_set_of(own_group: Int[Array, ""]) -> Bool[Array, "V O"]:
        weights_in_group = jnp.where(group == own_group, targets.mix_weight, 0)
        return cpr_label_set(seen, targets.donor_verb, targets.donor_object, weights_in_group)

    return jax.vmap(label_set_of)(group)


@register_loss("composition", weight="loss.composition_weight", always_logged=True)
def _composition(inputs: LossInputs) -> Float[Array, " B"]:
    targets = inputs.targets
    return cpr_composition_loss(
        inputs.scores.scale * inputs.scores.pair,
        targets.verb,
        targets.object,
        targets.donor_object,
        targets.mix_weight,
        inputs.label_set,
        donor_verb=targets.donor_verb,
        smoothing=inputs.config.loss.label_smoothing,
    )
