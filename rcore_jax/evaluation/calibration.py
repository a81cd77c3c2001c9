"""Trades seen for unseen accuracy, by adding a bias to the score of every unseen pair.

This is calibrated stacking (Chao et al., 2016). H.M. is the harmonic mean of the two accuracies.
"""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float

from rcore_jax.evaluation.outcomes import harmonic_mean
from rcore_jax.evaluation.summaries import World

# The biases that RCORE's authors try.
_PAPER_CALIBRATION_GRID = np.linspace(0, 0.2, 50)
_PAPER_AUC_GRID = np.concatenate([[-5], np.linspace(-0.2, 0.2, 50), [5]])


@dataclasses.dataclass(frozen=True)
class Curve:
    """Seen and unseen accuracy in percent, with a point for each bias."""

    seen: Float[np.ndarray, " points"]
    unseen: Float[np.ndarray, " points"]

    @classmethod
    def at(cls, world: World, biases: Float[np.ndarray, " points"]) -> Self:
        """Returns the accuracies at each of the given biases."""
        right = np.stack([world.predictions(bias) == world.truth for bias in biases])
        seen = 100 * right[:, world.is_seen].mean(axis=1)
        unseen = 100 * right[:, ~world.is_seen].mean(axis=1)
        return cls(seen, unseen)

    @property
    def harmonic_means(self) -> Float[np.ndarray, " points"]:
        return harmonic_mean(self.seen, self.unseen)

    @property
    def best(self) -> int:
        """The index of the first point with the best H.M., up to rounding."""
        means = self.harmonic_means
        return int(np.argmax(means >= means.max() - 1e-11))

    @property
    def area(self) -> float:
        """The area under seen against unseen accuracy (AUC). A perfect model has 100."""
        # The curve is extended level, to an unseen accuracy of 0.
        seen = np.append(self.seen[0], self.seen)
        unseen = np.append(0, self.unseen)
        return float(np.trapezoid(seen, unseen)) / 100


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The exact curve over every bias.

    `thresholds` are the sorted biases at which some clip's prediction changes. Point i of the
    `curve` holds between thresholds i − 1 and i, so it has one point more.
    """

    thresholds: Float[np.ndarray, " thresholds"]
    curve: Curve

    @classmethod
    def of(cls, world: World) -> Self:
        """Computes seen and unseen accuracy at every bias that changes an answer."""
        # A clip's prediction changes once, where its best unseen pair overtakes its best seen one.
        with np.errstate(invalid="ignore"):
            changes_at = world.seen.score - world.unseen.score
        thresholds = np.unique(changes_at[np.isfinite(changes_at)])
        lower_ends = np.append(-np.inf, thresholds)

        # Past its threshold, a seen clip that was right is lost, and an unseen one may be won.
        lost_at = np.sort(changes_at[world.seen.pair == world.truth])
        won_at = np.sort(changes_at[world.unseen.pair == world.truth])
        seen_right = len(lost_at) - np.searchsorted(lost_at, lower_ends, side="right")
        unseen_right = np.searchsorted(won_at, lower_ends, side="right")
        seen = 100 * seen_right / world.is_seen.sum()
        unseen = 100 * unseen_right / (~world.is_seen).sum()
        return cls(thresholds, Curve(seen, unseen))

    @property
    def best_bias(self) -> float:
        """The middle of the first range of biases with the best H.M., or 0 if that is unbounded."""
        best = self.curve.best
        if 0 < best < len(self.thresholds):
            return float(self.thresholds[best - 1 : best + 1].mean())
        return 0.0


def has_trade_off(world: World) -> bool:
    """Whether there are both seen and unseen clips, without which no bias can be chosen."""
    return bool(world.is_seen.any() and not world.is_seen.all())


def paper_bias(validation: World) -> float:
    """Returns the bias with the best H.M. among those that RCORE's authors try."""
    best = Curve.at(validation, _PAPER_CALIBRATION_GRID).best
    return float(_PAPER_CALIBRATION_GRID[best])


def paper_area_and_best(world: World) -> tuple[float, float]:
    """Returns AUC and best H.M. on RCORE's grid of biases, on which a perfect model's AUC is 50.

    As in RCORE's code, the point with no bias counts towards the area, and not towards the best.
    """
    curve = Curve.at(world, np.append(_PAPER_AUC_GRID, 0))
    by_seen_accuracy = np.lexsort((curve.unseen, curve.seen))
    area = np.trapezoid(curve.unseen[by_seen_accuracy], curve.seen[by_seen_accuracy]) / 100
    return float(area), float(curve.harmonic_means[:-1].max())
