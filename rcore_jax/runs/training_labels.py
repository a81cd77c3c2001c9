"""Finds out again what a stored run learnt from."""

import itertools
import logging

from pydantic import JsonValue

from input_pipeline import datasets
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings
from rcore_jax.runs import trained_clips
from rcore_jax.runs.folder import RunFolder
from rcore_jax.runs.trained_clips import TrainedClip

log = logging.getLogger(__name__)


def read_again(run: RunFolder) -> Labels | None:
    """Reads the labels that the run began with. Returns None if they have changed or are gone."""
    manifest = run.manifest
    try:
        labels = manifest.as_in_training(datasets.read(reading_as_begun(run, run.config.data)))
    except UserError:
        return None
    return labels if manifest.began_with(labels) else None


def reading_as_begun(
    run: RunFolder, data: DataSettings, may_correct_times: bool = False
) -> DataSettings:
    """Returns `data`, with any settings that it takes to read the run's labels as it did.

    An earlier release split labels more readily, and misread some times. Such a reading is used
    only if it gives the very clips that the run began with, and today's does not. With
    `may_correct_times`, only the splitting is kept.
    """
    manifest = run.manifest
    if not manifest.earlier_readings or data.dataset != "custom":
        return data
    # Rows from code have no path, but the run has a copy of them.
    path: dict[str, JsonValue] = {"labels": data.labels or run.config.data.labels}
    readings: list[dict[str, JsonValue]] = [{}]
    if not may_correct_times:
        readings += manifest.earlier_readings
    forms: list[dict[str, JsonValue]] = [{}]
    if data.label_form is None:
        forms += [{"label_form": "pairs"}, {"label_form": "plain"}]
    for reading, form in itertools.product(readings, forms):
        changes = form | reading
        if not _gives_the_same_clips(run, data.model_copy(update=path | changes)):
            continue
        if changes:
            log.warning(
                "%s began with its labels as an earlier release read them, and keeps to that: %s. "
                "`rcore convert` shows how they are read now, as they are in a new folder.",
                run.path,
                ", ".join(f"data.{name}={value}" for name, value in changes.items()),
            )
        return data.model_copy(update=changes)
    return data


def _gives_the_same_clips(run: RunFolder, data: DataSettings) -> bool:
    """Says whether these settings read the labels that the run began with. Nothing is logged."""
    logger = logging.getLogger("input_pipeline")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        labels = run.manifest.as_in_training(datasets.read(data))
    except UserError:
        return False
    finally:
        logger.setLevel(level)
    return run.manifest.began_with(labels)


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
