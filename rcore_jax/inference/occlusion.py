"""Which regions and frames drove a prediction: how much its probability falls without each."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, UInt8

from input_pipeline import cache
from input_pipeline.cache import preparation
from input_pipeline.clips import Clip
from rcore_jax.core.scores import Features
from rcore_jax.devices import Devices
from rcore_jax.evaluation.explanations import Explanation
from rcore_jax.inference import inputs
from rcore_jax.models.recogniser import Recogniser, Weights
from rcore_jax.weights.frozen import FrozenWeights

# Raise it whenever the same towers and clip would give other arrays in `_occluded`.
_VERSION = 2


class Explainer:
    """Explains a model's answers. The work of frozen towers is kept in the cache.

    If it is given the `frozen` towers, it reads them only for a clip that the cache lacks.
    """

    def __init__(self, reading: inputs.Frames, frozen: FrozenWeights | None = None) -> None:
        self._reading = reading
        self._frozen = frozen
        self._store: cache.Store | None = None

    def __call__(self, model: Recogniser, weights: Weights, clip: Clip, pair: int) -> Explanation:
        """Returns occlusion maps for `pair`'s verb and object.

        `weights` include the towers', unless the explainer was given those.
        """
        frames = preparation.read_clip(clip.source, self._reading.data)
        model = Recogniser(model.architecture, dataclasses.replace(model.compute, mesh=None))
        if self._store is None:
            towers = self._frozen or weights
            self._store = self._reading.store("occlusions", _VERSION, model, towers)

        def compute() -> cache.Arrays:
            return jax.device_get(_occluded(model, weights | self._placed, frames))

        occluded = self._store.remembered(clip.source, compute) if self._store else compute()
        verb_map, object_map = np.asarray(_saliency(model, weights, occluded, pair))
        # A tower may give fewer steps than the clip has frames.
        step_of_frame = np.arange(len(frames)) * len(verb_map) // len(frames)
        return Explanation(frames, verb_map[step_of_frame], object_map[step_of_frame])

    @functools.cached_property
    def _placed(self) -> Weights:
        """The frozen weights that it was given, on the devices."""
        return Devices.all().place_frozen(dict(self._frozen or {}), self._reading.train)


@functools.partial(jax.jit, static_argnums=0)
def _occluded(
    model: Recogniser, weights: Weights, clip: UInt8[Array, "T R R 3"]
) -> dict[str, Array]:
    """Returns each tower's outputs for the whole clip, and then with each region hidden in turn.

    They are in one flat dictionary, by dotted names, so that the cache can store them.
    """
    towers = model.architecture.video_towers
    by_tower = {tower: model.run_tower(weights, tower, "occluded", clip) for tower in towers}
    return traverse_util.flatten_dict(by_tower, sep=".")


@functools.partial(jax.jit, static_argnums=0)
def _saliency(
    model: Recogniser, weights: Weights, occluded: dict[str, Array], pair: int
) -> Float[Array, "2 T h w"]:
    """Returns a map for the pair's verb and one for its object, given the result of `_occluded`.

    A map is the fall in log-probability when a step is hidden, times that when a region is.
    """
    by_region = model.head_input(traverse_util.unflatten_dict(occluded, sep="."))
    steps = model.over_time(by_region)["verb"].shape[1]
    copies = jax.tree.map(lambda rows: jnp.repeat(rows[:1], steps, axis=0), by_region)
    by_step = model.edit_steps(copies, _hide_each_step)
    # The rows are the whole clip, then each hidden region, then each hidden step.
    features: Features = jax.tree.map(lambda *rows: jnp.concatenate(rows), by_region, by_step)
    scores = model.score(weights, features, model.embed_labels(weights))

    logits = scores.scale * scores.pair
    verb, object_ = jnp.unravel_index(pair, logits.shape[1:])
    log_p_verb = jax.nn.log_softmax(jax.nn.logsumexp(logits, axis=2))[:, verb]
    log_p_object = jax.nn.log_softmax(jax.nn.logsumexp(logits, axis=1))[:, object_]
    return jnp.stack([_map(log_p_verb, steps), _map(log_p_object, steps)])


def _hide_each_step(copies: Float[Array, "T T D"]) -> Float[Array, "T T D"]:
    """Given T copies of a clip's features, replaces step t of copy t by the mean over the steps."""
    is_hidden = jnp.eye(len(copies), dtype=bool)[..., None]
    return jnp.where(is_hidden, copies.mean(axis=1, keepdims=True), copies)


def _map(log_probabilities: Float[Array, " rows"], steps: int) -> Float[Array, "T h w"]:
    """Makes a map from a class's log-probability in the whole clip, by region, and by step."""
    falls = jax.nn.relu(log_probabilities[0] - log_probabilities[1:])
    by_region, by_step = falls[:-steps], falls[-steps:]
    # If no single step matters, the regions are still shown, alike at every step.
    by_step = jnp.where(by_step.any(), by_step, 1)
    side = math.isqrt(len(by_region))
    return by_step[:, None, None] * by_region.reshape(side, side)
