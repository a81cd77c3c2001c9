"""Informedness, the object alone and opposite verbs, against counting clip by clip."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.evaluation import Evaluation
from rcore_jax.evaluation.informedness import Informedness
from rcore_jax.evaluation.metrics import of as metrics_of
from rcore_jax.evaluation.opposites import NO_OPPOSITE, opposite_verbs
from rcore_jax.evaluation.outcomes import Outcomes
from rcore_jax.evaluation.summaries import summarise

VERBS, OBJECTS = ("close", "open", "wipe"), ("door", "jar")
VOCABULARIES = [
    Vocabulary(VERBS, OBJECTS, np.array(counts))
    for counts in ([[3, 0], [0, 2], [1, 0]], [[0, 1], [0, 2], [1, 4]])
]
PAIR = st.integers(0, 5)


def informedness(by_fold, recordings=None):
    parts = [
        Outcomes.of(*np.array(rows).T, v) for rows, v in zip(by_fold, VOCABULARIES, strict=False)
    ]
    folds = np.repeat(np.arange(len(by_fold)), [len(rows) for rows in by_fold])
    recordings = np.arange(len(folds)) if recordings is None else recordings
    return Informedness.of(Outcomes.joined(parts), len(OBJECTS), folds, recordings)


@given(st.lists(st.lists(st.tuples(PAIR, PAIR), min_size=1, max_size=14), min_size=1, max_size=2))
def test_informedness_by_counting(by_fold):
    by_pair = []
    for pair in range(6):
        differences, weights = [], []
        for rows, vocabulary in zip(by_fold, VOCABULARIES, strict=False):
            own = [said == pair for said, truth in rows if truth == pair]
            others = [said == pair for said, t in rows if t != pair and t % 2 == pair % 2]
            if own and others and not vocabulary.seen.flat[pair]:
                differences.append(np.mean(own) - np.mean(others))
                weights.append(len(own) * len(others) / (len(own) + len(others)))
        by_pair += [np.average(differences, weights=weights)] if weights else []
    found = informedness(by_fold)
    if by_pair:
        assert (found.value, found.pairs) == (pytest.approx(100 * np.mean(by_pair)), len(by_pair))
        assert found.interval[0] - 1e-6 <= found.value <= found.interval[1] + 1e-6
    else:
        assert found is None


def test_folds_that_lean_differently_make_no_informedness():
    """One always names "open door" and is mostly tested on it. The other never names it."""
    found = informedness([[(2, 2)] * 30 + [(2, 4)] * 3, [(4, 2)] * 3 + [(4, 4)] * 30])
    assert found.value == pytest.approx(0)


def test_the_interval_covers_the_truth_when_a_recordings_clips_are_alike():
    recordings, covered = np.arange(120) // 6, 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        truth = np.where(np.arange(20) < 5, 2, 0)[recordings]
        names_it = rng.random(20)[recordings] < np.where(truth == 2, 0.9, 0.6)
        low, high = informedness([[*zip(2 * names_it, truth, strict=True)]], recordings).interval
        covered += low <= 30 <= high
    assert covered >= 95


def test_the_object_alone_is_the_model_without_its_clips_verb_scores():
    rng, vocabulary = np.random.default_rng(0), VOCABULARIES[0]
    truth, prior = rng.integers(0, 6, 200), np.array([[0, 2], [1, 0], [-np.inf, 0.5]])
    verbs = rng.normal(2 * np.eye(3)[truth // 2])
    objects = 30 * np.eye(2)[np.where(rng.random(200) < 0.8, truth % 2, 1 - truth % 2)]
    scores = (verbs - verbs.mean(axis=0))[..., None] + objects[:, None] + prior
    summaries = summarise(np.array_split(scores, 3), truth, vocabulary, vocabulary.seen)
    blind = (objects[:, None] + prior).reshape(200, -1).argmax(axis=1)
    np.testing.assert_array_equal(summaries.object_only, blind)

    metrics = metrics_of(Assessment.of(Evaluation(vocabulary, summaries)))
    unseen = ~vocabulary.seen.flat[truth]
    said = scores.reshape(200, -1).argmax(axis=1)
    dealt = np.array([np.mean(said[truth % 2 == pair % 2] == pair) for pair in truth])
    for name, group in ("unseen", unseen), ("seen", ~unseen):
        higher = max((blind == truth)[group].mean(), dealt[group].mean())
        assert metrics["object_only"][name] == pytest.approx(100 * higher)
    rows = np.flatnonzero(unseen & (truth < 4))
    chosen = scores[rows, :2, truth[rows] % 2].argmax(axis=1)
    assert metrics["opposite_verbs"]["unseen"] == pytest.approx(
        100 * (chosen == truth[rows] // 2).mean()
    )
    assert metrics["opposite_verbs"]["object_only"]["unseen"] == 100
    assert metrics["opposite_verbs"]["object_only"]["seen"] == 0
    assert metrics["opposite_verbs"]["verbs"] == [["close", "open"]]


@pytest.mark.parametrize(
    "couple",
    [
        ("Closing [something]", "Opening [something]"),
        ("put in", "take out"),
        ("pick_up", "put-down"),
        ("turn off", "turn on"),
        ("Folding something", "Unfolding something"),
        ("pushes it from left to right", "pushes it from right to left"),
        ("plugging", "unplug"),
    ],
)
def test_opposites_are_found_among_other_verbs(couple):
    found = opposite_verbs([*couple, "stir", "under", "模型", ""])
    assert found.tolist() == [1, 0, *[NO_OPPOSITE] * 4]
