"""The loss is a weighted sum of terms. Each file here holds one: its value, weight and needs."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any, Self, TypeVar

import flax.struct
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.registry import Registry
from rcore_jax.core.config import Config, Ramp
from rcore_jax.core.needs import Need
from rcore_jax.core.scores import Features, LabelEmbeddings, OrderProbe, Scores


@flax.struct.dataclass
class Targets:
    """A batch's labels. An unmixed clip has `mix_weight` 0. Only CutMix mixes in another verb."""

    verb: Int[Array, " B"]
    object: Int[Array, " B"]
    donor_verb: Int[Array, " B"]
    donor_object: Int[Array, " B"]
    mix_weight: Float[Array, " B"]
    extras: Int[Array, "B extras"]


@flax.struct.dataclass
class Pairs:
    """Each pair's number of training clips, and whether CPR counts it as frequent."""

    counts: Int[Array, "V O"]
    frequent: Bool[Array, "V O"]

    @classmethod
    def of(cls, vocabulary: Vocabulary) -> Self:
        return cls(
            counts=jnp.asarray(vocabulary.train_counts),
            frequent=jnp.asarray(vocabulary.frequent_by_conditionals),
        )


@dataclasses.dataclass(frozen=True)
class LossInputs:
    """All that a loss term may look at, for the B clips of one pass.

    Attributes:
        scores: The head's `verb` `[B, V]`, `object` `[B, O]` and `pair` `[B, V, O]`, and `scale`.
        targets: Each clip's `verb`, `object`, `donor_verb`, `donor_object` and `mix_weight`, `[B]`.
        pairs: `counts` of training clips and CPR's `frequent` pairs, `[V, O]`.
        label_set: The pairs that compete in each clip's composition loss, `[B, V, O]`.
        config: The run's config. `config.loss.options` is for a plug-in's own settings.
        features: The video tower's, `[B, T, D]`, under `"verb"` and `"object"`.
        labels: The unit vectors `verbs` `[V, D]` and `objects` `[O, D]`, if the head has them.
        probe: What the verb encoder makes of frames in the wrong order, if the head has one.
    """

    scores: Scores
    targets: Targets
    pairs: Pairs
    label_set: Bool[Array, "B V O"]
    config: Config
    features: Features = dataclasses.field(default_factory=dict)
    labels: LabelEmbeddings | None = None
    probe: OrderProbe | None = None


Value = Callable[[LossInputs], Float[Array, " #B"]]
V = TypeVar("V", bound=Value)


@dataclasses.dataclass(frozen=True)
class Term:
    """A registered loss term. `register_loss` says what each attribute means."""

    value: Value
    field: str
    needs: tuple[Need, ...]
    across_clips: bool
    when: Callable[[Config], bool]
    always_logged: bool
    title: str | None

    def ramp(self, config: Config) -> Ramp:
        """Returns the schedule of its weight under this config, which is 0 if it does not apply."""
        if not self.when(config):
            return Ramp(weight=0)
        setting = self._setting(config)
        return setting if isinstance(setting, Ramp) else Ramp(weight=setting)

    def is_on(self, config: Config) -> bool:
        return self.ramp(config).weight > 0

    def switch(self, config: Config) -> str:
        """Returns the name of the config field that turns this term off when set to 0."""
        if isinstance(self._setting(config), Ramp):
            return f"{self.field}.weight"
        return self.field

    def _setting(self, config: Config) -> Ramp | float:
        """Returns the value of the dotted `field`."""
        value: Any = config
        for name in self.field.split("."):
            value = value[name] if isinstance(value, dict) else getattr(value, name)
        return value


LOSSES = Registry[Term]("loss", __name__)


def register_loss(
    name: str,
    *,
    needs: Collection[Need] = (),
    across_clips: bool = False,
    weight: str | None = None,
    when: Callable[[Config], bool] = lambda config: True,
    always_logged: bool = False,
    title: str | None = None,
) -> Callable[[V], V]:
    """Decorates a function from `LossInputs` to a loss for each clip, `[B]`, or to one number.

    A config switches it on with `config.loss.terms.NAME = WEIGHT`.

    Args:
        name: What the config and the logs call it.
        needs: What it needs of the model. A config that lacks any of it is refused.
        across_clips: True if it compares clips with one another. Then the number of clips in a pass
            changes the run's results, so it is fixed when the run resumes.
        weight: The config field that holds its weight, if not `loss.terms.NAME`.
        when: Its weight is 0 for configs of which this is false.
        always_logged: True to compute and log it even at weight 0, wherever its needs are met.
        title: What messages call it.
    """

    def register(value: V) -> V:
        if name in ("loss", "gradient_norm", "learning_rate", "weight_norm"):
            raise UserError(f"The logs have a {name!r} already. Rename your loss.")
        field = weight or f"loss.terms.{name}"
        term = Term(value, field, tuple(needs), across_clips, when, always_logged, title)
        LOSSES.register(name, term, value)
        return value

    return register


def terms_of(config: Config) -> dict[str, Term]:
    """Returns the built-in terms and the plug-ins' that this config names, by name."""
    return LOSSES.built_in() | {name: LOSSES[name] for name in config.loss.terms}


def values(inputs: LossInputs, available: Collection[Need]) -> dict[str, Float[Array, " #B"]]:
    """Computes every term that is on or is always logged, unweighted, by name."""
    found = {}
    for name, term in terms_of(inputs.config).items():
        is_logged = term.always_logged and set(term.needs) <= set(available)
        if not (term.is_on(inputs.config) or is_logged):
            continue
        value = jnp.asarray(term.value(inputs))
        if value.shape not in ((), inputs.targets.verb.shape):
            raise UserError(
                f"The loss {name} has shape {list(value.shape)}. It must give a number for each "
                "clip, or one number."
            )
        found[name] = value
    return found


def total(
    losses: dict[str, Float[Array, "*B"]], epoch: Int[Array, ""], config: Config
) -> Float[Array, "*B"]:
    """Sums the terms, each times its weight at this epoch."""
    weighted = [ramp_weight(LOSSES[name].ramp(config), epoch) * losses[name] for name in losses]
    return jnp.stack(weighted).sum(axis=0)


def ramp_weight(ramp: Ramp, epoch: Int[Array, ""]) -> Float[Array, ""]:
    """Returns a term's weight in this epoch, which is counted from 0."""
    rising = (epoch - ramp.start_epoch) / max(ramp.end_epoch - ramp.start_epoch, 1)
    return ramp.weight * jnp.where(epoch >= ramp.end_epoch, 1.0, jnp.maximum(rising, 0.0))
