"""The trained pairs that have the fewest clips. Labels cannot tell which other pairs can exist."""

from typing import Any

import numpy as np
from jaxtyping import Int

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.headline import counted
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.support import support

ENOUGH_CLIPS = 10
_MOST_LISTED = 12


def all_scarce(vocabulary: Vocabulary) -> Int[np.ndarray, " scarce"]:
    """Returns every pair that has training clips, but under `ENOUGH_CLIPS`."""
    counts = vocabulary.train_counts.ravel()
    return np.flatnonzero((counts > 0) & (counts < ENOUGH_CLIPS))


def scarce_pairs(vocabulary: Vocabulary, outcomes: Outcomes | None = None) -> list[dict[str, Any]]:
    """Returns `what_to_film`: the scarce pairs that more clips would help most.

    Those with most errors in a model's `outcomes` come first, and then those with fewest training
    clips. Among equals, the pair of the commoner names is the likelier to turn up again, and wins.
    A row's `clips` is how many more the pair needs.
    """
    counts = vocabulary.train_counts.ravel()
    tested = errors = np.zeros_like(counts)
    if outcomes:
        tested, errors = outcomes.by_pair(counts.size)
    supports = support(vocabulary).ravel()
    scarce = all_scarce(vocabulary).tolist()
    scarce.sort(key=lambda pair: (-errors[pair], counts[pair], -supports[pair]))

    rows = []
    for pair in scarce[:_MOST_LISTED]:
        verb, object_ = vocabulary.names(pair)
        train_clips = int(counts[pair])
        row = {
            "verb": verb,
            "object": object_,
            "clips": ENOUGH_CLIPS - train_clips,
            "train_clips": train_clips,
            "reason": f"It has {counted(train_clips, 'training clip')}.",
        }
        if outcomes:
            row |= {"tested_clips": int(tested[pair]), "errors": int(errors[pair])}
        rows.append(row)
    return rows
