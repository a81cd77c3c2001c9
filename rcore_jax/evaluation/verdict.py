"""The rule that says whether a model composes, that is, reads the verb of a pair it never met.

It rests on two figures. The share *kept* is unseen accuracy as a percent of seen accuracy, both
above chance. *Informedness* is 0 for a model that is blind to the verb, and 100 for a perfect one.
docs/metrics.md has the rule as a table.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from rcore_jax.evaluation.baselines import Accuracies
from rcore_jax.evaluation.bootstrap import Interval, Resamples
from rcore_jax.evaluation.informedness import Informedness

# The reasons for which composition is not judged at all.
FIXED_LIST, NO_UNSEEN_PAIRS = "fixed_list", "no_unseen_pairs"
FEWEST_CLIPS = 10
# A model has not learnt if it is surely less than so many points above guessing.
NEAR_GUESSING = 20
# Of the share kept.
COMPOSES, HALF, SHORTCUT = 80, 50, 25
# An informedness that is surely below this is of no use.
BLIND = 25
# A model that is no better than guessing on seen pairs needs an informedness surely above this.
CLEARLY_READ = 10


class _Ruling(NamedTuple):
    """A kind of verdict, and its reason if more than accuracy decided it."""

    kind: str
    reason: str | None = None


def decide(
    resamples: Resamples,
    guessing: Accuracies,
    informedness: Informedness | None,
    given_object: Informedness | None,
    learnt: bool | None,
    is_fixed_list: bool = False,
) -> dict[str, Any]:
    """Returns `verdict` of `metrics.json`: its `kind`, any `reason`, and the share `kept`.

    Args:
        resamples: The outcomes, with their resampled accuracies.
        guessing: What a model that never watches would get on `seen` and on `unseen` clips.
        informedness: None if the clips cannot show it.
        given_object: The same among the clips whose object was named rightly. An object that is
            easier to spot in one pair's clips raises informedness, and not this.
        learnt: From `has_learnt`.
        is_fixed_list: Whether the labels are a set of actions that has no further pairs.
    """
    seen, unseen = resamples.outcomes.seen, resamples.outcomes.unseen
    share_kept = functools.partial(_share_kept, chance=(guessing["unseen"] or 0) / 100)
    kept_interval = resamples.interval_of(share_kept)
    kept = float(share_kept(seen.right.mean(), unseen.right.mean())) if kept_interval else None

    if is_fixed_list or not len(unseen.truth):
        reason = FIXED_LIST if is_fixed_list else NO_UNSEEN_PAIRS
        ruling = _Ruling("not_learnt" if learnt is False else "not_judged", reason)
    elif min(len(seen.truth), len(unseen.truth)) < FEWEST_CLIPS:
        ruling = _Ruling("too_few_clips")
    elif not learnt and _lower_bound(informedness, given_object) <= CLEARLY_READ:
        ruling = _Ruling("not_learnt" if learnt is False else "too_few_clips")
    else:
        assert kept is not None
        assert kept_interval is not None
        kind = "partly" if learnt is False else _kind_by_share_kept(kept, kept_interval)
        ruling = _checked_by_informedness(kind, informedness, given_object)
    return {
        "kind": ruling.kind,
        "reason": ruling.reason,
        "guessing": guessing,
        "kept": kept,
        "kept_interval": kept_interval,
    }


def judged_figures(metrics: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns a `metrics.json` with the figures that its verdict rests on. None if not judged.

    Those are of the head's own scores, even where the user asked for the metrics at another prior.
    """
    if metrics["verdict"]["reason"] in (FIXED_LIST, NO_UNSEEN_PAIRS):
        return None
    return {**metrics, **metrics.get("at_even_share", {})}


def has_learnt(resamples: Resamples, guessing: Accuracies) -> bool | None:
    """Whether it clearly beats guessing on seen pairs. None if the clips leave that open."""
    low, high = resamples.interval_of(lambda seen, _: 100 * seen) or [0, 100]
    guess = guessing["seen"] or 0
    if clearly_beats(low, guess):
        return True
    if high < min(guess + NEAR_GUESSING, 100):
        return False
    return None


def clearly_beats(accuracy: float, baseline: float) -> bool:
    """Whether a percentage is above a baseline by a quarter of it or, over 50%, of what is left."""
    return accuracy > baseline + min(baseline, 100 - baseline) / 4


def _share_kept(
    seen: Float[np.ndarray, "..."], unseen: Float[np.ndarray, "..."], chance: float
) -> Float[np.ndarray, "..."]:
    """Returns unseen accuracy as a percent of seen accuracy, after chance is taken off both."""
    return 100 * (unseen - chance) / np.maximum(seen - chance, 1e-3)


def _lower_bound(informedness: Informedness | None, given_object: Informedness | None) -> float:
    """Returns the lowest end of the two 95% intervals. One that was not measured counts as 0."""
    return min(each.interval[0] if each else 0 for each in (informedness, given_object))


def _kind_by_share_kept(kept: float, interval: Interval) -> str:
    """Returns the verdict by accuracy alone, or `too_few_clips` if the interval leaves it open."""
    low, high = interval
    if kept >= COMPOSES and low > HALF:
        return "composes"
    if kept <= SHORTCUT and high < HALF:
        return "shortcut"
    if SHORTCUT < kept < COMPOSES and low > 0 and high < 100:
        return "partly"
    return "too_few_clips"


def _checked_by_informedness(
    kind: str, informedness: Informedness | None, given_object: Informedness | None
) -> _Ruling:
    """Lowers a `kind` that accuracy gave, unless informedness shows that the verb is read.

    A model can get unseen pairs right without the verb, by naming the one that the object lacked in
    training. `given_object` is the informedness among clips whose object was named rightly.
    """
    if kind == "shortcut":
        return _Ruling(kind)
    if informedness is None:
        return _Ruling("too_few_clips", "verb_untested")
    may_be_blind = _lower_bound(informedness, given_object) <= 0
    _, upper_bound = (given_object or informedness).interval
    if may_be_blind and upper_bound < BLIND:
        return _Ruling("shortcut", "verb_not_read")
    if kind == "too_few_clips":
        return _Ruling(kind)
    if may_be_blind:
        return _Ruling("too_few_clips", "verb_unproven")
    if informedness.other_clips > informedness.own_clips / 2:
        return _Ruling("partly", "verb_barely_read")
    return _Ruling(kind)
