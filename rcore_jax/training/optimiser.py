"""AdamW, with a rate and a decay for each role, under one warm-up and cosine schedule."""

import typing
from collections.abc import Callable

import jax
import optax

from rcore_jax.core.config import TrainSettings
from rcore_jax.core.roles import Role
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.runs.state import TrainState

_WARMUP_START = 0.1


def schedule(peak: float, settings: TrainSettings, steps_per_epoch: int) -> optax.Schedule:
    """Returns a linear warm-up from a tenth of `peak`, followed by a cosine decay to 0."""
    steps = settings.epochs * steps_per_epoch
    # It may end between two steps, which optax computes rightly but does not annotate.
    warmup = typing.cast(int, min(settings.warmup_epochs * steps_per_epoch, steps))
    rising = optax.linear_schedule(_WARMUP_START * peak, peak, warmup or 1)
    falling = optax.cosine_decay_schedule(peak, steps - warmup or 1)
    return optax.join_schedules([rising, falling], [warmup])


def adamw(
    model: Recogniser, settings: TrainSettings, steps_per_epoch: int
) -> optax.GradientTransformation:
    """Returns AdamW as PyTorch computes it, with each weight's rate and decay set by its role."""

    def decays(weights: Weights) -> dict[str, bool]:
        return jax.tree.map(lambda weight: settings.decay_vectors or weight.ndim > 1, weights)

    def group(rate: float, decay: float) -> optax.GradientTransformation:
        return optax.chain(
            optax.add_decayed_weights(decay, decays),
            optax.scale_by_learning_rate(schedule(rate, settings, steps_per_epoch)),
        )

    groups = {
        Role.VISUAL.name: group(settings.learning_rate, settings.weight_decay),
        Role.UNDECAYED.name: group(settings.learning_rate, 0.0),
        Role.TEXT.name: group(settings.text_learning_rate, settings.text_weight_decay),
    }
    clipping = optax.identity()
    if settings.gradient_clip:
        # Each tower's gradients on their own, so that independent towers stay independent.
        clip = optax.clip_by_global_norm(settings.gradient_clip)
        towers = dict.fromkeys(model.architecture.video_towers, clip)
        clipping = optax.partition(towers, _labelled(model.owner))
    by_role = optax.partition(groups, _labelled(lambda name: model.role(name).name))
    return optax.chain(clipping, optax.scale_by_adam(b1=0.9, b2=0.999, eps=1e-8), by_role)


def apply_gradients(
    optimiser: optax.GradientTransformation, state: TrainState, gradients: Weights
) -> TrainState:
    """Returns the state after one update."""
    # The moments are kept under our own names, so checkpoints do not depend on optax's nesting.
    optax_state = optax.tree.set(
        optimiser.init(state.trainable),
        count=state.step,
        mu=state.first_moments,
        nu=state.second_moments,
    )
    updates, optax_state = optimiser.update(gradients, optax_state, state.trainable)
    return TrainState(
        step=state.step + 1,
        trainable=typing.cast(Weights, optax.apply_updates(state.trainable, updates)),
        first_moments=optax.tree.get(optax_state, "mu"),
        second_moments=optax.tree.get(optax_state, "nu"),
    )


def _labelled(label: Callable[[str], str]) -> Callable[[Weights], dict[str, str]]:
    """Returns the function by which `optax.partition` sorts weights, given each name's label."""
    return lambda weights: {name: label(name) for name in weights}
