"""Actions in frames as they arrive: the right ones, in time, and in constant memory."""

import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.streaming import changes_in_time
from input_pipeline.errors import UserError
from input_pipeline.labels.vocabulary import Vocabulary
from input_pipeline.video import transforms
from rcore_jax.timeline import scoring
from rcore_jax.timeline.frames import decoding, estimation, live
from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.detector import Detector
from rcore_jax.timeline.frames.features import FrameFeatures
from rcore_jax.timeline.frames.hmm import Hmm
from rcore_jax.timeline.frames.live import Stream
from rcore_jax.timeline.frames.online import OnlineDecoder
from rcore_jax.timeline.frames.resizing import squashed
from rcore_jax.timeline.frames.stacks import Stacks
from rcore_jax.timeline.segments import Action
from tests.timeline.test_frame_model import FILMED, example
from tests.timeline.test_frame_model import names as names

RED, GREEN, BLUE = 255 * np.eye(3, dtype=np.uint8)[:, None, None]


@pytest.fixture(scope="module")
def detector(names):
    examples = [example(seed, pause=6) for seed in range(4)]
    return Detector(estimation.fit(examples, names, Stacks(examples)), names, names, 0.0)


def ended(detector, delay, features):
    changes = changes_in_time(OnlineDecoder(detector, delay), features)
    return [change.detection for change, _ in changes if change.kind == "end"]


def f1(detector, detections, span):
    found = [Action(d.start / 4, d.stop / 4, *detector.names.names(d.pair)) for d in detections]
    return scoring.figures([scoring.Trial(span, found)])["f1_50"]


@pytest.mark.parametrize(
    ("steps", "new_share", "sensitivity"), [(200, 0, {}), (201, 0.3, {"a": 30, "b y": -30})]
)
def test_a_delay_as_long_as_the_recording_costs_nothing(detector, steps, new_share, sensitivity):
    stacker = dataclasses.replace(detector.hmm.stacker, usual_background=None)
    hmm = dataclasses.replace(detector.hmm, stacker=stacker)
    detector = dataclasses.replace(detector, hmm=hmm, new_share=new_share)
    detector = detector.with_sensitivity(sensitivity)
    appearance, motion, _ = example(7, pause=6).features
    features = FrameFeatures(appearance[: (steps + 1) // 2], motion[:steps], steps / 4)
    whole = detector.detections(features)
    assert len(whole) > 8
    np.testing.assert_allclose(ended(detector, 60, features), whole, atol=1e-4)


@settings(max_examples=6)
@given(st.integers(10, 99), st.floats(0.5, 8), st.booleans())
def test_starts_and_ends_take_turns_and_none_is_late(detector, seed, delay, adapts_pace):
    hmm = dataclasses.replace(detector.hmm, adapts_pace=adapts_pace)
    decoder = OnlineDecoder(dataclasses.replace(detector, hmm=hmm), delay)
    changes = list(changes_in_time(decoder, example(seed, FILMED[:3], pause=6).features))
    assert len(changes) >= 12
    last_stop = 0
    for (start, started_at), (end, ended_at) in zip(changes[::2], changes[1::2], strict=True):
        assert (start.kind, end.kind) == ("start", "end")
        first, whole = start.detection, end.detection
        assert (first.start, first.pair) == (whole.start, whole.pair)
        assert last_stop <= first.start < first.stop <= whole.stop
        assert started_at <= whole.start / 4 + delay
        assert ended_at <= whole.stop / 4 + delay
        last_stop = whole.stop


@pytest.mark.parametrize("most", [300, 6])
def test_a_few_seconds_find_most_actions_even_among_pruned_pairs(detector, monkeypatch, most):
    monkeypatch.setattr(decoding, "MOST_CHAINS", most)
    # The scene is new, so its background must be learnt on the way.
    new = example(8, [*FILMED, ("c", "z")], pause=6)
    detector = dataclasses.replace(detector, new_share=0.1)
    found = ended(detector, 3, new.features)
    later = [detection for detection in found if detection.start > new.features.step_count / 3]
    span = dataclasses.replace(new.span, start=new.span.end / 3)
    assert f1(detector, later, span) > 60
    assert ("c", "z") in {detector.names.names(detection.pair) for detection in found}


def test_a_stream_takes_up_the_pace_of_what_it_has_found(detector, monkeypatch):
    paces = []
    monkeypatch.setattr(Hmm, "at_pace", lambda hmm, pace: paces.append(pace) or hmm)
    detector = dataclasses.replace(
        detector, hmm=dataclasses.replace(detector.hmm, adapts_pace=True)
    )
    appearance, motion, seconds = example(8, FILMED[:3], pause=6).features
    ended(detector, 3, FrameFeatures(appearance, motion, seconds))
    usual = paces[-1]
    ended(detector, 3, FrameFeatures(appearance.repeat(2, 0), motion.repeat(2, 0), 2 * seconds))
    assert paces[-1] > 1.2 * usual


class MeanColour:
    resolution = 4

    def describe_one(self, picture):
        return picture.mean(axis=(0, 1)) / 255


class NoFlow:
    def into(self, picture):
        return np.zeros(1, np.float16)


@pytest.fixture
def stream(monkeypatch):
    """It takes a red picture for a fall, a green one for a walk, and a blue one for idle time."""
    monkeypatch.setattr(live, "OpticalFlow", NoFlow)
    names = Vocabulary(("fall", "walk"), ("",), np.ones((2, 1), int))
    stacker = ContextStacker(4.0, False, np.eye(3, dtype=np.float32), np.zeros(4), np.ones(4))
    means = 5 * np.eye(3)[:, None]
    hmm = Hmm(
        stacker=stacker,
        projection=5 * np.eye(stacker.width, 3),
        verb_means=means,
        object_means=np.zeros((2, 3)),
        state_means=means,
        chain_pairs=np.array([[0, 0], [1, 0], [2, 1]]),
        mean_steps=np.full(3, 8.0),
        bigrams=np.zeros((0, 2), int),
        adapts_pace=True,
    )
    return Stream(Detector(hmm, names, names, 0.0), MeanColour(), delay=2)


def summary(events):
    return [(event.kind, event.segment.verb) for event in events]


@pytest.mark.parametrize("zero", [0, 1.8e9])
def test_a_fall_is_told_while_it_lasts_though_frames_are_dropped_and_uneven(stream, zero):
    gaps = np.random.default_rng(0).choice([0, 0.01, 0.04, 0.3], 400)
    frame = BLUE.copy()
    heard = []
    for seconds in np.cumsum(gaps):
        # The caller fills one buffer again and again, as OpenCV can.
        frame[:] = RED if seconds >= 10 else BLUE
        heard += [(event, seconds) for event in stream.push(frame, zero + seconds)]
        frame[:] = GREEN
    [(start, heard_at)] = heard
    assert summary([start]) == [("start", "fall")]
    assert start.segment.start - zero == pytest.approx(10.3, abs=0.5)
    assert heard_at <= start.segment.start - zero + 2 + gaps.max()
    assert stream.ongoing.end - zero == pytest.approx(seconds - 2, abs=0.7)
    [end] = stream.close()
    assert end.segment.start == start.segment.start
    assert end.segment.end - zero == pytest.approx(seconds + gaps[-1], abs=1e-3)
    assert end.segment.probability > 0.99
    assert (stream.ongoing, stream.close()) == (None, [])


def test_an_outage_ends_what_went_on_and_is_not_waited_through(stream, caplog):
    for seconds in range(3):
        stream.push(RED, seconds)
    [end] = stream.push(GREEN, 1e9)
    assert (end.kind, end.segment.start, end.segment.end) == ("end", 0, 3)
    assert "begins anew" in caplog.text
    assert stream.push(GREEN, 1e9 + 1) == []
    events = stream.close()
    assert summary(events) == [("start", "walk"), ("end", "walk")]
    assert (events[1].segment.start, events[1].segment.end) == (1e9, 1e9 + 2)


@pytest.mark.parametrize("colours", [[RED], [BLUE], [RED, GREEN, BLUE]], ids=len)
def test_memory_does_not_grow_in_an_endless_action_or_idleness_or_change(stream, colours):
    gaps = np.random.default_rng(0).uniform(0, 2, 260)
    sizes = []
    kinds = []
    for number, seconds in enumerate(np.cumsum(gaps)):
        frame = colours[int(seconds / 3) % len(colours)]
        kinds += [event.kind for event in stream.push(frame, seconds)]
        if number >= 130 and number % 10 == 0:
            sizes.append(len(pickle.dumps(stream)))
    # The ongoing action comes and goes. To keep every step or action would take far more.
    assert max(sizes) - min(sizes) < 150
    if len(colours) == 1:
        assert kinds == (["start"] if colours[0] is RED else [])


@pytest.mark.parametrize(
    ("frame", "seconds", "message"),
    [
        (RED / 255, 6, r"uint8 RGB \[height, width, 3\], not float64 \[1, 1, 3\]"),
        (RED[0], 6, r"not uint8 \[1, 3\]"),
        (RED[:0], 6, r"not uint8 \[0, 1, 3\]"),
        (None, 6, "not NoneType"),
        (RED, None, "number of seconds, not None"),
        (RED, float("nan"), "number of seconds, not nan"),
        (RED, 4.5, "at 4.500 s follows one at 5.000 s"),
    ],
)
def test_a_wrong_frame_is_refused_and_nothing_is_lost(stream, frame, seconds, message):
    stream.push(GREEN, 4)
    stream.push(GREEN, 5)
    with pytest.raises(UserError, match=message):
        stream.push(frame, seconds)
    assert summary(stream.close()) == [("start", "walk"), ("end", "walk")]


@pytest.mark.parametrize("delay", [0, 61, float("nan"), "3"])
def test_a_delay_out_of_range_is_refused(detector, delay):
    with pytest.raises(UserError, match=r"from 0\.5 to 60 seconds"):
        Stream(detector, MeanColour(), delay)


@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 60))
def test_pictures_are_squashed_as_pillow_does_it(height, width, side):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)[::-1]
    np.testing.assert_array_equal(squashed(image, side), transforms.resize(image, side, side))
