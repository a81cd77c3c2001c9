"""The trained pairs that have the fewest clips. Labels cannot tell which other pairs can exist."""

from typing import Any

import numpy as np

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.headline import counted

ENOUGH_CLIPS = 10
_MOST_LISTED = 12


def scarce_pairs(vocabulary: Vocabulary) -> list[dict[str, Any]]:
    """Returns `what_to_film`: the scarcest pairs with under `ENOUGH_CLIPS` training clips.

    A row's `clips` is how many more the pair needs.
    """
    counts = vocabulary.train_counts.ravel()
    scarce = np.flatnonzero((counts > 0) & (counts < ENOUGH_CLIPS))
    fewest_first = scarce[np.argsort(counts[scarce], kind="stable")]
    rows = []
    for pair in fewest_first[:_MOST_LISTED]:
        verb, object_ = vocabulary.names(pair)
        train_clips = int(counts[pair])
        rows.append(
            {
                "verb": verb,
                "object": object_,
                "clips": ENOUGH_CLIPS - train_clips,
                "train_clips": train_clips,
                "reason": f"It has {counted(train_clips, 'training clip')}.",
            }
        )
    return rows
