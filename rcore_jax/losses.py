"""The training losses. Each gives one number per clip."""

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rcore_jax.config import Config, Ramp
from rcore_jax.models.scores import OrderProbe, Scores


@flax.struct.dataclass
class Targets:
    """A clip that is not mixed has `mix_weight` 0."""

    verb: Int[Array, " B"]
    object: Int[Array, " B"]
    donor_object: Int[Array, " B"]
    mix_weight: Float[Array, " B"]


def terms(
    scores: Scores,
    probe: OrderProbe | None,
    targets: Targets,
    label_set: Bool[Array, "V O"],
    frequent: Bool[Array, "V O"],
    config: Config,
) -> dict[str, Float[Array, " B"]]:
    """Every loss, unweighted. `label_set` belongs to the whole batch, not to these clips."""
    verb, object_, pair = (scores.scale * raw for raw in (scores.verb, scores.object, scores.pair))
    losses = {
        "verb": -_pick(jax.nn.log_softmax(verb), targets.verb),
        "object": _soft_object_loss(jax.nn.log_softmax(object_), targets),
        "composition": _composition_loss(pair, targets, label_set),
        "cpr_margin": _margin_loss(pair, targets, frequent, config),
    }
    if probe is not None:
        log_p = jax.nn.log_softmax(scores.scale * probe.shuffled_verb)
        losses["torc_cosine"] = probe.reverse_cosine
        losses["torc_negative_entropy"] = (jnp.exp(log_p) * log_p).sum(axis=-1)
    return losses


def total(
    losses: dict[str, Float[Array, "*B"]], epoch: Int[Array, ""], config: Config
) -> Float[Array, "*B"]:
    torc = ramp_weight(config.torc, epoch)
    weights: dict[str, float | Array] = {
        "verb": config.loss.component_weight,
        "object": config.loss.component_weight,
        "composition": config.loss.composition_weight,
        "cpr_margin": ramp_weight(config.cpr.margin_loss, epoch),
        "torc_cosine": torc,
        "torc_negative_entropy": torc,
    }
    return jnp.stack([weights[name] * loss for name, loss in losses.items()]).sum(axis=0)


def ramp_weight(ramp: Ramp, epoch: Int[Array, ""]) -> Float[Array, ""]:
    rising = (epoch - ramp.start_epoch) / max(ramp.end_epoch - ramp.start_epoch, 1)
    return ramp.weight * jnp.where(epoch >= ramp.end_epoch, 1.0, jnp.maximum(rising, 0.0))


def expanded_label_set(seen: Bool[Array, "V O"], targets: Targets) -> Bool[Array, "V O"]:
    """The seen pairs, and those that mixing made in this batch."""
    made = jnp.zeros(seen.shape).at[targets.verb, targets.donor_object].add(targets.mix_weight)
    return seen | (made > 0)


def _soft_object_loss(log_p: Float[Array, "B O"], targets: Targets) -> Float[Array, " B"]:
    own, donor = _pick(log_p, targets.object), _pick(log_p, targets.donor_object)
    return -((1 - targets.mix_weight) * own + targets.mix_weight * donor)


def _composition_loss(
    logits: Float[Array, "B V O"], targets: Targets, label_set: Bool[Array, "V O"]
) -> Float[Array, " B"]:
    normaliser = jax.nn.logsumexp(logits, axis=(1, 2), where=label_set)
    return _soft_object_loss(_pick(logits, targets.verb) - normaliser[:, None], targets)


def _margin_loss(
    logits: Float[Array, "B V O"], targets: Targets, frequent: Bool[Array, "V O"], config: Config
) -> Float[Array, " B"]:
    """Asks the pair that mixing made to outscore the frequent pairs that resemble it."""
    _, verbs, objects = logits.shape
    has_verb = jnp.arange(verbs)[:, None] == targets.verb[:, None, None]
    has_own = jnp.arange(objects) == targets.object[:, None, None]
    has_donor = jnp.arange(objects) == targets.donor_object[:, None, None]
    has_rival = has_donor if config.cpr.hard_negatives == "donor_object" else has_own
    negatives = frequent & (has_verb | has_rival) & ~(has_verb & (has_own | has_donor))
    made = _pick(_pick(logits, targets.verb), targets.donor_object)
    violations = jax.nn.relu(logits - made[:, None, None] + config.cpr.margin)
    return jnp.where(targets.mix_weight > 0, violations.sum(axis=(1, 2), where=negatives), 0.0)


def _pick(values: Float[Array, "B C *rest"], index: Int[Array, " B"]) -> Float[Array, " B *rest"]:
    return jax.vmap(lambda row, position: row[position])(values, index)
