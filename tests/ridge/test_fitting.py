"""The closed form against SciPy and brute force, and what the head learns from planted features."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from rcore_jax import load_config
from rcore_jax.models.recogniser import Recogniser
from rcore_jax.planning import outline
from rcore_jax.ridge import regression, selection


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
    np.testing.assert_allclose(regression.ridge(x, y, weights)(x), expected, 0, 1e-8)


def problem(pairs, names=None, seed=0):
    rng, (verbs, objects) = np.random.default_rng(seed), np.array(pairs).T
    names = np.zeros((objects.max() + 1, 2)) if names is None else np.array(names, float)
    return regression.Problem(
        rng.normal(size=(len(pairs), 6)), 4, verbs, objects, verbs.max() + 1, names, np.eye(6, 2)
    )


def test_the_held_out_loss_is_that_of_the_whole_grid():
    train = problem([(0, 0), (0, 1), (1, 1), (2, 2), (1, 2)], [[1, 0], [0, 1], [1, 1]])
    held, evidence, mix = (
        problem([(2, 0), (0, 1)], seed=1),
        regression.solve(train),
        regression.Mix(),
    )
    scores = evidence.verb(held.x), evidence.object(held.x), evidence.name(held.x)
    verb, object_, prior = evidence.combined(mix)
    grid = scipy.special.log_softmax(
        verb(held.x)[..., None] + object_(held.x)[:, None] + prior, (1, 2)
    )
    losses = selection._Trial(evidence, scores, held.verbs, held.objects).losses(mix)
    np.testing.assert_allclose(losses, -grid[[0, 1], held.verbs, held.objects])
    masses = [np.exp(prior[evidence.seen == side]).sum() for side in (True, False)]
    assert masses == pytest.approx([1, np.exp(mix.unseen_mass + mix.unseen_bias)])


def test_an_object_is_likelier_to_take_the_verbs_of_one_with_a_like_name():
    names = [[1, 0.1], [1, -0.1], [-1, 0]]
    evidence = regression.solve(problem([(0, 0), (1, 1), (2, 2)], names))
    prior = evidence.prior(regression.Mix(by_looks=0, by_verb=0))
    assert prior[1, 0] > prior[2, 0] + 2


def fit(objects, read, descriptions=None, **options):
    """A verb is a direction of change, and an object a look. One pair of each object is unseen."""
    config = load_config("quick", {f"model.head.options.{k}": v for k, v in options.items()})
    head, rng = Recogniser(outline.architecture(config)).head, np.random.default_rng(0)
    looks, moves = rng.normal(size=(2, 3, head.architecture.video.feature_width))
    pairs = [pair for pair in itertools.product(range(3), repeat=2) for _ in range(6)]
    features = np.array([looks[o] + np.outer([-1, 0, 1], moves[v]) for v, o in pairs])
    features += rng.normal(0, 2, features.shape)
    clips = [
        Clip(
            str(i),
            f"v{v}",
            objects[o],
            Source(Path(str(i))),
            "train" if v != o else "test",
            object_description=(descriptions or {}).get(objects[o]),
        )
        for i, (v, o) in enumerate(pairs)
    ]
    labels, is_train = Labels(Path(), tuple(clips)), np.array([v != o for v, o in pairs])
    weights = head.fit(labels, features[is_train], read, 0).weights
    x = head.describe(features[~is_train])
    verb, object_ = (
        x @ weights[f"head.{n}.kernel"] + weights[f"head.{n}.bias"] for n in ("verb", "object")
    )
    logits = verb[..., None] + object_[:, None] + weights["head.prior"]
    return weights, np.mean(logits.reshape(len(x), -1).argmax(1) == labels.pair_indices("test"))


def test_it_composes_from_change_and_not_without():
    assert fit("abc", None, names=False)[1] == 1
    assert fit("abc", None, names=False, motion=False, unseen_bias=-3)[1] == 0


def test_part_numbers_are_not_read_unless_they_are_described():
    asked = []

    def read(texts):
        asked.extend(texts)
        return np.random.default_rng(0).normal(size=(len(texts), 768))

    codes = "A-17", "PN4711", "齿轮"
    np.testing.assert_equal(fit(codes, read)[0], fit(codes, None, names=False)[0])
    assert not asked
    fit(("A-17", "hex_bolt", "nut"), read, {"A-17": "M8 washer"})
    assert asked == [f"a photo of a {name}." for name in ("M8 washer", "hex bolt", "nut")]
