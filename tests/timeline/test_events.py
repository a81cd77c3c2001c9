"""What a timeline finds, misses and raises falsely, and how sure those figures are."""

import dataclasses

import numpy as np
import pytest
import scipy
from hypothesis import given

from input_pipeline.labels.painting import Interval
from rcore_jax.timeline import event_table, events, intervals, scoring
from rcore_jax.timeline.matching import Trial
from tests.timeline.test_scoring import FRAMES, actions, hits, span


def trial(labelled, predicted, recording=0):
    return Trial(dataclasses.replace(span(labelled), group=recording), actions(predicted))


@given(FRAMES.filter(lambda frames: "a" in frames), FRAMES)
def test_the_counts_are_those_of_their_definitions_and_add_up_to_f1(labelled, predicted):
    trials = [trial(labelled, predicted)]
    figures = events.figures(trials)
    for row in figures["actions"]:
        truth = [action for action in actions(labelled) if action.verb == row["verb"]]
        found = [action for action in actions(predicted) if action.verb == row["verb"]]
        right = hits(found, truth, 0.1)
        assert (row["labelled"], row["found"]) == (len(truth), right)
        assert row["missed"] == sum(each["count"] for each in row["confused_with"])
        assert row["missed"] == len(truth) - right
        assert row["false_alarms"] == sum(each["count"] for each in row["false_alarms_during"])
        assert row["false_alarms_per_hour"] == pytest.approx((len(found) - right) * 3600 / 14)
    overall = figures["overall"]
    f1 = 200 * overall["found"] / (overall["labelled"] + overall["found"] + overall["false_alarms"])
    assert f1 == pytest.approx(scoring.figures(trials)["f1_10"])


def test_a_mistake_names_what_filled_most_of_its_time():
    labelled = "aaa.aaa.aaaaa.....bbb"
    predicted = "bb...b..aa.aa.aa..aab"
    mistakes = [event for event in events.of_trials([trial(labelled, predicted)]) if event.instead]
    assert [(e.action.start, e.action.verb, e.outcome, e.instead[0]) for e in mistakes] == [
        (0, "b", "false alarm", "a"),
        (0, "a", "missed", "b"),
        (4, "a", "missed", "idle"),
        (5, "b", "false alarm", "a"),
        (11, "a", "false alarm", "a"),
        (14, "a", "false alarm", "idle"),
        (18, "a", "false alarm", "b"),
    ]


@pytest.mark.parametrize(
    ("labelled", "found"), [("a.a.a.a.a." * 2, 0), ("aaa.aaa.aaa.aaa.....", 1)]
)
def test_one_endless_segment_finds_at_most_one_action(labelled, found):
    figures = events.figures([trial(labelled, "a" * 20)])
    assert figures["overall"]["found"] == found
    [_, row] = event_table.rows(figures)
    assert row.confused_with.startswith("wrong edges")


def test_unknown_footage_has_no_false_alarms_and_no_hours():
    known = dataclasses.replace(span("aa......"), unknown=[Interval(4, 8)])
    trials = [Trial(known, actions("aa.b.bb."))]
    outcomes = [event.outcome for event in events.of_trials(trials)]
    assert outcomes == ["found", "right", "false alarm", "not scored"]
    assert events.figures(trials)["overall"]["false_alarms_per_hour"] == pytest.approx(900)


def test_a_lower_end_near_zero_is_shown_as_zero():
    figures = events.figures([trial("a...", "a.a.", 0), trial("a...", "a...", 1)])
    low, _ = figures["overall"]["false_alarms_per_hour_interval"]
    assert 0 < low < 1e-4
    [_, row] = event_table.rows(figures)
    assert row.per_hour.startswith("450 (0 to ")


def test_one_recording_gives_no_interval_and_no_mistake_gives_no_certainty():
    alone = events.figures([trial("aa.aa.", "aa.aa.")] * 3)["overall"]
    assert alone["recall_interval"] is alone["false_alarms_per_hour_interval"] is None
    several = events.figures([trial("aa..", "aa..", number) for number in range(5)])["overall"]
    assert several["recall_interval"] == pytest.approx([100 * 0.025 ** (1 / 5), 100])
    low, high = several["false_alarms_per_hour_interval"]
    assert low == 0
    assert high > -np.log(0.025) * 3600 / 20


def test_many_like_recordings_give_the_exact_intervals():
    hits, ones = np.arange(3000) % 100 == 0, np.ones(3000, int)
    exact = scipy.stats.binomtest(30, 3000).proportion_ci()
    assert intervals.of_share(hits.astype(int), ones) == pytest.approx(list(exact))
    garwood = scipy.stats.chi2.ppf([0.025, 0.975], [60, 62]) / 2 / 3000
    assert intervals.of_rate(hits.astype(int), ones) == pytest.approx(garwood, rel=1e-3)


@pytest.mark.parametrize("recordings", [3, 17])
def test_the_intervals_cover_the_truth_when_recordings_differ(recordings):
    rng = np.random.default_rng(0)
    covers_share, covers_rate = [], []
    for _ in range(400):
        totals = rng.integers(5, 40, recordings)
        low, high = intervals.of_share(rng.binomial(totals, rng.beta(3, 1, recordings)), totals)
        covers_share.append(low <= 0.75 <= high)
        hours = rng.uniform(0.5, 2, recordings)
        low, high = intervals.of_rate(rng.poisson(hours * rng.gamma(2, 5, recordings)), hours)
        covers_rate.append(low <= 10 <= high)
    assert min(np.mean(covers_share), np.mean(covers_rate)) > 0.92
