"""Finds out again what a stored run learnt from."""

import logging

from input_pipeline import datasets
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from rcore_jax.runs import trained_clips
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.trained_clips import TrainedClip

log = logging.getLogger(__name__)


def read_again(run: RunFolder) -> Labels | None:
    """Reads the labels that the run began with. Returns None if they have changed or are gone."""
    manifest = run.manifest
    try:
        labels = manifest.as_in_training(datasets.read(run.config.data))
    except UserError:
        return None
    return labels if manifest.began_with(labels) else None


def trained_clips_of(run: RunFolder) -> list[TrainedClip]:
    """Returns the clips that the run trained on: from its list, or else from its labels.

    If neither is to be had, it warns and returns none.
    """
    listed = run.trained_clips()
    if listed is not None:
        return listed
    labels = read_again(run)
    if labels is not None:
        return trained_clips.of(labels.split("train"))
    log.warning(
        "The labels of %s have changed or are gone, so the clips that it trained on are not "
        "known. Any of them that are now in val or test cannot be flagged.",
        run.path,
    )
    return []
