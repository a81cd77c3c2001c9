"""The papers' calibrated setting, for a cross-validation, which has no val split to tune on.

A head that is trained by steps learns to shun unseen pairs, so its own scores hardly ever name one,
whether or not it reads the verb. The papers add a bias to those pairs, which they choose on val.
Here each fold chooses its bias on its own training clips. Its own scores for those are of no use,
since none is unseen to it, so it takes the scores that the other folds gave them as test clips.
"""

from collections.abc import Sequence

import numpy as np

from input_pipeline.clips import Clip
from rcore_jax.evaluation import calibration
from rcore_jax.evaluation.evaluation import Evaluation


def chosen_within_train(
    pooled: Evaluation, training_clips: Sequence[Sequence[Clip]]
) -> list[float | None]:
    """Returns each fold's bias on unseen pairs: the one with the best H.M. on its training clips.

    No clip that a fold tests has a say in its bias, and neither has a pair that it holds out. A
    fold gets None unless its training clips were tested both as seen and as unseen ones.

    Args:
        pooled: The folds' test clips, scored with no bias.
        training_clips: The clips that each fold trained on.
    """
    identities = [clip.identity for fold in pooled.folds for clip in fold.clips]
    biases: list[float | None] = []
    for fold, trained in zip(pooled.folds, training_clips, strict=True):
        # A table that a user gives may list a clip in both splits.
        allowed = {clip.identity for clip in trained} - {clip.identity for clip in fold.clips}
        rows = np.array([identity in allowed for identity in identities])
        world = pooled.summaries.open_world.where(rows)
        if calibration.has_trade_off(world):
            biases.append(calibration.Sweep.of(world).best_bias)
        else:
            biases.append(None)
    return biases
