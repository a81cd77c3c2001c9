"""AdamW, with a rate and a decay for each role, under one warm-up and cosine schedule."""

import collections
from collections.abc import Callable

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from rcore_jax.config import TrainSettings
from rcore_jax.models.recogniser import Weights
from rcore_jax.models.roles import Role
from rcore_jax.training.state import TrainState

_WARMUP_START = 0.1


def rate_factor(epochs_done: Float[Array, ""], settings: TrainSettings) -> Float[Array, ""]:
    warmup = min(settings.warmup_epochs, settings.epochs)
    rising = _WARMUP_START + (1 - _WARMUP_START) * epochs_done / (warmup or 1)
    falling = (1 + jnp.cos(jnp.pi * (epochs_done - warmup) / (settings.epochs - warmup or 1))) / 2
    return jnp.where(epochs_done < warmup, rising, falling)


def clipped(gradients: Weights, limit: float, owner: Callable[[str], str]) -> Weights:
    """Each owner's gradients on their own, so that independent towers stay independent."""
    groups: dict[str, Weights] = collections.defaultdict(dict)
    for name, gradient in gradients.items():
        groups[owner(name)][name] = gradient
    clip = optax.clip_by_global_norm(limit)
    return {
        name: gradient
        for group in groups.values()
        for name, gradient in clip.update(group, optax.EmptyState())[0].items()
    }


def apply_gradients(
    state: TrainState,
    gradients: Weights,
    factor: Float[Array, ""],
    role: Callable[[str], Role],
    settings: TrainSettings,
) -> TrainState:
    rates_and_decays = {
        Role.VISUAL: (settings.learning_rate, settings.weight_decay),
        Role.UNDECAYED: (settings.learning_rate, 0.0),
        Role.TEXT: (settings.text_learning_rate, settings.text_weight_decay),
    }
    # The moments are kept under our own names, so checkpoints do not depend on optax's nesting.
    adam = optax.ScaleByAdamState(state.step, state.first_moments, state.second_moments)
    directions, adam = optax.scale_by_adam(b1=0.9, b2=0.999, eps=1e-8).update(gradients, adam)
    trainable = {}
    for name, weight in state.trainable.items():
        rate, decay = rates_and_decays[role(name)]
        decay *= settings.decay_vectors or weight.ndim > 1
        trainable[name] = weight - factor * rate * (directions[name] + decay * weight)
    return TrainState(adam.count, trainable, adam.mu, adam.nu)
