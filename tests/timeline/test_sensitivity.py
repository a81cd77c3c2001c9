"""The setting that trades an action's misses against its false alarms."""

import argparse
import math

import numpy as np
import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.cli import options
from rcore_jax.timeline import sensitivity
from rcore_jax.timeline.windows.model import WindowModel

NAMES = Vocabulary(("Pick", "pick up"), ("cup", "up cup"), np.ones((2, 2), int))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, [[0, 0], [0, 0]]),
        ({"PICK": 2}, [[2, 2], [0, 0]]),
        ({"pick  cup": -1, "pick": 2}, [[-1, 2], [0, 0]]),
        ({"pick up · cup": 3, "pick · up cup": 0.5}, [[0, 0.5], [3, 0]]),
    ],
)
def test_a_name_is_a_verb_or_a_pair_and_idle_time_has_none(given, expected):
    np.testing.assert_array_equal(sensitivity.by_pair(NAMES, given), np.pad(expected, (0, 1)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"drop": 1}, "'drop', which the model does not know. It knows:\n  Pick · cup"),
        ({"cup": 1}, "does not know"),
        ({"pick up cup": 1}, "any of these. Give one:\n  Pick · up cup\n  pick up · cup"),
        ({"pick": 1, "Pick": 2}, "two sensitivities, 1 and 2"),
        ({"pick": math.nan}, "must be a number from -1000 to 1000"),
        ({"pick": "2"}, "must be a number"),
    ],
)
def test_a_wrong_sensitivity_is_refused_with_its_cause(given, message):
    with pytest.raises(UserError, match=message):
        sensitivity.by_pair(NAMES, given)


def test_the_flag_adds_up_and_refuses_a_contradiction(capsys):
    parser = argparse.ArgumentParser()
    options.add_sensitivity(parser)
    words = ["--sensitivity=a=b=2", "--sensitivity", "c d=-1.5", "--sensitivity=a=b=2"]
    assert parser.parse_args(words).sensitivity == {"a=b": 2, "c d": -1.5}
    assert parser.parse_args([]).sensitivity == {}
    for wrong, message in ("c d=1", "both -1.5 and 1"), ("2", "as in fall"), ("a=", "as in fall"):
        with pytest.raises(SystemExit):
            parser.parse_args([*words, f"--sensitivity={wrong}"])
        assert message in capsys.readouterr().err


def test_a_model_of_windows_says_why_it_takes_none():
    model = WindowModel(classifier=None)
    assert model.with_sensitivity({}) is model
    with pytest.raises(UserError, match="goes by windows"):
        model.with_sensitivity({"pick": 1})
