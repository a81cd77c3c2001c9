"""The sections of `metrics.json` that need only evaluations, and no table of labels.

Each is a dictionary of plain values, in percent. docs/metrics.md defines the keys.
"""

from typing import Any

import numpy as np
from jaxtyping import Int

from rcore_jax.evaluation import (
    baselines,
    calibration,
    components,
    failures,
    opposites,
    reliability,
    support,
    temporal,
    verdict,
)
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.bootstrap import Resamples
from rcore_jax.evaluation.calibration import Sweep
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.informedness import Informedness
from rcore_jax.evaluation.outcomes import percent

FORMAT_VERSION = 1


def of(
    assessment: Assessment,
    validation: Assessment | None = None,
    recordings: Int[np.ndarray, " N"] | None = None,
    is_fixed_list: bool = False,
    learnt_as_shipped: bool | None = None,
) -> dict[str, Any]:
    """Returns every metric that needs no table of labels. Most are of `assessment.main`.

    Args:
        assessment: The model on the tested clips.
        validation: The same model on val, which tunes the bias on unseen pairs and the temperature.
        recordings: Each clip's recording, which the intervals resample. By default, each clip is a
            recording of its own.
        is_fixed_list: As for `composition`.
        learnt_as_shipped: As for `composition`.
    """
    main = assessment.main
    is_seen = main.outcomes.is_seen
    if recordings is None:
        recordings = np.arange(len(is_seen))

    metrics = composition(main, recordings, is_fixed_list, learnt_as_shipped) | brief(main)
    if main.component_ranks:
        metrics["components"] = components.accuracies(main.component_ranks, is_seen)
    bias_source = validation.composition if validation else None
    temperature_source = None
    if validation:
        temperature_source = validation.shipped if is_fixed_list else validation.main
    choices = main.summaries.opposite_choices
    return metrics | {
        "new_share": main.prior.new_share,
        "opposite_verbs": opposites.accuracies(choices, is_seen, main.vocabulary.verbs),
        "closed_world": _closed_world(main),
        "calibrated": _calibrated(assessment.composition, bias_source),
        "probabilities": _probabilities(
            assessment.for_probabilities(is_fixed_list), temperature_source
        ),
        "reachability": _reachability(main),
        "recordings": {
            "seen": len(np.unique(recordings[is_seen])),
            "unseen": len(np.unique(recordings[~is_seen])),
        },
        "failures": failures.commonest(main, seen=False),
        "seen_failures": failures.commonest(assessment.shipped, seen=True),
        "format_version": FORMAT_VERSION,
    }


def brief(evaluation: Evaluation) -> dict[str, Any]:
    """Returns the metrics that are cheap enough to compute after every epoch."""
    outcomes = evaluation.outcomes
    frame_order = None
    if evaluation.probes:
        frame_order = temporal.diagnose(outcomes, evaluation.probes, evaluation.vocabulary)
    return {
        "clips": {"seen": len(outcomes.seen.truth), "unseen": len(outcomes.unseen.truth)},
        "open_world": outcomes.accuracies(),
        "shortcuts": outcomes.shortcuts() | {"fsp_by_chance": _fsp_by_chance(evaluation)},
        "temporal": frame_order,
    }


def composition(
    evaluation: Evaluation,
    recordings: Int[np.ndarray, " N"],
    is_fixed_list: bool = False,
    learnt_as_shipped: bool | None = None,
) -> dict[str, Any]:
    """Returns the verdict on whether the model composes, and the evidence for it.

    Args:
        evaluation: The model, on clips of seen and unseen pairs.
        recordings: Each clip's recording, which the intervals resample.
        is_fixed_list: Whether the labels are a set of actions that has no further pairs.
        learnt_as_shipped: True if the model clearly beats guessing at the prior that it is shipped
            with. It then counts as having learnt, whatever it gets at this one.
    """
    outcomes, folds = evaluation.outcomes, evaluation.fold_numbers
    resamples = Resamples.of(outcomes, recordings)
    guessing = baselines.guessing(evaluation)
    learnt = learnt_as_shipped or verdict.has_learnt(resamples, guessing)

    objects = len(evaluation.vocabulary.objects)
    informedness = Informedness.of(outcomes, objects, folds, recordings)
    spotted = outcomes.object_right
    given_object = Informedness.of(
        outcomes.where(spotted), objects, folds[spotted], recordings[spotted]
    )

    intervals = resamples.intervals()
    intervals["informedness"] = informedness.interval if informedness else None
    intervals["informedness_given_object"] = given_object.interval if given_object else None
    return {
        "verdict": verdict.decide(
            resamples, guessing, informedness, given_object, learnt, is_fixed_list
        ),
        "informedness": informedness.value if informedness else None,
        "informedness_given_object": given_object.value if given_object else None,
        "informedness_rates": informedness.rates() if informedness else None,
        "object_only": baselines.object_only(evaluation),
        "intervals": intervals,
    }


def _fsp_by_chance(evaluation: Evaluation) -> float | None:
    """Returns the FSP of random errors: the share of seen pairs among an unseen clip's wrong ones.

    Over folds, the number of seen pairs is a mean, weighted by each fold's unseen clips. It is None
    if every pair is seen.
    """
    is_unseen = ~evaluation.outcomes.is_seen
    seen_pairs, unseen_clips = [], []
    for vocabulary, rows in evaluation.rows_by_model():
        seen_pairs.append(int(vocabulary.seen.sum()))
        unseen_clips.append(is_unseen[rows].sum())
    mean_seen = float(np.average(seen_pairs, weights=unseen_clips if is_unseen.any() else None))
    all_pairs = evaluation.vocabulary.seen.size
    if mean_seen == all_pairs:
        return None
    return 100 * mean_seen / (all_pairs - 1)


def _closed_world(evaluation: Evaluation) -> dict[str, Any]:
    """Returns the accuracies when only pairs that occur in the data may be predicted.

    With them come the AUC and the best H.M. over every bias on unseen pairs, and over RCORE's grid.
    """
    world = evaluation.summaries.closed_world
    area = best = grid_area = grid_best = None
    if calibration.has_trade_off(world):
        curve = Sweep.of(world).curve
        area, best = curve.area, float(curve.harmonic_means.max())
        grid_area, grid_best = calibration.paper_area_and_best(world)
    return evaluation.outcomes_of(world.predictions()).accuracies() | {
        "auc": area,
        "best_harmonic_mean": best,
        "rcore_grid": {"auc": grid_area, "best_harmonic_mean": grid_best},
    }


def _calibrated(evaluation: Evaluation, validation: Evaluation | None) -> dict[str, Any]:
    """Returns the accuracies at the bias on unseen pairs that has the best H.M. on `validation`.

    The values are None unless `validation` has both seen and unseen clips.
    """
    bias = grid_bias = on_validation = None
    if validation and calibration.has_trade_off(validation.summaries.open_world):
        world = validation.summaries.open_world
        bias = Sweep.of(world).best_bias
        grid_bias = calibration.paper_bias(world)
        on_validation = _accuracies_at(validation, bias)["harmonic_mean"]
    return _accuracies_at(evaluation, bias) | {
        "validation_harmonic_mean": on_validation,
        "rcore_grid": _accuracies_at(evaluation, grid_bias),
    }


def _accuracies_at(evaluation: Evaluation, bias: float | None) -> dict[str, Any]:
    """Returns the open-world pair accuracies with `bias` added to the scores of unseen pairs."""
    if bias is None:
        return dict.fromkeys(("bias", "seen", "unseen", "harmonic_mean"))
    predicted = evaluation.summaries.open_world.predictions(bias)
    return {"bias": bias} | evaluation.outcomes_of(predicted).pair_accuracies()


def _probabilities(evaluation: Evaluation, validation: Evaluation | None) -> dict[str, Any]:
    """Returns a fitted softmax temperature, and the calibration error with and without it.

    The temperature is fitted on `validation`, or on all folds of a cross-validation. There, each
    fold's error is measured at the temperature of the other folds, and so on clips that it has
    not been fitted to.
    """
    margins, right = evaluation.summaries.margins, evaluation.outcomes.right
    source = evaluation if evaluation.folds else validation
    temperature = fitted_on = scaled = None
    if source:
        temperature = reliability.fit_temperature(source.summaries.margins, source.outcomes.right)
    if temperature:
        if evaluation.folds:
            fitted_on = "folds"
            confidence = reliability.out_of_fold(margins, right, evaluation.fold_numbers)
        else:
            fitted_on = "val"
            confidence = margins.best_probability(temperature)
        scaled = reliability.reliability(confidence, right)
    return {
        "temperature": temperature,
        "fitted_on": fitted_on,
        "accuracy": percent(right),
        "plain": reliability.reliability(margins.best_probability(), right),
        "scaled": scaled,
    }


def _reachability(evaluation: Evaluation) -> dict[str, Any]:
    """Returns how near the model comes to the true pairs that it misses.

    That is top-k accuracy, which half of an unseen pair is right, and whether an unseen pair's
    accuracy follows how often training showed its verb and its object.
    """
    outcomes = evaluation.outcomes
    top_k = components.top_k(evaluation.summaries.rank, outcomes.is_seen)
    pairs = support.unseen_pairs(evaluation, support.MIN_CLIPS)
    spearman, p = pairs.correlation()
    correlation = {"support_spearman": spearman, "support_p": p, "support_pairs": len(pairs.pair)}
    return top_k | outcomes.unseen.half_right() | correlation
