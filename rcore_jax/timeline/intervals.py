"""95% intervals for counts of events that come from a few recordings.

Events of one recording share a person and a scene, so they tell less than as many independent ones.
Resampling the recordings allows for that, but gives an interval of no width when nothing was missed
or no alarm was false. So these are the exact intervals of independent events, for counts that are
first divided by a *design effect*, as in Korn and Graubard (1998), "Confidence intervals for
proportions with small expected number of positive counts estimated from survey data".
"""

import numpy as np
import scipy
from jaxtyping import Float, Int

_LOW, _HIGH = 0.025, 0.975


def of_share(hits: Int[np.ndarray, " G"], totals: Int[np.ndarray, " G"]) -> list[float] | None:
    """Returns Clopper and Pearson's interval, from 0 to 1, given each recording's counts.

    None if fewer than two recordings have any, since one cannot tell how much recordings differ.
    """
    hits, totals = hits[totals > 0], totals[totals > 0]
    if len(totals) < 2:
        return None
    share = hits.sum() / totals.sum()
    effect = _design_effect(hits, totals, totals.sum() * share * (1 - share))
    # At worst, all events of a recording go the same way. They then count as one, with a weight.
    worst_effect = np.square(totals).sum() / totals.sum()
    size = totals.sum() / min(effect, worst_effect)
    successes, failures = share * size, (1 - share) * size
    low = scipy.special.betaincinv(successes, failures + 1, _LOW) if successes else 0
    high = scipy.special.betaincinv(successes + 1, failures, _HIGH) if failures else 1
    return [float(low), float(high)]


def of_rate(counts: Int[np.ndarray, " G"], hours: Float[np.ndarray, " G"]) -> list[float] | None:
    """Returns Garwood's interval for events an hour, given each recording's count and length.

    None for a single recording, which cannot tell how much recordings differ.
    """
    if len(hours) < 2:
        return None
    effect = _design_effect(counts, hours, counts.sum())
    count, exposure = counts.sum() / effect, hours.sum() / effect
    low = scipy.special.gammaincinv(count, _LOW) if count else 0
    high = scipy.special.gammaincinv(count + 1, _HIGH)
    return [float(low / exposure), float(high / exposure)]


def _design_effect(
    counts: Int[np.ndarray, " G"], sizes: np.ndarray, variance_if_independent: float
) -> float:
    """Returns how many of these events are worth one independent event. It is more than 1.

    That is the variance of their sum, as the recordings' differences tell it, over what it would be
    for independent events. Few recordings tell it badly, for which Student's t allows.
    """
    degrees_of_freedom = len(counts) - 1
    residuals = counts - sizes * counts.sum() / sizes.sum()
    variance = np.square(residuals).sum() * len(counts) / degrees_of_freedom
    ratio = variance / variance_if_independent if variance_if_independent else 1
    widening = scipy.special.stdtrit(degrees_of_freedom, _HIGH) / scipy.special.ndtri(_HIGH)
    return float(max(ratio, 1) * widening**2)
