"""The prior on unseen pairs, against Bayes' rule."""

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from rcore_jax.core.prior import PairPrior

SEEN = np.array([[True, False, True], [False, True, True]])
SCORES = np.random.default_rng(0).normal(size=SEEN.shape) / 10
shares, log_odds, scales = st.floats(0.01, 0.99), st.floats(-5, 5), st.floats(1, 100)


def odds_of_unseen(scores, scale):
    probabilities = scipy.special.softmax(scale * scores)
    return probabilities[~SEEN].sum() / probabilities[SEEN].sum()


@given(shares, log_odds, scales)
def test_the_odds_of_unseen_pairs_change_as_the_prior_odds_do(share, fitted, scale):
    offsets = PairPrior(None, fitted).at(share).offsets(SEEN, scale)
    change = odds_of_unseen(SCORES + offsets, scale) / odds_of_unseen(SCORES, scale)
    assert change == pytest.approx(share / (1 - share) / np.exp(fitted), rel=1e-4)
    assert not offsets[SEEN].any()


@given(shares, st.floats(-50, 50))
def test_the_fitted_prior_leaves_the_scores_exactly_as_they_are(share, fitted):
    assert not PairPrior(share, fitted).as_fitted().offsets(SEEN, 100).any()


@given(st.floats(-1, 1), shares, log_odds, scales)
def test_a_tuned_bias_replaces_the_shipped_share_and_adds_to_a_given_one(
    bias, share, fitted, scale
):
    shipped = PairPrior(0.02, fitted)
    assert shipped.calibrated(bias, scale).bias(scale) == pytest.approx(bias, abs=1e-9)
    both = bias + shipped.at(share).bias(scale)
    assert shipped.calibrated(bias, scale, share).bias(scale) == pytest.approx(both, abs=1e-9)
    assert shipped.calibrated(bias, scale, 0).bias(scale) == -np.inf
