"""The closed form against SciPy and brute force, and what the head learns from planted features."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from input_pipeline.splits.folds import CrossedFolds
from rcore_jax import load_config
from rcore_jax.core.prior import PairPrior
from rcore_jax.evaluation import score_files
from rcore_jax.evaluation.assessment import Assessment
from rcore_jax.evaluation.metrics import of as metrics_of
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.probe import held_out, regression, ridge
from rcore_jax.probe.problem import Component, Problem, Reversed


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 99))
def test_ridge_is_weighted_least_squares_with_a_free_bias(clips, width, seed):
    rng = np.random.default_rng(seed)
    x, y, weights = (
        rng.normal(3, 1, (clips, width)),
        rng.random((clips, 2)),
        rng.uniform(0.2, 1, clips),
    )
    weights /= weights.mean()
    strength = 0.5 * np.average(np.square(x - np.average(x, 0, weights)).sum(1), 0, weights) + 1e-6
    design = np.vstack(
        [
            np.sqrt(weights)[:, None] * np.c_[x, np.ones(clips)],
            strength**0.5 * np.eye(width, width + 1),
        ]
    )
    solution = np.linalg.lstsq(
        design, np.vstack([np.sqrt(weights)[:, None] * y, np.zeros((width, 2))])
    )[0]
    expected = np.c_[x, np.ones(clips)] @ solution - np.average(y, 0, weights)
    np.testing.assert_allclose(ridge.fit(x, y, weights)(x), expected, 0, 1e-8)
    by_dots = ridge.predict_from_dot_products(x @ x.T, x @ x.T, y, weights)
    np.testing.assert_allclose(by_dots, expected, 0, 1e-8)


def problem(pairs, names=None, seed=0):
    rng, (verbs, objects) = np.random.default_rng(seed), np.array(pairs).T
    names = np.zeros((objects.max() + 1, 2)) if names is None else np.array(names, float)
    names = names - names.mean(axis=0)
    rows = np.flatnonzero(verbs < 2)[::2]
    return Problem(
        rng.normal(size=(len(pairs), 6)),
        Component(verbs, np.array([1, 0, 1, 3, 1, 0.5]), rng.normal(size=(6, verbs.max() + 1))),
        Component(objects, np.array([1, 2, 1, 1, 0, 0]), np.eye(6, 2) @ names.T),
        names,
        opposites=np.array([1, 0, -1]),
        reversed=Reversed(rng.normal(size=(len(rows), 6)), rows),
    )


@given(st.integers(0, 99))
def test_the_folds_losses_are_those_of_whole_fits_and_their_gradients_are_right(seed):
    pairs = [(0, 0), (0, 1), (1, 1), (2, 2), (1, 2), (2, 0)] * 3
    whole, rng = problem(pairs, [[1, 0], [0, 1], [1, 1]], seed), np.random.default_rng(seed)
    clips = [
        Clip(str(i), str(v), str(o), Source(Path(str(i))), None) for i, (v, o) in enumerate(pairs)
    ]
    mix = regression.EvidenceWeights(*rng.uniform(0.1, 3, 11))
    folds = next(CrossedFolds.deal(clips, seed=seed).rounds())
    train, test = folds[0]
    trial, held = next(held_out.scored(whole, folds)), whole.only(test)
    verb, object_, prior = regression.solve(whole.only(train), mix)
    logits = verb(held.x)[..., None] + object_(held.x)[:, None] + prior
    grid, weights = scipy.special.log_softmax(logits, (1, 2)), rng.random(len(logits))

    loss, gradient = trial.loss_and_gradient(mix, weights)
    assert loss == pytest.approx(
        -weights @ grid[np.arange(len(grid)), held.verbs.labels, held.objects.labels]
    )
    expected = scipy.optimize.approx_fprime(
        mix, lambda at: trial.loss_and_gradient(regression.EvidenceWeights(*at), weights)[0]
    )
    np.testing.assert_allclose(gradient, expected, 0, 1e-5)
    answers = logits.reshape(len(logits), -1).argmax(axis=1)
    is_right = answers == 3 * held.verbs.labels + held.objects.labels
    assert (trial.is_right(mix, PairPrior()) == is_right).all()
    masses = [np.exp(prior[trial.plausibility.seen == side]).sum() for side in (True, False)]
    assert masses == pytest.approx([1, np.exp(mix.unseen_mass)])


def test_an_object_is_likelier_to_take_the_verbs_of_one_with_a_like_name():
    names = [[1, 0.1], [1, -0.1], [-1, 0]]
    mix = regression.EvidenceWeights(by_looks=0, by_verb=0, by_opposite=0)
    *_, prior = regression.solve(problem([(0, 0), (1, 1), (2, 2)], names), mix)
    assert prior[1, 0] > prior[2, 0] + 2


def test_an_object_is_likelier_to_take_the_opposite_of_its_verb():
    mix = regression.EvidenceWeights(by_name=0, by_looks=0, by_verb=0, by_opposite=1)
    *_, prior = regression.solve(problem([(0, 0), (1, 1), (2, 2)]), mix)
    assert prior[1, 0] - prior[2, 0] == pytest.approx(np.log(11))
    assert prior[0, 2] == prior[1, 2] == prior[2, 0]


def fit(objects, read, descriptions=None, **options):
    """A verb is a direction of change, and an object a look. One pair of each object is unseen.

    Returns the weights, and the metrics on fresh clips of every pair.
    """
    config = load_config("quick:light", {f"model.head.options.{k}": v for k, v in options.items()})
    head, rng = Recogniser(outline.architecture(config)).head, np.random.default_rng(0)
    blocks = head.architecture.blocks
    looks, moves = rng.normal(size=(2, 3, head.architecture.video.feature_width))
    grid = [*itertools.product(range(3), repeat=2)]
    rows = [(v, o, "train") for v, o in grid * 6 if v != o] + [
        (*pair, "test") for pair in grid * 20
    ]
    sequences = np.array([looks[o] + np.outer([-1, 0, 1], moves[v]) for v, o, _ in rows])
    sequences += rng.normal(0, 2, sequences.shape)
    ends = np.cumsum([blocks.width_of(block) for block in blocks.computed])
    features = {
        block.kind: block.from_time(sequence)
        for block, sequence in zip(blocks.computed, np.split(sequences, ends[:-1], -1), strict=True)
    }
    clips = [
        Clip(
            str(i),
            f"v{v}",
            objects[o],
            Source(Path(str(i))),
            split,
            object_description=(descriptions or {}).get(objects[o]),
        )
        for i, (v, o, split) in enumerate(rows)
    ]
    labels, is_train = Labels(Path(), tuple(clips)), np.array([row[2] == "train" for row in rows])
    train = {name: block[is_train] for name, block in features.items()}
    weights = head.fit(labels, train, read, 0).weights
    x = blocks.clip_vectors(features)[~is_train]
    verb, object_ = (
        x @ weights[f"head.{n}.kernel"] + weights[f"head.{n}.bias"] for n in ("verb", "object")
    )
    logits = verb[..., None] + object_[:, None] + weights["head.prior"]
    return weights, metrics_of(Assessment.of(score_files.evaluate(logits, labels, "test")))


def test_it_composes_from_change_and_not_without():
    """Nothing else differs, and the prior still finds each object's missing verb."""
    _, seeing = fit("abc", None, names=False)
    _, blind = fit("abc", None, names=False, motion=False)
    assert (seeing["verdict"]["kind"], seeing["informedness"]) == ("composes", pytest.approx(100))
    assert blind["verdict"]["kind"] in ("shortcut", "not_learnt")
    assert blind["informedness"] == pytest.approx(0, abs=10)
    assert blind["open_world"]["unseen"]["composition"] > 50


def test_part_numbers_are_not_read_unless_they_are_described():
    asked = []

    def read(texts):
        asked.extend(texts)
        return np.random.default_rng(0).normal(size=(len(texts), 768))

    codes = "A-17", "PN4711", "齿轮"
    np.testing.assert_equal(fit(codes, read)[0], fit(codes, None, names=False)[0])
    assert not asked
    fit(("A-17", "hex_bolt", "nut"), read, {"A-17": "M8 washer"})
    assert asked[::4] == [f"a photo of a {name}." for name in ("M8 washer", "hex bolt", "nut")]
