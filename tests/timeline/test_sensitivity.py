"""The setting that trades an action's misses against its false alarms."""

import argparse
import dataclasses
import math

import numpy as np
import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from rcore_jax.cli import options
from rcore_jax.timeline import events, sensitivity
from rcore_jax.timeline.frames import curves, decoding, pace, training
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action
from rcore_jax.timeline.windows.model import WindowModel
from rcore_jax.training import uncut
from tests.timeline.test_frame_model import example
from tests.timeline.test_frame_model import names as names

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
        ({"drop": 1}, "no action 'drop'. It has:\n  Pick · cup"),
        ({"cup": 1}, "no action 'cup'"),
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


def noisy(seed, pause):
    """An example whose verbs are hard to tell apart, so that some are missed."""
    clean = example(seed, pause=pause)
    noise = np.random.default_rng(seed).normal(0, 1.2, clean.features.motion.shape)
    features = clean.features._replace(motion=clean.features.motion + noise)
    return dataclasses.replace(clean, features=features)


@pytest.mark.parametrize("pause", [0, 6])
def test_a_curve_is_what_the_decoder_gives_at_each_sensitivity(names, pause, monkeypatch):
    monkeypatch.setattr(curves, "_MOST_TRANSITIONS", 2000)
    method = Method(names, gaps_are_idle=True)
    hmm = method.fit([noisy(0, pause), noisy(1, pause)]).hmm
    new = noisy(2, pause)
    searches = list(method.searches(hmm, [new]))
    curve = curves.traced(searches, [("b", "x"), ("a", "y")])["a", "y"]

    vectors = hmm.stacker.step_vectors(new.features)
    allowed = decoding.allowed_pairs(names, names, allows_idle=True)
    for point in curve:
        table = sensitivity.by_pair(names, {"a y": point.sensitivity})
        detections = pace.decode(hmm, vectors, new.steps, allowed, 0, table)
        found = [Action(d.start / 4, d.stop / 4, *names.names(d.pair)) for d in detections]
        rows = events.figures([Trial(new.span, found)])["actions"]
        [row] = [row for row in rows if (row["verb"], row["object"]) == ("a", "y")]
        seconds = sum(action.seconds for action in found if action.pair == ("a", "y"))
        assert point[1:] == (row["found"], row["false_alarms"], seconds)
    seconds = [point.seconds for point in curve]
    assert seconds == sorted(seconds)
    assert curve[0].found < max(point.found for point in curve) == 3

    kept = curves.before_flood(curve, ("a", "y"), [new.span])
    assert kept == curve[: len(kept)]
    assert kept[-1].seconds < 0.4 * new.span.seconds < curve[-1].seconds


def test_short_of_time_the_worst_action_gets_a_curve_unless_others_are_named(names, monkeypatch):
    monkeypatch.setattr(curves, "_MOST_WORK", 1)
    examples = [noisy(seed, pause=6) for seed in range(2)]
    method = Method(names, gaps_are_idle=True)
    rows = training.fit_and_test(examples, method, 2).scores["actions"]
    [row] = [row for row in rows if "curve" in row]
    assert row["missed"] + row["false_alarms"] == max(r["missed"] + r["false_alarms"] for r in rows)
    [untuned] = [point for point in row["curve"] if point["sensitivity"] == 0]
    assert (untuned["found"], untuned["false_alarms"]) == (row["found"], row["false_alarms"])

    named = uncut._tuned_pairs("C, a x", names)
    assert named == [("a", "x"), ("c", "x"), ("c", "y")]
    with pytest.raises(UserError, match=r"timeline\.curves: The model has no action 'd'"):
        uncut._tuned_pairs("a,d", names)
    with_comma = Vocabulary(("a, b",), ("x", "y"), np.ones((1, 2), int))
    assert uncut._tuned_pairs("a, b · y", with_comma) == [("a, b", "y")]
    rows = training.fit_and_test(examples, method, 2, tuned=named).scores["actions"]
    assert [(row["verb"], row["object"]) for row in rows if "curve" in row] == named
