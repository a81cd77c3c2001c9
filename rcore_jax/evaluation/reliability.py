"""Do the probabilities mean what they say? Temperature scaling, and the calibration error."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy
from jaxtyping import Bool, Float, Int

BINS = 10
MIN_CLIPS = 10
# So many best logits are kept for each clip, and the others as the means of so many groups.
_EXACT_RANKS, _GROUPED_RANKS = 64, 96
_LOG_TEMPERATURES = np.log(2) * np.arange(-10, 11)


@dataclasses.dataclass(frozen=True)
class Margins:
    """How far each logit is below its clip's best: enough for its probability at any temperature.

    Beyond the first ranks, a column is the mean of `counts` neighbouring ranks.
    """

    below_best: Float[np.ndarray, "N groups"]
    counts: Int[np.ndarray, " groups"]

    @classmethod
    def of(cls, scores: Float[np.ndarray, "B pairs"], scale: float | None) -> Self:
        """Ranks scores whose logits are `scale` times them. With none, they are probabilities."""
        ranked = np.sort(scores.astype(np.promote_types(scores.dtype, np.float32)))[:, ::-1]
        starts = _group_starts(scores.shape[1])
        counts = np.diff(starts, append=scores.shape[1])
        with np.errstate(divide="ignore", over="ignore"):
            means = np.add.reduceat(ranked, starts, axis=1) / counts
            logits = np.log(means) if scale is None else scale * means
            return cls((logits[:, :1] - logits).astype(np.float32), counts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Returns the clips of all the parts, end to end."""
        return cls(np.concatenate([part.below_best for part in parts]), parts[0].counts)

    def where(self, chosen: Bool[np.ndarray, " N"]) -> Self:
        """Returns only the `chosen` clips."""
        return type(self)(self.below_best[chosen], self.counts)

    def best_probability(self, temperature: float = 1.0) -> Float[np.ndarray, " N"]:
        """Returns the softmax of each clip's best logit: 1 / Σ exp(−margin / temperature)."""
        weights = np.exp(-self.below_best.astype(np.float64) / temperature)
        return 1 / (weights @ self.counts)


def fit_temperature(margins: Margins, right: Bool[np.ndarray, " N"]) -> float | None:
    """Returns the temperature at which the best answer's probability best predicts a right one.

    As in Platt scaling, the targets stop short of 0 and 1, so that a few clips that are all right
    do not buy certainty. None if there are too few clips.
    """
    if len(right) < MIN_CLIPS:
        return None
    target_if_right = 1 - 1 / (right.sum() + 2)
    target_if_wrong = 1 / ((~right).sum() + 2)
    targets = np.where(right, target_if_right, target_if_wrong)

    def cross_entropy(log_temperature: float) -> float:
        confidence = np.clip(margins.best_probability(np.exp(log_temperature)), 1e-12, 1 - 1e-12)
        return -float(np.mean(targets * np.log(confidence) + (1 - targets) * np.log1p(-confidence)))

    # The loss need not have one valley, so a grid finds the deepest first. Of equals, it takes
    # the temperature nearest to 1.
    rough = min(sorted(_LOG_TEMPERATURES, key=abs), key=cross_entropy)
    bounds = rough - np.log(2), rough + np.log(2)
    best = scipy.optimize.minimize_scalar(cross_entropy, bounds=bounds).x
    return float(f"{np.exp(best):.4g}")


def out_of_fold(
    margins: Margins, right: Bool[np.ndarray, " N"], folds: Int[np.ndarray, " N"]
) -> Float[np.ndarray, " N"]:
    """Returns each best answer's probability, at a temperature fitted on the other folds."""
    confidence = np.empty(len(right))
    for fold in np.unique(folds):
        own = folds == fold
        temperature = fit_temperature(margins.where(~own), right[~own])
        confidence[own] = margins.where(own).best_probability(temperature or 1.0)
    return confidence


def reliability(
    confidence: Float[np.ndarray, " N"], right: Bool[np.ndarray, " N"]
) -> dict[str, Any]:
    """Returns the expected calibration error (Guo et al., 2017) and its bins, in percent.

    The clips fall into `BINS` equal ranges of confidence. The error is the distance between a
    range's mean confidence and its accuracy, as a mean over the clips.
    """
    places = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = []
    for place in np.unique(places).tolist():
        inside = places == place
        bins.append(
            {
                "from": 100 * place // BINS,
                "to": 100 * (place + 1) // BINS,
                "clips": int(inside.sum()),
                "confidence": round(100 * float(confidence[inside].mean()), 3),
                "accuracy": 100 * float(right[inside].mean()),
            }
        )
    error = sum(each["clips"] * abs(each["confidence"] - each["accuracy"]) for each in bins)
    return {
        "calibration_error": round(error / len(confidence), 3),
        "confidence": round(100 * float(confidence.mean()), 3),
        "bins": bins,
    }


@functools.cache
def _group_starts(pairs: int) -> Int[np.ndarray, " groups"]:
    """Returns the first rank of each group: one rank each at first, and then ever wider groups."""
    grouped = np.geomspace(_EXACT_RANKS, max(pairs, _EXACT_RANKS), _GROUPED_RANKS).round()
    starts = np.union1d(np.arange(_EXACT_RANKS), grouped.astype(int))
    return starts[starts < pairs]
