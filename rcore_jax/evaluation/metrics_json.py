"""Puts all of `metrics.json` together, from a model's evaluations and its table of labels."""

import hashlib
import importlib.metadata
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from input_pipeline.labels import Labels
from input_pipeline.splits import recordings
from input_pipeline.splits.holding_out import pair_of
from rcore_jax.evaluation import baselines, bootstrap, metrics, names, verdict
from rcore_jax.evaluation.assessment import Assessment, CalibratedFolds
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.scarce_pairs import scarce_pairs
from rcore_jax.evaluation.shipped import expected_accuracy


def build(
    assessment: Assessment,
    validation: Assessment | None,
    labels: Labels,
    split: str,
    origin: Mapping[str, Any],
) -> dict[str, Any]:
    """Returns the content of `metrics.json`.

    Args:
        assessment: A model on one split, or the pooled folds of a cross-validation.
        validation: The same model on val, which tunes the bias on unseen pairs.
        labels: Every clip. The evaluated ones are those of `split`, or those of the folds.
        split: `train`, `val` or `test`. Give `test` for pooled folds.
        origin: Further entries of `provenance`, which say what model this is.
    """
    main = assessment.main
    unseen_share = _unseen_share(main, labels)
    return {
        **_test_of_composition(assessment, validation, labels, split, unseen_share),
        **_shipped_model(assessment.shipped, labels, split, unseen_share),
        "what_to_film": scarce_pairs(main.vocabulary, assessment.shipped.outcomes),
        "provenance": _provenance(main, labels, split) | dict(origin),
    }


def _test_of_composition(
    assessment: Assessment,
    validation: Assessment | None,
    labels: Labels,
    split: str,
    unseen_share: float,
) -> dict[str, Any]:
    """Returns the verdict and the papers' metrics.

    If these are taken at the shipped prior, those of the head's own scores are added as
    `at_even_share`, and give the verdict.
    """
    main = assessment.main
    tested_in = bootstrap.recordings_of(main.clips(labels, split))
    is_fixed_list = _is_fixed_list(main, labels, unseen_share)
    learnt = None
    if assessment.composition is not assessment.shipped:
        learnt = _has_learnt(assessment.shipped, labels, split)

    found = metrics.of(assessment, validation, tested_in, is_fixed_list, learnt)
    has_unseen = not main.outcomes.is_seen.all()
    if main is not assessment.composition and has_unseen and not is_fixed_list:
        own_scores = Assessment.of(assessment.composition)
        own_on_val = Assessment.of(validation.composition) if validation else None
        found["at_even_share"] = metrics.of(
            own_scores, own_on_val, tested_in, learnt_as_shipped=learnt
        )
        found["verdict"] = found["at_even_share"]["verdict"]
    if assessment.calibrated_in_train and not is_fixed_list:
        found["calibrated_in_train"] = _calibrated_in_train(assessment.calibrated_in_train, labels)
    return found


def _calibrated_in_train(calibrated: CalibratedFolds, labels: Labels) -> dict[str, Any]:
    """Returns the folds' biases, the pair accuracies with them, and a verdict with its evidence."""
    evaluation = calibrated.evaluation
    tested_in = bootstrap.recordings_of(evaluation.clips(labels, "test"))
    return {
        "biases": calibrated.biases,
        **evaluation.outcomes.pair_accuracies(),
        **metrics.composition(evaluation, tested_in),
    }


def _shipped_model(
    shipped: Evaluation, labels: Labels, split: str, unseen_share: float
) -> dict[str, Any]:
    """Returns the accuracy to expect of the shipped model, and its precision and recall by name.

    A split that withholds pairs has more unseen clips than new footage does. Its unseen clips then
    count for `unseen_share` of the accuracy, or for the model's own prior if that is higher.
    """
    clips = shipped.clips(labels, split)
    unseen_weight = None
    if shipped.withholds_pairs and not _is_new_footage(shipped, labels):
        unseen_weight = max(unseen_share, shipped.prior.new_share or 0)
    expected = expected_accuracy(shipped, bootstrap.recordings_of(clips), unseen_weight)
    return {
        "shipped": expected | {"has_recordings": any(clip.recording for clip in clips)},
        "names": names.precision_and_recall(shipped.outcomes, shipped.vocabulary),
    }


def _is_new_footage(evaluation: Evaluation, labels: Labels) -> bool:
    """Whether the labels have no training clips, and so are a sample of new footage themselves."""
    return not evaluation.folds and not labels.split("train")


def _unseen_share(evaluation: Evaluation, labels: Labels) -> float:
    """Returns the share of a new recording's clips that can be expected to show unseen pairs."""
    if _is_new_footage(evaluation, labels):
        return float((~evaluation.outcomes.is_seen).mean())
    return recordings.new_share(labels.clips)


def _is_fixed_list(evaluation: Evaluation, labels: Labels, unseen_share: float) -> bool:
    """Whether the labels are a closed set of actions, for which composition is not judged.

    They never are if the split withholds a pair whose verb and object were both trained, since
    whoever tests such a pair is asking about composition.
    """
    if evaluation.withholds_pairs and _tests_a_new_combination(evaluation):
        return False
    vocabulary = evaluation.vocabulary
    trained = {vocabulary.names(pair) for pair in np.flatnonzero(vocabulary.seen).tolist()}
    labelled = {pair_of(clip) for clip in labels.clips}
    return recordings.is_fixed_list(trained | labelled, unseen_share)


def _tests_a_new_combination(evaluation: Evaluation) -> bool:
    """Whether a model was tested on an unseen pair whose verb and object it had both trained on."""
    for vocabulary, rows in evaluation.rows_by_model():
        has_trained_names = np.outer(vocabulary.seen.any(axis=1), vocabulary.seen.any(axis=0))
        is_new_combination = has_trained_names & ~vocabulary.seen
        if is_new_combination.flat[evaluation.outcomes.truth[rows]].any():
            return True
    return False


def _has_learnt(evaluation: Evaluation, labels: Labels, split: str) -> bool | None:
    """Whether it clearly beats guessing on seen pairs. None if the clips leave that open."""
    tested_in = bootstrap.recordings_of(evaluation.clips(labels, split))
    resamples = bootstrap.Resamples.of(evaluation.outcomes, tested_in)
    return verdict.has_learnt(resamples, baselines.guessing(evaluation))


def _provenance(evaluation: Evaluation, labels: Labels, split: str) -> dict[str, Any]:
    """Returns what was tested, and by which version. Results compare if their digests agree."""
    clips = evaluation.clips(labels, split)
    tests = [
        (clip.id, clip.verb, clip.object, is_seen)
        for clip, is_seen in zip(clips, evaluation.outcomes.is_seen.tolist(), strict=True)
    ]
    provenance: dict[str, Any] = {
        "split": split,
        "skipped_clips": [
            {"id": clip.id, "split": clip.split, "reason": reason}
            for clip, reason in labels.skipped
        ],
        "clips_digest": _digest(tests),
        "softmax_scale": evaluation.summaries.scale,
        "rcore_jax": importlib.metadata.version("rcore-jax"),
    }
    if evaluation.folds:
        provenance["folds"] = len(evaluation.folds)
        # The first round of folds tests every clip once, and is all that a costly model runs.
        provenance["first_round_digest"] = _digest(tests[: len(labels.clips)])
    else:
        train = labels.split("train")
        provenance["from_trained_recordings"] = recordings.also_trained(clips, train)
    return provenance


def _digest(rows: object) -> str:
    """Returns a short hash, by which results can be seen to be of the same test clips."""
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
