"""Metrics against values from the authors' code, and against brute force."""

import itertools
import json

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rcore_jax
from input_pipeline import datasets
from input_pipeline.labels import read_labels
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.core.config import flatten
from rcore_jax.evaluation import bootstrap, temporal
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.calibration import Sweep
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.metrics import of as metrics_of
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.summaries import summarise
from rcore_jax.evaluation.support import PairResults
from tests import reference

SCORES = reference.DATA / "scores"
COUNTS = np.array([[9, 0, 1], [0, 2, 0]])
SEEN = COUNTS.ravel() > 0
VOCABULARY = Vocabulary(("close", "open"), ("box", "door", "jar"), COUNTS)


def evaluation(scores, truth):
    truth = np.array(truth)
    occurring = np.isin(np.arange(6), truth)
    blocks = np.array_split(np.asarray(scores, np.float32), min(3, len(truth)))
    return Evaluation(VOCABULARY, summarise(blocks, truth, VOCABULARY, occurring))


def metrics(scores, truth):
    result = Assessment.of(evaluation(scores, truth))
    return json.loads(json.dumps(metrics_of(result, result), allow_nan=False))


@st.composite
def tied_scores(draw):
    """Few distinct values, so ties and −inf are everywhere. Both kinds of clip are present."""
    truth = [0, 1, *draw(st.lists(st.integers(0, 5), max_size=10))]
    values = st.sampled_from([-np.inf, 0.0, 0.5, 1.0, 2.0])
    scores = draw(arrays(np.float32, (len(truth), 6), elements=values, fill=st.nothing()))
    scores[np.isinf(scores).all(axis=1), 3] = 0
    return scores, np.array(truth)


def brute_force(scores, truth, bias, allowed=True):
    biased = np.where(allowed, scores + bias * ~SEEN, -np.inf)
    right = (biased.argmax(axis=1) == truth) & np.isfinite(biased.max(axis=1))
    return 100 * right[SEEN[truth]].mean(), 100 * right[~SEEN[truth]].mean()


def test_every_reference_metric():
    ours = flatten(
        rcore_jax.score(SCORES, SCORES / "test_scores.npy", np.load(SCORES / "val_scores.npy"))
    )
    expected = flatten(json.loads((SCORES / "expected_metrics.json").read_text()))
    assert len(expected) == 40
    for name, value in expected.items():
        digits = len(str(value).partition(".")[2])
        assert ours[name] == pytest.approx(value, abs=0.51 * 10.0 ** -max(digits, 2)), name


@settings(max_examples=300)
@given(tied_scores())
def test_the_sweep_is_brute_force_over_every_bias(case):
    scores, truth = case
    summaries = evaluation(scores, truth).summaries
    closed = SEEN | np.isin(np.arange(6), truth)
    for world, allowed in (summaries.open_world, True), (summaries.closed_world, closed):
        sweep = Sweep.of(world)
        biases = np.arange(-2.25, 2.3, 0.5)
        points = np.array([brute_force(scores, truth, bias, allowed) for bias in biases])
        index = np.searchsorted(sweep.thresholds, biases)
        np.testing.assert_allclose(
            np.stack([sweep.curve.seen, sweep.curve.unseen], 1)[index], points
        )
        assert set(index) == set(range(len(sweep.thresholds) + 1))
        corners = [(points[0, 0], 0), *points]
        area = sum((s0 + s1) / 2 * (u1 - u0) for (s0, u0), (s1, u1) in itertools.pairwise(corners))
        assert sweep.curve.area == pytest.approx(area / 100)
        if 0 < sweep.curve.best < len(sweep.thresholds):
            seen, unseen = brute_force(scores, truth, sweep.best_bias, allowed)
            best = max(2 * s * u / (s + u) for s, u in points if s + u)
            assert 2 * seen * unseen / (seen + unseen) == pytest.approx(best)
        else:
            assert sweep.best_bias == 0


@given(tied_scores(), st.sampled_from([-1, -0.5, 0, 0.5, 2]))
def test_predictions_and_ranks_give_ties_to_the_lowest_index(case, bias):
    scores, truth = case
    summaries = evaluation(scores, truth).summaries
    expected = (scores + bias * ~SEEN).argmax(axis=1)
    np.testing.assert_array_equal(summaries.open_world.predictions(bias), expected)
    for row, pair, rank in zip(scores, truth, summaries.rank, strict=True):
        order = np.argsort(-row, kind="stable").tolist()
        assert rank == (order.index(pair) if np.isfinite(row[pair]) else np.inf)


@pytest.mark.parametrize("elsewhere", [0, -np.inf])
def test_a_perfect_model(elsewhere):
    found = metrics(np.where(np.eye(6), 1, elsewhere), range(6))
    assert found["closed_world"]["auc"] == found["closed_world"]["best_harmonic_mean"] == 100
    assert found["shortcuts"]["fsp"] is found["intervals"]["fsp"] is None
    assert found["shortcuts"]["fsp_of_all_unseen"] == 0
    assert found["intervals"]["unseen"] == pytest.approx([100 * 0.025 ** (1 / 3), 100], abs=1)
    assert found["failures"] == []


def test_an_atomic_model_never_reaches_an_unseen_pair():
    found = metrics(np.where(SEEN, np.eye(6), -np.inf), range(6))
    assert found["reachability"]["unseen_top_k"]["10"] == found["closed_world"]["auc"] == 0
    assert (found["open_world"]["seen"]["composition"], found["shortcuts"]["fsp"]) == (100, 100)


@pytest.mark.parametrize(("truth", "absent"), [([0, 2], "unseen"), ([1, 3], "seen")])
def test_what_has_no_clips_is_null(truth, absent):
    found = metrics(np.eye(6)[:2], truth)
    assert set(found["open_world"][absent].values()) == {None}
    assert set(found["open_world"]["harmonic_mean"].values()) == {None}
    assert set(flatten(found["calibrated"]).values()) == {None}
    assert found["closed_world"]["auc"] is found["intervals"]["harmonic_mean"] is None


def test_failures_with_their_training_co_occurrence():
    (first, second) = metrics(np.eye(6)[[4, 4, 0, 1, 0, 0]], [1, 1, 1, 1, 3, 0])["failures"]
    assert [first[key] for key in ("verb", "object", "errors", "error_rate")] == [
        "close",
        "door",
        3,
        75,
    ]
    assert first["predictions"][0] == {
        "verb": "open",
        "object": "door",
        "seen": True,
        "usual_object": {"name": "door", "share": 100},
        "usual_verb": {"name": "open", "share": 100},
        "clips": 2,
        "share": pytest.approx(200 / 3),
    }
    assert second["predictions"][0]["usual_object"] == {"name": "box", "share": 90}


def test_the_permutation_test_is_exact_for_few_pairs():
    support, accuracy = np.array([3, 9, 9, 20, 41, 50]), np.array([10.0, 0, 30, 30, 80, 60])
    rho, p = PairResults(np.arange(6), np.full(6, 10), accuracy, support).correlation()
    ranks = scipy.stats.rankdata(accuracy)
    null = [
        np.corrcoef(x, ranks)[0, 1] for x in itertools.permutations(scipy.stats.rankdata(support))
    ]
    assert rho == pytest.approx(scipy.stats.spearmanr(support, accuracy).statistic)
    assert p == pytest.approx(np.mean(np.abs(null) >= abs(rho) - 1e-12))


def test_intervals_match_resampling_clip_by_clip():
    labels, rng = read_labels(SCORES), np.random.default_rng(1)
    predicted = np.load(SCORES / "test_scores.npy").reshape(438, -1).argmax(axis=1)
    outcomes = Outcomes.of(predicted, labels.pair_indices("test"), labels.vocabulary)
    groups, samples = [np.flatnonzero(group) for group in (outcomes.is_seen, ~outcomes.is_seen)], []
    for _ in range(1000):
        drawn = outcomes.where(np.concatenate([rng.choice(group, len(group)) for group in groups]))
        world, shortcuts = drawn.accuracies(), drawn.shortcuts()
        accuracies = [group["composition"] for group in world.values()]
        samples.append([*accuracies, world["unseen"]["gap"], shortcuts["fsp"], shortcuts["fcp"]])
    expected = np.percentile(samples, [2.5, 97.5], axis=0).T
    found = bootstrap.Resamples.of(outcomes, np.arange(438)).intervals()
    np.testing.assert_allclose(list(found.values())[:6], expected, atol=1.5)


def test_sthcoms_temporal_and_static_verbs():
    verbs = tuple(reference.Reference("clip_c2c_b16").manifest["verbs"])
    vocabulary = Vocabulary(verbs, ("box",), np.ones((161, 1), int))
    truth = np.arange(161)
    # Only "Closing" and "Folding" (Temporal) and "Holding" (Static) survive the shuffle.
    shuffled = np.where(np.isin(truth, [5, 14, 16]), truth, (truth + 1) % 161)
    probes = temporal.OrderProbes(
        shuffled, truth, np.array([0.5, -1.0]), datasets.verb_groups("custom")
    )
    found = temporal.diagnose(Outcomes.of(truth, truth, vocabulary), probes, vocabulary)
    assert found["reverse_cosine"] == -0.25
    assert found["verb_groups"]["temporal"]["shuffled"]["seen"]["verb"] == pytest.approx(200 / 62)
    assert found["verb_groups"]["static"]["shuffled"]["seen"]["verb"] == pytest.approx(100 / 80)
