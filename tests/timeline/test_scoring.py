"""A timeline's scores, against their definitions on frames."""

import functools
import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels.painting import Interval
from rcore_jax.timeline import scoring
from rcore_jax.timeline.baselines import BlindBaseline, scores_beside_blind
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.matching import Trial
from rcore_jax.timeline.segments import Action

FRAMES = st.lists(st.sampled_from("aabb."), min_size=14, max_size=14)


def actions(frames):
    runs = [[*run] for _, run in itertools.groupby(range(len(frames)), frames.__getitem__)]
    return [Action(r[0], r[-1] + 1, frames[r[0]], "x") for r in runs if frames[r[0]] != "."]


def span(frames):
    return LabelledSpan(Path("a.mp4"), 0, len(frames), actions(frames))


@functools.cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    changed = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(changed, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


def hits(found, truth, overlap):
    matched = set()
    for start, end, verb, _ in found if truth else ():
        own, others = {*range(start, end)}, [{*range(*t[:2])} for t in truth]
        shares = [
            len(own & o) / len(own | o) * (t.verb == verb)
            for o, t in zip(others, truth, strict=True)
        ]
        if max(shares) >= overlap:
            matched.add(shares.index(max(shares)))
    return len(matched)


@given(FRAMES.filter(lambda frames: "a" in frames), FRAMES)
def test_the_figures_are_those_of_their_definitions(true_frames, found_frames):
    truth, found = actions(true_frames), actions(found_frames)
    orders = ["".join(a.verb for a in each) for each in (truth, found)]
    expected = {
        f"f1_{k}": 200 * hits(found, truth, k / 100) / len(found + truth) for k in (10, 25, 50)
    }
    expected["edit"] = 100 - 100 * distance(*orders) / max(map(len, orders))
    expected["frames"] = 100 * sum(map(str.__eq__, true_frames, found_frames)) / 14
    assert scoring.figures([Trial(span(true_frames), found)]) == pytest.approx(expected)


@given(FRAMES.filter(lambda frames: "a" in frames), FRAMES, st.integers(0, 14), FRAMES)
def test_unknown_footage_counts_for_nothing(true_frames, found_frames, place, found_there):
    def delayed(frames):
        """Makes room for 14 more frames, and lets no action reach across them."""
        return actions(frames[:place] + ["."] * 14 + frames[place:])

    def parted(frames):
        after = actions(["."] * place + frames[place:])
        return actions(frames[:place]) + after

    longer = LabelledSpan(
        Path("a.mp4"), 0, 28, delayed(true_frames), unknown=[Interval(place, place + 14)]
    )
    found = delayed(found_frames) + actions(["."] * place + found_there)
    shorter = LabelledSpan(Path("a.mp4"), 0, 14, parted(true_frames))
    expected = scoring.figures([Trial(shorter, parted(found_frames))])
    assert scoring.figures([Trial(longer, found)]) == pytest.approx(expected)


def test_two_halves_of_an_action_count_once():
    halves = [Action(0, 2, "a", "x"), Action(2, 4, "a", "x")]
    assert scoring.figures([Trial(span("aaaa"), halves)])["f1_50"] == pytest.approx(200 / 3)


def test_a_fixed_order_is_guessed_without_the_video():
    baseline = BlindBaseline.fit([span("aabbcc"), span("aaabbbccc"), span("cab")])
    for frames, blind in ("aaaabbbbcccc", 100), ("ccccaaaabbbb", 0):
        scores = scores_beside_blind([Trial(span(frames), [])], [baseline])
        assert scores["f1_50"] == 0
        assert scores["blind"]["f1_50"] == pytest.approx(blind, abs=45 * (not blind))


@pytest.mark.parametrize(("frames", "blind"), [("a..b......", 80), ("abbbbbbaca", 60)])
def test_no_single_answer_beats_the_blind_figure_for_frames(frames, blind):
    baseline = BlindBaseline.fit([span("aacacc")])
    scores = scores_beside_blind([Trial(span(frames), [])], [baseline])
    assert scores["blind"]["frames"] == pytest.approx(blind)
