"""Whether a clip shows an action at all, judged from its features alone.

There are two tests, and a clip must pass both. One is novelty detection by the distance to the
nearest training action. The other is a kernel ridge classifier of actions against idle examples.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Array, Bool, Float

from rcore_jax.core.scores import Features

# A clip with a lower action score counts as idle.
ACTION_THRESHOLD = 0.5
# The share of held-out actions that each of the two tests lets through.
_RECALL = 0.97
_RIDGE = 0.1
# Of the second half of `describe`. More lets in other real scenes, and less lets in still ones.
_WEIGHT_OF_VARIATION = 0.7


def describe(features: Features) -> Float[Array, "B E"]:
    """Returns each clip's descriptor: its features' mean over time, beside their deviation."""
    mean = features["object"].mean(axis=1)
    deviation = features["verb"].std(axis=1)
    return mean.__array_namespace__().concat([mean, deviation], axis=1)


@dataclasses.dataclass(frozen=True)
class IdleDetector:
    """Tells actions from idle or unfamiliar footage, by the clips' descriptors.

    Attributes:
        actions: The descriptors of training clips, divided by `scale`.
        idle: Those of idle examples, likewise. There may be none.
        scale: What each column of a descriptor is divided by.
        radius: The squared distance to the nearest action, beyond which a clip is unfamiliar.
        bandwidth: Of the Gaussian kernel, as a squared distance.
        coefficients: The kernel classifier's weight for each action, and then each idle example.
        intercept: Added to the classifier's output, so that actions lie above 0.
    """

    actions: Float[np.ndarray, "N E"]
    idle: Float[np.ndarray, "M E"]
    scale: Float[np.ndarray, " E"]
    radius: float
    bandwidth: float
    coefficients: Float[np.ndarray, " N+M"]
    intercept: float

    @classmethod
    def fit(
        cls,
        actions: Float[np.ndarray, "N E"],
        idle: Float[np.ndarray, "M E"],
        are_related: Bool[np.ndarray, "N N"],
    ) -> Self:
        """Fits both tests to descriptors. `are_related` marks actions that are unusually alike."""
        variance = actions.var(axis=0)
        scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-12)
        scale[len(scale) // 2 :] /= _WEIGHT_OF_VARIATION
        examples = np.vstack([actions, idle]) / scale
        distances = _squared_distances(examples, examples)
        bandwidth = float(distances.mean() + 1e-12)
        count = len(actions)
        coefficients, intercept = _kernel_classifier(np.exp(-distances / bandwidth), count)
        return cls(
            actions=examples[:count],
            idle=examples[count:],
            scale=scale,
            radius=_novelty_radius(distances[:count, :count], are_related),
            bandwidth=bandwidth,
            coefficients=coefficients,
            intercept=intercept,
        )

    def action_scores(self, descriptors: Float[np.ndarray, "B E"]) -> Float[np.ndarray, " B"]:
        """Scores each clip from 0 to 1. Below `ACTION_THRESHOLD`, it shows no known action."""
        scaled = descriptors / self.scale
        to_actions = _squared_distances(scaled, self.actions)
        to_idle = _squared_distances(scaled, self.idle)
        # Each test gives one half at its own threshold.
        by_novelty = np.exp2(-to_actions.min(axis=1) / (self.radius + 1e-12))
        kernel = np.exp(-np.hstack([to_actions, to_idle]) / self.bandwidth)
        decision = kernel @ self.coefficients + self.intercept
        by_classifier = np.clip((1 + decision) / 2, 0, 1)
        return np.minimum(by_novelty, by_classifier)


def _novelty_radius(
    distances: Float[np.ndarray, "N N"], are_related: Bool[np.ndarray, "N N"]
) -> float:
    """Returns the squared distance within which most actions have an unrelated one.

    Related clips are left out, since a new clip will have no such relative in train.
    """
    nearest = np.where(are_related, np.inf, distances).min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    if not nearest.size:
        return np.inf
    return float(np.quantile(nearest, _RECALL, method="higher"))


def _kernel_classifier(
    kernel: Float[np.ndarray, "K K"], action_count: int
) -> tuple[Float[np.ndarray, " K"], float]:
    """Regresses +1 for the first `action_count` examples, and -1 for the idle ones after them.

    Returns the coefficients and the intercept. With no idle examples, every clip passes.
    """
    counts = np.array([action_count, len(kernel) - action_count])
    if action_count == len(kernel):
        return np.zeros(len(kernel)), 1.0
    targets = np.repeat([1.0, -1.0], counts)
    # The rarer kind is regularised less, so that the two weigh the same.
    shares = np.repeat(counts, counts) / len(kernel)
    inverse = np.linalg.inv(kernel + np.diag(2 * _RIDGE * shares))
    coefficients = inverse @ targets
    # In ridge regression, example i's leave-one-out residual is coefficients[i] / inverse[i, i].
    left_out = targets - coefficients / np.diag(inverse)
    # Gaps may hold actions that nobody labelled. That must not cost the labelled ones.
    lowest_kept = np.quantile(left_out[:action_count], 1 - _RECALL, method="lower")
    return coefficients, max(-float(lowest_kept), 0.0)


def _squared_distances(
    a: Float[np.ndarray, "A E"], b: Float[np.ndarray, "B E"]
) -> Float[np.ndarray, "A B"]:
    # Centred, since float32 would lose the differences between features that are far from 0.
    centre = a.mean(axis=0)
    a = a - centre
    b = b - centre
    distances = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    return np.maximum(distances, 0)
