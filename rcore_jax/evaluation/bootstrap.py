"""95% intervals for the headline numbers, from resampling the clips."""

import numpy as np
from jaxtyping import Float

from rcore_jax.evaluation.outcomes import Outcomes

_RESAMPLES = 10_000
_FLAGS = "right", "verb_right", "object_right", "predicts_seen", "predicts_frequent"


def intervals(outcomes: Outcomes) -> dict[str, list[float] | None]:
    """Seen and unseen clips are resampled apart, so each group keeps its size."""
    rng = np.random.default_rng(0)
    seen = _resampled_shares(outcomes.seen, rng)[0]
    unseen, verb, object_, false_seen, false_frequent = _resampled_shares(outcomes.unseen, rng)
    errors = np.where(unseen < 1, 1 - unseen, np.nan)
    samples = {
        "seen": seen,
        "unseen": unseen,
        "harmonic_mean": 2 * seen * unseen / np.maximum(seen + unseen, 1e-300),
        "gap": unseen - verb * object_,
        "fsp": false_seen / errors,
        "fcp": false_frequent / errors,
    }
    return {
        name: None
        if np.isnan(values).all()
        else np.nanpercentile(100 * values, [2.5, 97.5]).round(9).tolist()
        for name, values in samples.items()
    }


def _resampled_shares(
    outcomes: Outcomes, rng: np.random.Generator
) -> Float[np.ndarray, "flags resamples"]:
    """Clips with the same flags are interchangeable, so a resample is one multinomial draw."""
    clips = len(outcomes.truth)
    if not clips:
        return np.full((len(_FLAGS), _RESAMPLES), np.nan)
    flags = np.column_stack([getattr(outcomes, flag) for flag in _FLAGS])
    kinds, counts = np.unique(flags, axis=0, return_counts=True)
    return (rng.multinomial(clips, counts / clips, _RESAMPLES) @ kinds).T / clips
