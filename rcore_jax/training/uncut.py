"""The frame model, which a closed-form fit also learns when its clips come from longer videos."""

import functools

import numpy as np

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.names import pair_name
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import held_out, sensitivity
from rcore_jax.timeline.events import Pair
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
    tuned = _tuned_pairs(config.timeline.curves, labels.vocabulary)
    return training.train(labels, lambda video: encoder()(video), method, folds, tuned)


def write(trained: Trained, run: RunFolder) -> None:
    """Stores the frame model in the run, with its scores, held-out timelines and blind baseline."""
    storage.write(trained.hmm, run)
    if trained.held_out:
        held_out.write(trained.held_out, run)
    run.note(timeline=trained.scores, usual_timeline=trained.baseline.template)


def _tuned_pairs(listed: str | None, names: Vocabulary) -> list[Pair]:
    """Returns the trained pairs that the field `timeline.curves` lists, with commas between."""
    if listed is None:
        return []
    trained = [names.names(pair) for pair in np.flatnonzero(names.seen).tolist()]
    # A name may have a comma of its own.
    is_one_name = listed in names.verbs or listed in [pair_name(*pair) for pair in trained]
    wanted: set[Pair] = set()
    for name in [listed] if is_one_name else listed.split(","):
        try:
            wanted.update(map(names.names, sensitivity.pairs_called(name, names)))
        except UserError as error:
            raise UserError(f"timeline.curves: {error}") from None
    return [pair for pair in trained if pair in wanted]
