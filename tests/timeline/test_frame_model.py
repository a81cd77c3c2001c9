"""The model of uncut recordings, on features whose truth is known."""

import dataclasses
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels import read_labels, tables
from input_pipeline.settings import ReadingSettings
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import scoring
from rcore_jax.timeline.frames import decoding, estimation, training, viterbi
from rcore_jax.timeline.frames.context import ContextStacker
from rcore_jax.timeline.frames.examples import Example
from rcore_jax.timeline.frames.features import FrameFeatures
from rcore_jax.timeline.frames.fitting import Method
from rcore_jax.timeline.frames.stacks import Stacks
from rcore_jax.timeline.ground_truth import GroundTruth
from rcore_jax.timeline.labelled_spans import LabelledSpan, labelled_spans
from rcore_jax.timeline.segments import Action, Segment, Timeline
from tests import numbered_videos
from tests.reference import DATA

PAIRS = [*itertools.product("abc", "xyz")]
FILMED = PAIRS[:-1]
COLUMNS = "path", "start", "end", "verb", "object", "checked", "probability", "seen"


@pytest.fixture(scope="module")
def names():
    rows = [{"path": "a.mp4", "verb": verb, "object": object_} for verb, object_ in FILMED]
    return read_labels(rows).all_in("train").vocabulary


def example(seed, pairs=FILMED, pause=0):
    """The verb shows in the motion, and the object in the appearance, on a scene of its own."""
    rng, actions, rows = np.random.default_rng(seed), [], []
    for verb, object_ in [pairs[i] for _ in range(3) for i in rng.permutation(len(pairs))]:
        rows += [np.zeros(6)] * pause
        length = 2 * rng.integers(4, 9)
        actions.append(Action(len(rows) / 4, (len(rows) + length) / 4, verb, object_))
        rows += [np.isin([*"abcxyz"], [verb, object_])] * length
    steps = np.array(rows) + rng.normal(0, 0.3, (len(rows), 6))
    features = FrameFeatures(steps[::2, 3:] + rng.normal(0, 3, 3), steps[:, :3], len(rows) / 4)
    return Example(LabelledSpan(Path(f"{seed}.mp4"), 0, len(rows) / 4, actions, seed), features)


@given(st.integers(0, 999), st.integers(1, 5), st.integers(1, 2))
def test_viterbi_finds_the_likeliest_of_all_paths(seed, count, states):
    rng = np.random.default_rng(seed)
    emissions, steps = rng.normal(0, 2, (count, 2, states)), rng.uniform(3, 6, 2)
    following = rng.dirichlet([1, 1], 2)
    paths = [(emissions[0, u, p], [(u, p, True)]) for u in range(2) for p in range(states)]
    for here in emissions[1:]:
        longer = []
        for score, path in paths:
            chain, state, _ = path[-1]
            leave = states / steps[chain]
            moves = {(chain, state, False): 1 - leave}
            if state + 1 < states:
                moves[chain, state + 1, False] = leave
            else:
                moves |= {(u, 0, True): leave * following[chain, u] for u in range(2)}
            longer += [(score + np.log(p) + here[m[:2]], [*path, m]) for m, p in moves.items()]
        paths = longer
    expected = [(i, chain) for i, (chain, _, is_new) in enumerate(max(paths)[1]) if is_new]
    found = viterbi.best_path(emissions, steps, np.log(following))
    assert [(start, chain) for start, _, chain in found] == expected
    assert [stop for _, stop, _ in found] == [*(start for start, _ in expected[1:]), count]


@pytest.mark.parametrize("pause", [0, 6])
def test_it_finds_the_actions_of_new_recordings_and_nothing_by_shuffled_labels(names, pause):
    examples = [example(seed, pause=pause) for seed in range(4)]
    scores = training.fit_and_test(examples, Method(names), 2).scores
    assert min(scores["f1_50"], scores["frames"]) > 88
    assert scores["blind"]["f1_50"] < 40
    rng = np.random.default_rng(0)
    for span in [each.span for each in examples]:
        span.actions[:] = [Action(*a[:2], *FILMED[rng.integers(8)]) for a in span.actions]
    assert training.fit_and_test(examples, Method(names), 2).scores["f1_50"] < 25


@pytest.mark.parametrize("most", [300, 8])
def test_a_pair_that_was_never_filmed_is_found_if_some_are_expected(names, monkeypatch, most):
    monkeypatch.setattr(decoding, "MOST_CHAINS", most)
    examples = [example(seed) for seed in range(4)]
    model = estimation.fit(examples, names, Stacks(examples))
    new = example(9, [("a", "x"), ("b", "y"), ("c", "z")])
    span = new.span
    vectors = model.stacker.step_vectors(new.features)

    def found(share):
        path = decoding.decode(
            model, model.observations(vectors, new.steps), np.ones((4, 4), bool), share
        )
        return [pair for pair, _ in itertools.groupby(names.names(each.pair) for each in path)]

    assert found(0.2) == [pair for pair, _ in itertools.groupby(a[2:] for a in span.actions)]
    assert ("c", "z") not in found(0)


def test_a_span_holds_no_footage_of_another_split(tmp_path):
    path = numbered_videos.write(tmp_path / "a.mp4", 120)
    spans = (1, 2, "train"), (3, 4, "train"), (5, 6, "test"), (7, 8, "train")
    rows = [
        {"path": path, "start": a, "end": b, "verb": "v", "object": "o", "split": split}
        for a, b, split in spans
    ]
    labels = read_labels(rows)
    found = labelled_spans(labels, dict.fromkeys(labels.split("train"), 0))
    assert [dataclasses.astuple(s)[1:3] for s in found] == [(0, 4), (7, pytest.approx(10))]


def reviewed(folder, first, checks):
    """Labels of one video by the second, and a review of another, in which some are checked."""
    paths = [
        numbered_videos.write(folder / f"{name}.mp4", 20 * rate, rate=rate)
        for name, rate in [("a", 1), ("b", 2)]
    ]
    rows = [(paths[0], i, i + 1, verb, "o") for i, verb in enumerate(first)]
    tables.write_table(folder / "first.csv", [COLUMNS[:5], *rows])
    rows = [(paths[1], i + 5, i + 6, "v", "o", mark, 0.5, 1) for i, mark in enumerate(checks)]
    tables.write_table(folder / "review.csv", [COLUMNS, *rows])
    reading = ReadingSettings(more_labels=folder / "review.csv")
    return read_labels(folder / "first.csv", None, reading).all_in("train")


def test_footage_before_a_checked_guess_is_not_known_to_be_idle(tmp_path):
    labels = reviewed(tmp_path, "vw", [1, 0])
    *_, last = labelled_spans(labels, dict.fromkeys(labels.clips, 0))
    assert (last.path.stem, last.known) == ("b", [(5, 6)])


@pytest.mark.parametrize(("checks", "known"), [([1, 1], [(0, 20)]), ([1, 1, 0], [(5, 7)])])
def test_reviews_alone_show_idle_time_once_they_are_finished(tmp_path, checks, known, monkeypatch):
    monkeypatch.setattr(training, "fit_and_test", lambda examples, *_: examples)
    reviewed(tmp_path, "v", checks)
    labels = read_labels(tmp_path / "review.csv").all_in("train")
    [learnt] = training.train(labels, lambda _: None, None, 5)
    np.testing.assert_allclose(learnt.span.known, known)


def test_one_recording_is_cut_in_time_and_an_idle_video_is_learnt_from(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "fit_and_test", lambda examples, *_: examples)
    work = numbered_videos.write(tmp_path / "work.mp4", 20, rate=1)
    rows = [{"path": work, "start": i, "end": i + 1, "class": "v"} for i in (2, 5, 11, 14)]
    rows.append({"path": numbered_videos.write(tmp_path / "empty.mp4", 9, rate=1), "class": "idle"})
    examples = training.train(read_labels(rows).all_in("train"), lambda _: None, None, 5)
    spans = [each.span for each in examples]
    assert [(s.start, s.end, s.idle) for s in spans] == [(0, 6, []), (11, 20, []), (0, 9, [(0, 9)])]
    assert len({span.group for span in spans}) == 3


def test_a_recording_and_its_copy_are_cut_at_the_same_times(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "fit_and_test", lambda examples, *_: examples)
    work = numbered_videos.write(tmp_path / "work.mp4", 20, rate=1)
    paths = work, shutil.copy(work, tmp_path / "work (copy).mp4")
    starts = 2, 5, 8, 11, 14
    rows = [{"path": p, "start": i, "end": i + 1, "class": "v"} for p in paths for i in starts]
    examples = training.train(read_labels(rows).all_in("train"), lambda _: None, None, 5)
    first, second, *of_copy = [(e.span.start, e.span.end, e.span.group) for e in examples]
    assert of_copy == [first, second]
    assert first[2] != second[2]


def test_steps_are_stacked_alike_in_any_chunks():
    vectors = np.random.default_rng(0).normal(size=(2100, 1)).astype(np.float32)
    stacker = ContextStacker(6.0, False, np.eye(1), np.zeros(1), np.ones(1))
    stacked = np.vstack(list(stacker.stacked(vectors, range(3, 2100))))
    for step in 12, 1026, 1027, 2080:
        expected = [vectors[step, 0]]
        for near, far in (1, 3), (3, 6), (6, 10):
            expected.append(vectors[step + near : step + far].mean())
            expected.append(vectors[step - far + 1 : step - near + 1].mean())
        np.testing.assert_allclose(stacked[step - 3], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("first", "checks"), [("vw", [1, 0] * 5), (["v", "w", *["idle"] * 5], [1])]
)
def test_scattered_checks_and_idle_rows_do_not_cost_the_frame_model(
    tmp_path, first, checks, monkeypatch
):
    monkeypatch.setattr(training, "fit_and_test", lambda examples, *_: examples)
    examples = training.train(reviewed(tmp_path, first, checks), lambda _: None, None, 5)
    assert [action.verb for action in examples[0].span.actions] == ["v", "w"]


def test_a_verb_keeps_its_spelling_beside_an_object_of_the_same_letters(tmp_path):
    labels = reviewed(tmp_path, "Ow", [1])
    run = RunFolder(shutil.copytree(DATA / "stored/v4/uncut/run", tmp_path / "run"))
    run.write_vocabulary(labels.vocabulary)
    assert GroundTruth.of(labels, [], run).actions(tmp_path / "a.mp4")[0].pair == ("O", "o")


def test_a_whole_recording_is_scored_but_for_what_is_marked_as_unknown(tmp_path):
    path = numbered_videos.write(tmp_path / "a.mp4", 240, rate=1)
    run = RunFolder(DATA / "stored/v4/uncut/run")
    found = [Segment(start, start + 2, "push", "red", 1, True) for start in range(1, 240, 10)]
    rows = [{"path": path, "start": 1, "end": 3, "verb": "push", "object": "red"}]

    def scores(rows):
        return GroundTruth.of(read_labels(rows), [], run).scores([Timeline(path, found, 240)])

    whole = scores(rows)
    assert (whole["f1_50"], whole["seconds"]) == pytest.approx((200 / 25, 240))
    assert whole["frames"] == pytest.approx(100 * (240 - 23 * 2) / 240)
    part = scores([*rows, {"path": path, "start": 40, "end": 240, "verb": "unknown"}])
    assert (part["f1_50"], part["seconds"], part["unknown_seconds"]) == (40, 40, 200)
    *_, extent = scoring.lines(part)
    assert extent == "40 s of footage were scored, and 200 s that are not labelled were not."
    nothing = scores([{"path": path, "label": "idle"}])
    assert (nothing["f1_50"], nothing["frames"]) == pytest.approx((0, 80))
