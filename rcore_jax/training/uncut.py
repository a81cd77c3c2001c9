"""The frame model, which a closed-form fit also learns when its clips come from longer videos."""

import functools

from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames import storage, training
from rcore_jax.timeline.frames.encoder import FrameEncoder
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.training import Trained
from rcore_jax.towers.backbone import HasImageBackbone
from rcore_jax.training.fitting import FittedModel


def learn(fitted: FittedModel, folds: int) -> Trained | None:
    """Trains a frame model on the labels of the classifier `fitted`, and scores it in `folds`.

    Returns None if the config wants none, the classifier's tower has no frozen image model to
    lend, or the clips are no neighbours in longer videos.
    """
    evaluator = fitted.evaluator
    config = fitted.manifest.config
    tower = evaluator.model.architecture.video
    if not config.timeline.frame_model or not isinstance(tower, HasImageBackbone):
        return None

    @functools.cache
    def encoder() -> FrameEncoder:
        """Reads the image model's weights, which a fit on cut clips never needs."""
        return FrameEncoder(tower.image_backbone(fitted.frozen.under), config.data, config.train)

    new_share = evaluator.prior.expected_share
    labels = evaluator.labels
    method = Method(labels.vocabulary, new_share, config.seed, config.timeline.gaps_are_idle)
    return training.train(labels, lambda video: encoder()(video), method, folds)


def write(trained: Trained, run: RunFolder) -> None:
    """Stores the frame model in the run, with its scores and its blind baseline."""
    storage.write(trained.hmm, run)
    run.note(timeline=trained.scores, usual_timeline=trained.baseline.template)
