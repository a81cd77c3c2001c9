"""The cross-entropy of each component on its own: verb, object, and any target and tool."""

import jax
from jaxtyping import Array, Float, Int

from rcore_jax.losses import LossInputs, register_loss

_WEIGHT = "loss.component_weight"


def mixed_cross_entropy(
    logits: Float[Array, "B C"],
    own: Int[Array, " B"],
    donor: Int[Array, " B"],
    mix_weight: Float[Array, " B"],
    *,
    smoothing: float = 0.0,
) -> Float[Array, " B"]:
    """Returns each clip's cross-entropy against (1 − λ) · own + λ · donor: CPR's object loss.

    Args:
        logits: `[B, C]`.
        own: Each clip's class, `[B]`.
        donor: Its donor's class, `[B]`.
        mix_weight: λ, `[B]`, which is 0 for a clip that is not mixed.
        smoothing: The share of the label that is spread over all classes.
    """
    labels = soft_labels(own, donor, mix_weight, logits.shape[1])
    labels = (1 - smoothing) * labels + smoothing / labels.shape[1]
    return -(labels * jax.nn.log_softmax(logits)).sum(axis=1)


def soft_labels(
    own: Int[Array, " B"], donor: Int[Array, " B"], share: Float[Array, " B"], classes: int
) -> Float[Array, "B C"]:
    """Returns (1 − share) · own + share · donor, as a distribution over the classes."""
    own_label = jax.nn.one_hot(own, classes)
    donor_label = jax.nn.one_hot(donor, classes)
    return own_label + share[:, None] * (donor_label - own_label)


@register_loss("verb", weight=_WEIGHT, always_logged=True)
def _verb(inputs: LossInputs) -> Float[Array, " B"]:
    return _loss(inputs, inputs.scores.verb, inputs.targets.verb, inputs.targets.donor_verb)


@register_loss("object", weight=_WEIGHT, always_logged=True)
def _object(inputs: LossInputs) -> Float[Array, " B"]:
    return _loss(inputs, inputs.scores.object, inputs.targets.object, inputs.targets.donor_object)


@register_loss("target", weight=_WEIGHT, when=lambda config: "target" in config.model.head.extras)
def _target(inputs: LossInputs) -> Float[Array, " B"]:
    truth = inputs.targets.extras[:, 0]
    return _loss(inputs, inputs.scores.extras[0], truth, truth)


@register_loss("tool", weight=_WEIGHT, when=lambda config: "tool" in config.model.head.extras)
def _tool(inputs: LossInputs) -> Float[Array, " B"]:
    truth = inputs.targets.extras[:, 1]
    return _loss(inputs, inputs.scores.extras[1], truth, truth)


def _loss(
    inputs: LossInputs, raw: Float[Array, "B C"], own: Int[Array, " B"], donor: Int[Array, " B"]
) -> Float[Array, " B"]:
    logits = inputs.scores.scale * raw
    smoothing = inputs.config.loss.label_smoothing
    return mixed_cross_entropy(logits, own, donor, inputs.targets.mix_weight, smoothing=smoothing)
