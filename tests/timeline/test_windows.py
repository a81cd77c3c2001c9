"""Streaming, windows and merging, with no model."""

import itertools
import types

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline import video
from input_pipeline.clips import Source
from input_pipeline.settings import DataSettings
from input_pipeline.video import transforms
from input_pipeline.video.recording import Recording
from rcore_jax.timeline.segments import Detection
from rcore_jax.timeline.windows import tiling
from rcore_jax.timeline.windows.candidates import Candidates, WindowPlan
from rcore_jax.timeline.windows.scanning import Answers, scan
from tests import numbered_videos

WHOLE = DataSettings(resolution=48, framing="whole")
UNEVEN = np.cumsum([0, *[1, 1, 5, 2] * 10]).tolist()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("uneven.mkv", {"ticks": UNEVEN}),
        ("stored_order.avi", {}),
        ("late.ts", {"ticks": list(range(24, 64))}),
    ],
)
def test_a_picture_is_the_frame_that_a_segment_there_would_show(tmp_path, name, options):
    path = numbered_videos.write(tmp_path / name, 40, **options)
    recording, step = Recording.open(path), 0.37
    found = numbered_videos.indices(list(recording.pictures(step, WHOLE)))
    middles = (np.arange(len(found)) + 0.5) * step
    shown = [video.read_frames(Source(path, t, t + 1e-4), 1, 48)[0] for t in middles]
    assert found == numbered_videos.indices(shown)
    assert len(found) == round(recording.seconds / step)
    assert recording.seconds == pytest.approx(89 / 12 if name == "uneven.mkv" else 40 / 12, 0.02)


def test_a_bare_stream_and_a_single_frame_have_pictures(tmp_path):
    bare = Recording.open(numbered_videos.write(tmp_path / "bare.h264", 12))
    assert numbered_videos.indices(list(bare.pictures(3 * bare.frame_seconds, WHOLE))) == [
        1,
        4,
        7,
        10,
    ]
    assert (
        len(list(Recording.open(numbered_videos.write(tmp_path / "1.mp4", 1)).pictures(9, WHOLE)))
        == 1
    )


@given(
    count=st.integers(1, 40),
    lengths=st.sets(st.integers(1, 12), min_size=1, max_size=3),
    at_once=st.tuples(st.integers(1, 7), st.integers(1, 7)),
)
def test_each_window_gets_its_own_pictures_and_each_is_encoded_once(count, lengths, at_once):
    calls = []

    def encode(pictures):
        calls.append(pictures[:, 0, 0, 0].tolist())
        return {"number": pictures[:, 0, 0, 0].astype(int)}

    def classify(windows):
        assert len(windows["number"]) <= at_once[1]
        code = windows["number"] @ [1, 100, 10_000]
        return Answers(code, np.ones(len(code)), np.ones(len(code)))

    def indices(length):
        return transforms.frame_indices(length, 3)

    pictures = [np.full((4, 4, 3), number, np.uint8) for number in range(count)]
    windows = Candidates.of(pictures, WindowPlan(0.1, tuple(sorted(lengths))), keep_still=True)
    scorer = types.SimpleNamespace(
        encode=encode,
        classify=classify,
        frame_indices=indices,
        pictures_at_once=at_once[0],
        windows_at_once=at_once[1],
    )
    answers = scan(pictures, windows.spans, scorer)
    expected = {(a, a + length) for length in lengths for a in range(count - length + 1)}
    # Two pictures that differ are two shots.
    if count != 2:
        assert sorted(map(tuple, windows.spans.tolist())) == sorted(expected or {(0, count)})
    codes = [(start + indices(stop - start)) @ [1, 100, 10_000] for start, stop in windows.spans]
    assert answers.pair.tolist() == codes
    numbers = list(range(count))
    assert calls == [numbers[first : first + at_once[0]] for first in numbers[:: at_once[0]]]


def test_a_slow_model_sees_each_shot_once():
    rng, edges = np.random.default_rng(0), [0, 7, 18, 23, 32]
    pictures = [
        (rng.integers(30, size=(32, 32, 3)) + 200 * (shot % 2)).astype(np.uint8)
        for shot, length in enumerate(np.diff(edges))
        for _ in range(length)
    ]
    windows = Candidates.of(pictures, WindowPlan(0.1, (6, 10)), keep_still=False)
    chosen = windows.spans[tiling.shortlist(windows, 2)]
    assert [*map(tuple, chosen)] == [*itertools.pairwise(edges)]


def test_windows_follow_the_clips_lengths_within_reason():
    assert WindowPlan.of([1, 2, 4], 4, 1 / 30) == WindowPlan(0.25, (4, 8, 16))
    assert WindowPlan.of([0.01, 2, 900], 16, 1 / 30) == WindowPlan(0.125, (5, 16, 48))
    assert WindowPlan.of([2], 16, 1.0) == WindowPlan(1.0, (2,))


def found(*rows, changes=None):
    start, stop, pair, probability, action = map(np.array, zip(*rows, strict=True))
    spans, answers = np.column_stack([start, stop]), Answers(pair, probability, action)
    changes = np.ones(stop.max()) if changes is None else changes
    windows = Candidates(spans, np.ones(len(rows)), changes, np.zeros(0, int))
    return tiling.detections(windows, answers, keep_idle=False)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 6), st.floats(0, 1)), max_size=7))
def test_the_best_path_is_the_best_of_all_sets_that_do_not_overlap(rows):
    spans = np.array([(a, a + n) for a, n, _ in rows], int).reshape(-1, 2)

    def gain(chosen):
        covered = [i for k in chosen for i in range(*spans[k])]
        return sum(rows[k][1] * rows[k][2] for k in chosen) * (len({*covered}) == len(covered))

    sets = (c for n in range(len(rows) + 1) for c in itertools.combinations(range(len(rows)), n))
    path = tiling.best_path(spans, np.array([row[2] for row in rows]))
    assert gain(path) == pytest.approx(max(map(gain, sets)))


def test_neighbours_meet_where_most_changes_and_merge_unless_a_pause_or_a_cut_parts_them():
    cut = np.where(np.arange(19) == 9, 10.0, 1)
    assert found((0, 8, 1, 0.6, 1), (4, 12, 2, 0.7, 1), (11, 19, 3, 0.5, 1), changes=cut) == [
        Detection(0, 9, 1, 0.6),
        Detection(9, 19, 3, 0.5),
    ]
    twice = (0, 8, 1, 1.0, 1), (10, 18, 1, 0.5, 1)
    assert found(*twice, (5, 13, 1, 0.1, 1)) == [Detection(0, 18, 1, pytest.approx(0.75, abs=0.03))]
    assert len(found(*twice, (5, 13, 1, 0.1, 1), changes=cut)) == 2
    assert len(found(*twice, (5, 13, 1, 0.1, 0))) == 2
    assert found((0, 8, 1, 1.0, 0.4)) == []


@given(
    st.lists(
        st.tuples(*(st.integers(*r) for r in [(0, 30), (1, 9), (0, 2)]), *[st.floats(0, 1)] * 2),
        min_size=1,
    )
)
def test_segments_are_in_order_and_only_where_an_action_was_seen(rows):
    result = found(*[(start, start + length, *rest) for start, length, *rest in rows])
    active = {
        i for start, n, _, _, action in rows if action >= 0.5 for i in range(start, start + n)
    }
    assert all(a.stop <= b.start for a, b in itertools.pairwise(result))
    assert all(s.start < s.stop and set(range(s.start, s.stop)) <= active for s in result)
    assert bool(result) == bool(active)


def test_a_long_action_is_one_segment():
    [long] = found(*[(i, i + 8, 1, 0.5, 0.7 + i / 200) for i in range(41)])
    assert long.start < 6 < 42 < long.stop


def test_a_window_that_frames_an_action_beats_two_that_each_hold_half():
    assert found((0, 8, 2, 1.0, 0.8), (4, 12, 1, 0.9, 1), (8, 16, 2, 1.0, 0.8)) == [
        Detection(4, 12, 1, 0.9)
    ]


@pytest.mark.parametrize(
    ("greys", "side", "is_still"),
    [
        ([0, 50, 50, 53, 50, 52, 50, 90], 64, True),
        ([0, 0, 0, 0, 90, 90, 90, 90], 64, True),
        ([0, 0, 0, 0, 90, 90, 90, 90], 4, False),
        ([0, 4, 8, 12, 16, 20, 24, 28], 64, False),
    ],
    ids=["noise", "a cut", "a small jump", "a slow change"],
)
def test_what_counts_as_still(greys, side, is_still):
    pictures = np.zeros((8, 64, 64, 3), np.uint8)
    pictures[:, :side, :side] = np.reshape(greys, (8, 1, 1, 1))
    assert len(Candidates.of(pictures, WindowPlan(0.1, (8,)), keep_still=False).spans) != is_still
