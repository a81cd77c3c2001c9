"""Accuracies and shortcut rates, in percent. What is undefined is None."""

from typing import Any

import numpy as np
from jaxtyping import Bool

from input_pipeline.vocabulary import Vocabulary
from rcore_jax.evaluation.summaries import Summaries

FORMAT_VERSION = 1
COMPONENTS = "composition", "verb", "object"


def percent(hits: Bool[np.ndarray, " N"]) -> float | None:
    return 100 * float(hits.mean()) if hits.size else None


def harmonic_mean(seen: float | None, unseen: float | None) -> float | None:
    if seen is None or unseen is None:
        return None
    return 2 * seen * unseen / (seen + unseen) if seen + unseen else 0.0


def open_world(summaries: Summaries, vocabulary: Vocabulary) -> dict[str, Any]:
    """Every pair of a verb and an object may be predicted, and no bias is added."""
    truth, predicted = summaries.truth, summaries.predicted
    objects = len(vocabulary.objects)
    hits = (
        truth == predicted,
        truth // objects == predicted // objects,
        truth % objects == predicted % objects,
    )
    is_seen = vocabulary.seen.ravel()[truth]
    seen, unseen = (_accuracies(*(hit[group] for hit in hits)) for group in (is_seen, ~is_seen))
    errors = predicted[~is_seen & (truth != predicted)]
    return {
        "clips": {"seen": int(is_seen.sum()), "unseen": int((~is_seen).sum())},
        "open_world": {
            "seen": seen,
            "unseen": unseen,
            "harmonic_mean": {name: harmonic_mean(seen[name], unseen[name]) for name in COMPONENTS},
        },
        "shortcuts": {
            "fsp": percent(vocabulary.seen.ravel()[errors]),
            "fcp": percent(vocabulary.frequent_by_count.ravel()[errors]),
        },
    }


def _accuracies(*hits: Bool[np.ndarray, " N"]) -> dict[str, float | None]:
    pair, verb, object_ = map(percent, hits)
    gap = None if pair is None or verb is None or object_ is None else pair - verb * object_ / 100
    return {"composition": pair, "verb": verb, "object": object_, "gap": gap}
