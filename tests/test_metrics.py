"""Metrics against values from the authors' code and from brute force."""

import json

import numpy as np
import pytest

from input_pipeline.labels import read_labels
from rcore_jax.config import flatten
from rcore_jax.evaluation import metrics
from rcore_jax.evaluation.summaries import summarise
from tests.reference import DATA


def test_reference_metrics():
    labels, scores = read_labels(DATA / "scores"), np.load(DATA / "scores/test_scores.npy")
    summaries = summarise(np.array_split(scores, 7), labels.pair_indices("test"))
    expected = flatten(json.loads((DATA / "scores/expected_metrics.json").read_text()))
    for name, value in flatten(metrics.open_world(summaries, labels.vocabulary)).items():
        assert value == pytest.approx(expected[name], abs=0.006), name
