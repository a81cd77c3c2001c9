"""The training losses. Each gives one number per clip, or one for all of them."""

from typing import Self

import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from input_pipeline.vocabulary import Vocabulary
from rcore_jax import c2c_losses
from rcore_jax.config import Config, Ramp
from rcore_jax.models.scores import OrderProbe, Scores


@flax.struct.dataclass
class Targets:
    """A clip that is not mixed has `mix_weight` 0. Only CutMix brings in another verb."""

    verb: Int[Array, " B"]
    object: Int[Array, " B"]
    donor_verb: Int[Array, " B"]
    donor_object: Int[Array, " B"]
    mix_weight: Float[Array, " B"]
    extras: Int[Array, "B extras"]


@flax.struct.dataclass
class Pairs:
    """What train says of each pair: its clips, and whether CPR counts it as frequent."""

    counts: Int[Array, "V O"]
    frequent: Bool[Array, "V O"]

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        tables = vocabulary.train_counts, vocabulary.frequent_by_conditionals
        return cls(*map(jnp.asarray, tables))


def terms(
    scores: Scores,
    probe: OrderProbe | None,
    targets: Targets,
    label_set: Bool[Array, "V O"],
    pairs: Pairs,
    config: Config,
) -> dict[str, Float[Array, " #B"]]:
    """Every loss, unweighted. `label_set` belongs to the whole batch, not to these clips."""
    settings, share = config.loss, targets.mix_weight
    verb, object_, pair = (scores.scale * raw for raw in (scores.verb, scores.object, scores.pair))
    verbs = _soft_labels(targets.verb, targets.donor_verb, share, verb.shape[1])
    objects = _soft_labels(targets.object, targets.donor_object, share, object_.shape[1])
    losses = {
        "verb": _cross_entropy(verb, verbs, settings.label_smoothing),
        "object": _cross_entropy(object_, objects, settings.label_smoothing),
        "composition": _composition_loss(pair, targets, label_set, settings.label_smoothing),
        "cpr_margin": _margin_loss(pair, targets, pairs.frequent, config),
    }
    for name, raw, truth in zip(
        config.model.head.extras, scores.extras, targets.extras.T, strict=True
    ):
        labels = jax.nn.one_hot(truth, raw.shape[1])
        losses[name] = _cross_entropy(scores.scale * raw, labels, settings.label_smoothing)
    if probe is not None:
        log_p = jax.nn.log_softmax(scores.scale * probe.shuffled_verb)
        losses["torc_cosine"] = probe.reverse_cosine
        losses["torc_negative_entropy"] = (jnp.exp(log_p) * log_p).sum(axis=-1)
    if settings.crossed_weight:
        losses["crossed"] = _crossed_loss(pair, targets)
    if settings.independence_weight and scores.workings:
        losses["independence"] = c2c_losses.independence(scores.workings, verbs, objects)
    if settings.prior_weight and scores.workings:
        losses["prior"] = c2c_losses.prior(scores.workings, scores.scale, share == 0, pairs.counts)
    return losses


def total(
    losses: dict[str, Float[Array, "*B"]], epoch: Int[Array, ""], config: Config
) -> Float[Array, "*B"]:
    torc, settings = ramp_weight(config.torc, epoch), config.loss
    weights: dict[str, float | Array] = {
        **dict.fromkeys(("verb", "object", *config.model.head.extras), settings.component_weight),
        "composition": settings.composition_weight,
        "cpr_margin": ramp_weight(config.cpr.margin_loss, epoch),
        "torc_cosine": torc * (config.torc.terms != "entropy"),
        "torc_negative_entropy": torc * (config.torc.terms != "cosine"),
        "crossed": settings.crossed_weight,
        "independence": settings.independence_weight,
        "prior": settings.prior_weight,
    }
    return jnp.stack([weights[name] * loss for name, loss in losses.items()]).sum(axis=0)


def ramp_weight(ramp: Ramp, epoch: Int[Array, ""]) -> Float[Array, ""]:
    rising = (epoch - ramp.start_epoch) / max(ramp.end_epoch - ramp.start_epoch, 1)
    return ramp.weight * jnp.where(epoch >= ramp.end_epoch, 1.0, jnp.maximum(rising, 0.0))


def label_set(pairs: Pairs, targets: Targets, config: Config) -> Bool[Array, "V O"]:
    """The pairs that compete in the composition loss. Expanded: also those that mixing made."""
    seen = jnp.asarray(pairs.counts) > 0
    made = (
        jnp.zeros(seen.shape).at[targets.donor_verb, targets.donor_object].add(targets.mix_weight)
    )
    sets = {"seen": seen, "expanded": seen | (made > 0), "all": jnp.ones_like(seen)}
    return sets[config.cpr.label_space]


def _soft_labels(
    own: Int[Array, " B"], donor: Int[Array, " B"], share: Float[Array, " B"], classes: int
) -> Float[Array, "B C"]:
    own_label, donor_label = jax.nn.one_hot(own, classes), jax.nn.one_hot(donor, classes)
    return own_label + share[:, None] * (donor_label - own_label)


def _cross_entropy(
    logits: Float[Array, "B C"], labels: Float[Array, "B C"], smoothing: float
) -> Float[Array, " B"]:
    labels = (1 - smoothing) * labels + smoothing / labels.shape[1]
    return -(labels * jax.nn.log_softmax(logits)).sum(axis=1)


def _composition_loss(
    logits: Float[Array, "B V O"], targets: Targets, label_set: Bool[Array, "V O"], smoothing: float
) -> Float[Array, " B"]:
    """A mix whose pair is outside the label set counts as its own pair alone."""
    label_set = jnp.asarray(label_set)
    share = targets.mix_weight * label_set[targets.donor_verb, targets.donor_object]
    own = _at(logits, targets.verb, targets.object)
    target = (1 - share) * own + share * _at(logits, targets.donor_verb, targets.donor_object)
    if smoothing:
        target += smoothing * (logits.mean(axis=(1, 2), where=label_set) - target)
    return jax.nn.logsumexp(logits, axis=(1, 2), where=label_set) - target


def _crossed_loss(logits: Float[Array, "B V O"], targets: Targets) -> Float[Array, " B"]:
    """Over the whole grid: each of CutMix's two verbs with the other clip's object."""
    crossed = _at(logits, targets.verb, targets.donor_object)
    crossed += _at(logits, targets.donor_verb, targets.object)
    return jnp.where(targets.mix_weight > 0, 2 * jax.nn.logsumexp(logits, axis=(1, 2)) - crossed, 0)


def _margin_loss(
    logits: Float[Array, "B V O"], targets: Targets, frequent: Bool[Array, "V O"], config: Config
) -> Float[Array, " B"]:
    """Asks the pair that mixing made to outscore the frequent pairs that resemble it."""
    _, verbs, objects = logits.shape
    has_verb = jnp.arange(verbs)[:, None] == targets.verb[:, None, None]
    has_own = jnp.arange(objects) == targets.object[:, None, None]
    has_donor = jnp.arange(objects) == targets.donor_object[:, None, None]
    has_rival = has_donor if config.cpr.hard_negatives == "donor_object" else has_own
    negatives = (has_verb | has_rival) & ~(has_verb & (has_own | has_donor))
    if config.cpr.penalty_set == "frequent":
        negatives &= frequent
    made = _at(logits, targets.verb, targets.donor_object)
    violations = jax.nn.relu(logits - made[:, None, None] + config.cpr.margin)
    return jnp.where(targets.mix_weight > 0, violations.sum(axis=(1, 2), where=negatives), 0.0)


def _at(
    values: Float[Array, "B V O"], verb: Int[Array, " B"], object_: Int[Array, " B"]
) -> Float[Array, " B"]:
    return jax.vmap(lambda grid, row, column: grid[row, column])(values, verb, object_)
