"""Intervals against exact ones, and verdicts on simulated models of known nature."""

import json

import numpy as np
import pytest
import scipy.stats

import rcore_jax
from benchmarks import intervals, verdicts
from benchmarks.intervals import MODELS, VOCABULARY
from rcore_jax.evaluation import migrations
from rcore_jax.evaluation.bootstrap import Resamples
from rcore_jax.evaluation.metrics import composition
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.report import verdict as words
from rcore_jax.report.expectation import expectation
from rcore_jax.report.summary import summary
from tests.reference import DATA

SEEN, UNSEEN = np.flatnonzero(VOCABULARY.seen), np.flatnonzero(~VOCABULARY.seen)


def unseen_interval(right, recordings):
    truth = np.full(len(right), UNSEEN[0])
    outcomes = Outcomes.of(np.where(right, truth, SEEN[0]), truth, VOCABULARY)
    return Resamples.of(outcomes, recordings).intervals()["unseen"]


def judged(truth, predicted, **provenance):
    """The metrics of these answers, each for a clip of its own."""
    trained = np.repeat(np.arange(36), VOCABULARY.train_counts.ravel())
    rows = [
        dict(zip(("verb", "object"), VOCABULARY.names(pair), strict=True))
        | {"path": f"{split}{i}.mp4", "split": split}
        for split, pairs in (("train", trained), ("test", truth))
        for i, pair in enumerate(pairs)
    ]
    metrics = rcore_jax.score(rows, np.eye(36)[predicted])
    return metrics | {"provenance": metrics["provenance"] | provenance}


@pytest.mark.parametrize(
    ("right", "clips"), [(0, 9), (9, 9), (1, 2), (3, 10), (47, 100), (1, 1000)]
)
def test_independent_clips_get_the_exact_binomial_interval(right, clips):
    exact = 100 * np.array(scipy.stats.binomtest(right, clips).proportion_ci())
    found = unseen_interval(np.arange(clips) < right, np.arange(clips))
    np.testing.assert_allclose(found, exact, atol=0.02 * np.ptp(exact))


def test_a_recording_of_like_clips_counts_once():
    exact = 100 * np.array(scipy.stats.binomtest(3, 10).proportion_ci())
    found = unseen_interval(np.arange(200) < 60, np.arange(200) // 20)
    np.testing.assert_allclose(found, exact, atol=1)


def test_recordings_of_unlike_clips_cost_little():
    right = np.random.default_rng(0).random(800) < 0.1
    alone, grouped = (np.ptp(unseen_interval(right, np.arange(800) // n)) for n in (1, 20))
    assert grouped == pytest.approx(alone, rel=0.25)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("clips", "per_recording"), [(10, 1), (200, 1), (1000, 5)])
def test_models_of_known_nature(name, clips, per_recording):
    expected = "too_few_clips" if clips == 10 else MODELS[name].kind
    for seed in range(10):
        rng = np.random.default_rng(seed)
        evaluation, recordings = intervals.simulate(MODELS[name], clips, per_recording, rng)
        assert composition(evaluation, recordings)["verdict"]["kind"] == expected


@pytest.mark.parametrize("grid", verdicts.GRIDS)
def test_cross_validated_models_compose_only_if_they_read_the_verb(grid):
    for model in "random labels", "object only", "names the gap":
        found = verdicts.measure(grid, model, seeds=20)
        assert found["composes"] + found["partly"] <= 5, model
    assert verdicts.measure(grid, "good", seeds=5)["composes"] >= 80


@pytest.mark.parametrize("lean", [0.3, 0.6, 0.9])
def test_naming_the_objects_missing_cell_is_the_shortcut(lean):
    """Each object has one unseen pair under test. Naming it gets that share of the unseen clips."""
    missing, usual = (np.arange(6) - 3) % 6 * 6 + np.arange(6), np.arange(6) * 7
    truth = np.r_[usual.repeat(40), SEEN.repeat(5), missing.repeat(40)]
    names_it = np.random.default_rng(0).random(len(truth)) < lean
    found = judged(truth, np.where(names_it, missing[truth % 6], usual[truth % 6]))
    assert found["open_world"]["unseen"]["composition"] == pytest.approx(100 * lean, abs=8)
    assert found["verdict"]["kind"] in ("shortcut", "not_learnt")
    low, high = found["intervals"]["informedness"]
    assert low < 0 < high
    assert found["object_only"]["unseen"] > found["open_world"]["unseen"]["composition"] - 5


def test_an_object_that_is_easier_to_spot_in_one_pair_is_no_reading_of_the_verb():
    missing, rng = (np.arange(6) - 3) % 6 * 6 + np.arange(6), np.random.default_rng(0)
    truth = np.r_[SEEN.repeat(100), missing.repeat(100)]
    objects = (
        np.where(rng.random(len(truth)) < np.where(np.isin(truth, SEEN), 0.6, 1), truth, truth + 1)
        % 6
    )
    found = judged(truth, np.where(rng.random(len(truth)) < 0.5, missing[objects], objects * 7))
    assert found["intervals"]["informedness"][0] > 10
    assert (found["verdict"]["kind"], found["verdict"]["reason"]) == ("shortcut", "verb_not_read")
    assert "whose object it gets right, its informedness is" in words.verdict(found).next_steps[0]


def test_clips_that_cannot_show_the_verb_say_so():
    truth = np.r_[SEEN[SEEN % 6 < 3], UNSEEN[UNSEEN % 6 == 5][:1]].repeat(30)
    found = judged(truth, truth)
    assert (found["informedness"], found["verdict"]["kind"]) == (None, "too_few_clips")
    assert "cannot show whether it reads the verb" in words.verdict(found).title


def test_a_model_that_mostly_guesses_the_verb_only_partly_composes():
    missing = (np.arange(6) - 3) % 6 * 6 + np.arange(6)
    truth, rng = np.r_[SEEN.repeat(200), missing.repeat(200)], np.random.default_rng(0)
    draw = rng.random(len(truth))
    guesses = np.where(draw < 0.55, missing[truth % 6], (truth + 1) % 36)
    found = judged(truth, np.where(draw < 0.2, truth, guesses))
    assert found["informedness"] == pytest.approx(20, abs=4)
    assert found["verdict"]["kept"] > 100
    assert (found["verdict"]["kind"], found["verdict"]["reason"]) == ("partly", "verb_barely_read")


@pytest.mark.parametrize("answer", [SEEN[0], UNSEEN[0]])
def test_always_naming_one_pair_is_not_learning(answer):
    truth = np.r_[np.repeat([SEEN[0], UNSEEN[0]], 150), SEEN.repeat(5), UNSEEN.repeat(5)]
    assert judged(truth, np.full(len(truth), answer))["verdict"]["kind"] == "not_learnt"


def test_a_dominant_pair_does_not_hide_learning():
    """It gets half of every pair, which is less than always naming the commonest would."""
    truth = np.r_[np.full(400, SEEN[0]), SEEN.repeat(10), UNSEEN.repeat(20)]
    found = judged(
        truth, np.where(np.arange(len(truth)) % 2, truth, UNSEEN[1] + (truth == UNSEEN[1]))
    )
    assert found["verdict"]["kind"] == "composes"
    assert expectation(found).title == (
        "Expect 50% right on new clips like these: no better than always naming the commonest pair."
    )
    assert "commonest pair gets 71%" in expectation(found).figures[1]


def test_the_summary_has_the_accuracy_and_then_the_verdict():
    truth = np.r_[SEEN, UNSEEN].repeat(5)
    found = judged(truth, np.where(np.isin(truth, SEEN), truth, truth % 6 * 7))
    in_use, composition = (" ".join(part.split()) for part in summary(found).split("\n\n"))
    assert in_use.startswith(
        "The model that you will use, on test Expect 100% right on new clips like these. The 95% "
        "interval is 96%"
    )
    assert in_use.endswith("It gets 0% of such clips right, and 100% of the others.")
    assert composition.startswith(
        "The test of composition It takes the shortcut: it knows seen pairs, and fails on unseen "
        "ones. Percent right seen unseen H.M. informedness The model 100.0 0.0 0.0 0 ("
    )
    assert composition.endswith("The object alone 33.3 0.0 0.0 0")
    weak = judged(truth, np.where(np.arange(len(truth)) % 3, (truth + 1) % 36, truth))
    assert expectation(weak).title == (
        "Expect 33% right on new clips like these: it is wrong on most clips."
    )
    leaked = judged(truth, truth, trained_on=["a", "b"])
    assert summary(leaked).startswith("The figures are too kind")


def test_the_weakest_pair_has_the_highest_error_rate_and_not_the_most_errors():
    truth = np.repeat(SEEN[:3], [200, 10, 2])
    wrong = np.r_[np.arange(10), 200, 201, 202, 210, 211]
    answers = truth.copy()
    answers[wrong] = SEEN[3]
    found = judged(truth, answers)
    assert (found["verdict"]["kind"], found["verdict"]["reason"]) == (
        "not_judged",
        "no_unseen_pairs",
    )
    weakest = " · ".join(VOCABULARY.names(SEEN[1]))
    assert f"weakest on “{weakest}”: 3 of 10 clips wrong" in expectation(found).notes[0]
    answers[201:203] = truth[201:203]
    assert judged(truth, answers)["shipped"]["weakest"] is None, "one mistake is no finding"
    # Of the pairs with enough clips, only the best is left.
    answers[200:210] = truth[200:210] = SEEN[0]
    assert judged(truth, answers)["shipped"]["weakest"] is None


def test_a_few_unseen_clips_make_no_finding():
    truth = np.r_[SEEN.repeat(5), UNSEEN[:3]]
    found = words.verdict(judged(truth, np.where(np.isin(truth, SEEN), truth, truth % 6 * 7)))
    assert (found.label, found.details) == ("Too few clips", [])


def test_a_model_that_composes_is_told_of_a_pair_that_it_never_gets():
    truth = np.r_[SEEN, UNSEEN].repeat(10)
    found = words.verdict(judged(truth, np.where(truth == UNSEEN[0], SEEN[0], truth)))
    assert found.label == "Composes"
    assert f"“{' · '.join(VOCABULARY.names(UNSEEN[0]))}” (0 of 10)." in found.details[0]


def test_a_fixed_list_is_judged_against_its_objects_and_is_told_to_film_no_new_pair():
    actions = [("cut", "rope"), ("tie", "rope"), ("pull", "rope"), ("wash", "hand")]
    rows = [
        {"path": f"{i}.mp4", "verb": verb, "object": object_, "recording": f"r{i // 8}"}
        | {"split": "train" if i < 24 else "test"}
        for i, (verb, object_) in enumerate(actions * 30)
    ]
    # The pairs are cut, pull, tie and wash, each with hand and then rope.
    answers = np.tile([1, 5, 3, 6], 24)
    answers[1:40:4] = 3
    found = rcore_jax.score(rows, np.eye(8)[answers])
    assert (found["verdict"]["kind"], found["verdict"]["reason"]) == ("not_judged", "fixed_list")
    assert words.verdict(found) is None
    expected = expectation(found)
    assert expected.title == "Expect 90% right on a new recording."
    assert expected.figures[1].endswith("naming its usual verb gets 50%.")
    weakest, beats_the_object, no_verdict = expected.notes
    assert weakest.endswith("“tie · rope”: 10 of 24 clips wrong, most often as “pull · rope”.")
    assert beats_the_object == "It does more than spot the object."
    assert no_verdict.startswith("The labels look like a fixed list of actions")
    assert {(pair["verb"], pair["object"]) for pair in found["what_to_film"]} == {*actions}
    assert rcore_jax.score(rows, np.eye(8)[[1] * 96])["verdict"]["kind"] == "not_learnt"
    rows[-1]["recording"] = "r0"
    shared = expectation(rcore_jax.score(rows, np.eye(8)[answers])).title
    assert "tested partly on recordings that it trained on" in shared
    rows[-1]["verb"] = "cut"
    assert rcore_jax.score(rows, np.eye(8)[answers])["verdict"]["reason"] is None


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_earlier_results_still_get_their_figures_but_no_unearned_verdict(version):
    stored = json.loads((DATA / "stored" / version / "run/metrics.json").read_text())
    metrics = migrations.up_to_date(stored)
    seen = metrics["open_world"]["seen"]["composition"]
    assert words.verdict(metrics).figures.rows[0][1] == f"{seen:.1f}"
    unearned = migrations.up_to_date(stored | {"verdict": {"kind": "composes"}})
    assert words.verdict(unearned).label == "No verdict"


def test_earlier_results_are_read_in_todays_terms():
    stored = json.loads((DATA / "stored/v4/run/metrics.json").read_text())
    stored["verdict"] = {"kind": "too_few_clips", "reason": "fixed_list"}
    stored["object_only"] = {"seen": 60, "unseen": 20, "harmonic_mean": 22}
    metrics = migrations.up_to_date(stored)
    assert metrics["verdict"] == {"kind": "not_judged", "reason": "fixed_list"}
    assert metrics["object_only"]["harmonic_mean"] == pytest.approx(30)
    assert "Expect 12% right" in summary(metrics)
    assert "composition" not in summary(metrics)
