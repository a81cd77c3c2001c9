"""A trained model's full evaluation: at the end of its run, or later on any clips."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from input_pipeline import datasets, files
from input_pipeline.clips import Clip
from input_pipeline.errors import UserError
from input_pipeline.labels import Labels
from input_pipeline.splits import recordings
from rcore_jax.core.config import FREE_ON_RESUME, Config
from rcore_jax.devices import Devices, compilation_cache, device_errors
from rcore_jax.evaluation import results
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.explanations import Explanation
from rcore_jax.experiments import config_files, plugins
from rcore_jax.inference import inputs, occlusion
from rcore_jax.inference.evaluator import Evaluator
from rcore_jax.models.recogniser import Weights
from rcore_jax.report import publishing
from rcore_jax.runs import stored_results, trained_clips, training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import held_out
from rcore_jax.weights.frozen import FrozenWeights

_FREE_IN_EVALUATION = {"data.jpeg_quality", "cpr.mixing.mask_resolution"}

log = logging.getLogger(__name__)


def evaluate(
    folder: Path,
    split: str,
    out: Path,
    overrides: Mapping[str, Any],
    save_scores: bool,
    new_share: float | None = None,
) -> dict[str, Any]:
    """Evaluates a stored model, writes the results to `out`, and returns the metrics.

    Args:
        folder: A run, or an imported model.
        split: Which split to test. Other labels that have no split, or only val, are all tested.
        out: The folder for the results.
        overrides: Config fields that are no part of the model, such as `data.labels`.
        save_scores: Whether to write every pair's score too, as `SPLIT_scores.npy`.
        new_share: The prior on unseen pairs to take the metrics at, if the user gave one.
    """
    run = RunFolder(folder)
    prior = run.prior.at(new_share)
    config = _overridden(run, overrides)
    results.refuse_to_overwrite_a_run(out)
    labels = _labels_to_test(run, config, split)

    compilation_cache.enable(config.data)
    devices = Devices.all()
    trainable, epoch = run.best_weights()
    frozen: Mapping[str, np.ndarray] = run.frozen_weights()
    towers_apart = None
    if run.manifest.is_closed_form:
        frozen = towers_apart = FrozenWeights.of(frozen, run.architecture.tower_scopes)
    splits = [name for name in dict.fromkeys((split, "val")) if labels.split(name)]
    reading = inputs.of(config.data, config.train)
    labels, records = reading.prepare(lambda: (run.architecture, frozen), labels, splits)

    model = reading.recogniser(run.architecture, devices)
    weights = devices.replicate(trainable)
    if towers_apart is None:
        weights |= devices.place_frozen(dict(frozen), config.train)
    leads_with_shipped = None if new_share is None else True
    evaluator = Evaluator(
        model, devices, reading, run.vocabulary, labels, records, prior, leads_with_shipped
    )
    if not save_scores and any(out.glob("*_scores.npy")):
        log.warning("The *_scores.npy in %s are from an earlier evaluation.", out)
    with device_errors.explained(config.data), files.staged(out) as stage:
        title = run.path.resolve().name
        scores_in = stage if save_scores else None
        tested = evaluate_split(evaluator, weights, towers_apart, split, title, out, scores_in)
        return tested.publish(run, epoch)


def _overridden(run: RunFolder, overrides: Mapping[str, Any]) -> Config:
    """Returns the run's config with the overrides, none of which may change the model."""
    config = config_files.parse(run.config.model_dump(), overrides)
    fixed = sorted(overrides.keys() - FREE_ON_RESUME - _FREE_IN_EVALUATION)
    if fixed:
        raise UserError(f"{', '.join(fixed)} cannot change: it is part of the trained model.")
    has_other_labels = config.data.labels != run.config.data.labels
    if has_other_labels and f"dataset.{config.data.dataset}" in run.manifest.plugins:
        # Other labels are an ordinary table, which the run's own dataset need not be there to read.
        return config_files.parse(config.model_dump(), {"data.dataset": "custom"})
    plugins.require(run.manifest.plugins, run.path, "dataset")
    return config


def _labels_to_test(run: RunFolder, config: Config, split: str) -> Labels:
    """Reads the labels, and checks that they have the split and only names that the model knows."""
    data = training_labels.reading_as_begun(run, config.data)
    if run.vocabulary.has_objects:
        data = data.for_labels_like(has_objects=True)
    labels = datasets.read(data)
    if config.data.labels == run.config.data.labels:
        labels = _as_in_training(labels, run)
    elif {clip.split for clip in labels.clips} in ({None}, {"val"}, {"test"}):
        labels = labels.all_in(split)
    if not labels.split(split) and run.manifest.cross_validated:
        raise UserError(
            f"{run.path} was fitted on all of its clips, so none is left to test it on. Its "
            "report.html is cross-validated. To test it on other clips, give them as --labels."
        )
    labels.require_splits(split)
    # This refuses a verb or an object that the model lacks, before the long work.
    run.vocabulary.pair_indices(labels.clips)
    return labels


def _as_in_training(labels: Labels, run: RunFolder) -> Labels:
    labels = run.manifest.as_in_training(labels)
    if not run.manifest.began_with(labels):
        log.warning(
            "%s has changed since: it may now test clips that the model trained on.", labels.path
        )
    return labels


@dataclasses.dataclass(frozen=True)
class SplitResults:
    """How a model did on one split and on val, with the `title` and the folder of its report."""

    evaluator: Evaluator
    weights: Weights
    frozen: FrozenWeights | None
    assessments: Mapping[str, Assessment]
    split: str
    title: str
    out: Path

    def publish(self, model: RunFolder, epoch: int | None) -> dict[str, Any]:
        """Writes the results of this epoch of the `model` to `out`, and returns the metrics."""
        labels = self.evaluator.labels
        origin = stored_results.provenance(model, epoch)
        if self.split != "train":
            origin |= _leaks(labels, self.split, model)
        history = model.history()
        mixes_pixels = history and self.evaluator.reading.pixels_per_clip
        return publishing.publish(
            self.out,
            self.assessments[self.split],
            self.assessments.get("val"),
            labels,
            self.split,
            origin,
            name=self.title,
            history=[record for record in history if record["val"]],
            mixing=model.config.cpr.mixing if mixes_pixels else None,
            # Only the leader comes here, and it cannot run weights that other hosts share.
            explanations=self._explain if jax.process_count() == 1 else None,
            timeline=held_out.read(model),
        )

    def _explain(self, clip: Clip, row: int) -> Explanation:
        """Finds the regions on which the answer for the split's clip at `row` rests."""
        called = self.assessments[self.split].main.outcomes.predicted[row]
        return self._explainer(self.evaluator.model, self.weights, clip, called)

    @functools.cached_property
    def _explainer(self) -> occlusion.Explainer:
        return occlusion.Explainer(self.evaluator.reading, self.frozen)


def evaluate_split(
    evaluator: Evaluator,
    weights: Weights,
    frozen: FrozenWeights | None,
    split: str,
    title: str,
    out: Path,
    scores_in: Path | None = None,
) -> SplitResults:
    """Evaluates the weights on the split, and on val, which tunes the bias on unseen pairs.

    Every process takes part, and one then publishes the results, under `title` and to `out`. With
    `scores_in`, each evaluated split's scores are saved in that folder. `frozen` are the towers of
    a model whose `weights` lack them, which only the report's explanations run.
    """
    assessments = {}
    for name in dict.fromkeys(("val", split)):
        if name in evaluator.records:
            scores_file = scores_in / f"{name}_scores.npy" if scores_in else None
            assessments[name] = _assess(evaluator, weights, name, scores_file)
    return SplitResults(evaluator, weights, frozen, assessments, split, title, out)


def _leaks(labels: Labels, split: str, model: RunFolder) -> dict[str, Any]:
    """Returns the entries of `provenance` on the split's clips that the model may know."""
    clips = labels.split(split)
    trained = model.trained_clips() or []
    provenance = trained_clips.flagged(trained_clips.among(clips, trained), split)
    known = [each.clip for each in trained] + labels.split("train")
    return provenance | {"from_trained_recordings": recordings.also_trained(clips, known)}


def _assess(
    evaluator: Evaluator, weights: Weights, split: str, scores_file: Path | None
) -> Assessment:
    """Evaluates a split. Its scores go straight into `scores_file`, since they can be large."""
    if scores_file is None:
        return evaluator.evaluate(weights, split)
    verbs, objects = evaluator.vocabulary.shape
    shape = len(evaluator.records[split]), verbs, objects
    scores = np.lib.format.open_memmap(scores_file, "w+", np.float32, shape)
    assessment = evaluator.evaluate(weights, split, scores)
    scores.flush()
    return assessment
