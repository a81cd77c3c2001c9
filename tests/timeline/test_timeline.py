"""`rcore timeline`, `--reject` and the confidence, with trained models."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import rcore_jax
from benchmarks import recordings
from input_pipeline.labels import read_labels
from rcore_jax.inference import inputs, training_statistics
from rcore_jax.inference.idle import IdleDetector
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import scoring
from rcore_jax.timeline.ground_truth import GroundTruth
from rcore_jax.timeline.labelled_spans import LabelledSpan
from rcore_jax.timeline.segments import Action
from rcore_jax.timeline.windows.scorer import ClassifierScorer
from tests import commands, numbered_videos
from tests.timeline.reviews import guesses_in

PAIRS = [("move left", "red ball"), ("grow", "blue cone"), ("move right", "green box")] * 2


@pytest.fixture(scope="module")
def predictor(small_run):
    return rcore_jax.Predictor(small_run)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "long.mp4"
    return path, recordings.rendered(path, PAIRS, "empty", 0)


@pytest.fixture(autouse=True)
def _hear_notes(caplog):
    caplog.set_level(logging.INFO, "rcore_jax")


def assert_as_predicted(predictor, path):
    """A window as long as the video holds the very frames that `predict` takes."""
    [segment], best = (
        predictor.timeline(path, window=4 / 3, keep_idle=True),
        predictor.predict(path)[0],
    )
    assert (segment.start, segment.end) == (0, 1.333)
    assert (segment.verb, segment.object, segment.seen) == (best.verb, best.object, best.seen)
    assert segment.probability == pytest.approx(best.confidence or best.probability, abs=1e-4)


def shares_frames(predictor):
    return ClassifierScorer(predictor._classifier).shares_frames


def test_shared_frames_give_what_predict_gives(predictor, small_set, tmp_path):
    path = numbered_videos.write(tmp_path / "a.mp4", 8, rate=6)
    assert_as_predicted(predictor, path)
    assert shares_frames(predictor)


def test_frames_are_not_shared_where_adapters_attend_across_them(clip_run, tmp_path):
    predictor = rcore_jax.Predictor(clip_run)
    assert_as_predicted(predictor, numbered_videos.write(tmp_path / "a.mp4", 8, rate=6))
    assert not shares_frames(predictor)


def test_the_command_finds_the_actions_and_leaves_the_pauses(
    predictor, small_run, recording, tmp_path, capsys
):
    (path, truth), out = recording, tmp_path / "out"
    black = numbered_videos.write(
        tmp_path / "black.mp4", 60, draw=lambda *_: np.zeros((48, 96, 3), np.uint8)
    )
    words = "timeline", f"--model={small_run}", "--json", f"--out={out}", "gone.mp4", path, black
    assert "1 of 3 videos" in commands.refusal(*words)
    printed = capsys.readouterr()
    gone, long, nothing = json.loads(printed.out)
    assert "no such video" in gone["error"]
    assert nothing == {"path": str(black), "segments": []}
    assert long == {"path": str(path), "segments": [vars(s) for s in predictor.timeline(path)]}
    assert [*long["segments"][0]] == ["start", "end", "verb", "object", "probability", "seen"]
    found = [Action(*[*s.values()][:4]) for s in long["segments"]]
    times, true_times = ([Action(*a[:2], "", "") for a in each] for each in (found, truth))
    assert scoring.figures([(LabelledSpan(path, 0, 99, true_times), times)])["f1_50"] > 80
    assert "1.33 s long, like the training clips" in printed.err
    assert "by distance to the training clips" in printed.err
    clips = guesses_in(out / "timeline.csv")
    assert [(*c.source.span, c.verb, c.object) for c in clips] == found


def test_predict_points_to_it_and_can_reject(small_run, small_set, recording, tmp_path, capsys):
    bars, clip = numbered_videos.write(tmp_path / "bars.mp4", 16), small_set.with_name("1.mp4")
    commands.call("predict", f"--model={small_run}", "--reject", bars, clip, recording[0])
    printed = capsys.readouterr()
    assert printed.out.startswith(f"{bars}\n  none of these\n{clip}\n")
    assert printed.err.count("rcore timeline") == 1
    assert f"rcore timeline --model={small_run} {recording[0]}" in printed.err


def test_an_interruption_keeps_the_finished_videos(small_run, recording, tmp_path, monkeypatch):
    from input_pipeline.video.recording import Recording

    real, second = Recording.pictures, shutil.copy(recording[0], tmp_path / "second.mp4")

    def interrupted(self, *arguments):
        yield from real(self, *arguments)
        if self.path == second:
            raise KeyboardInterrupt

    monkeypatch.setattr(Recording, "pictures", interrupted)
    with pytest.raises(SystemExit, match="130"):
        commands.call(
            "timeline", f"--model={small_run}", f"--out={tmp_path}/o", recording[0], second
        )
    names = {file.name for file in (tmp_path / "o").glob("[!.]*")}
    assert names == {
        "timeline.csv",
        "long.eaf",
        "long.html",
        "long.vtt",
        "index.html",
        "summary.csv",
    }


def test_the_confidence_is_the_softmax_at_the_runs_temperature(
    small_run, small_set, tmp_path, capsys
):
    folder, metrics = shutil.copytree(small_run, tmp_path / "run"), commands.metrics(small_run)
    metrics["probabilities"]["temperature"] = 0.25
    # Where `rcore evaluate` leaves it, since the run's own results have none.
    (folder / "evaluation-test").mkdir()
    (folder / "evaluation-test/metrics.json").write_text(json.dumps(metrics))
    found = rcore_jax.Predictor(folder).predict(small_set.with_name("1.mp4"), 9)
    scores = np.array([p.score for p in found])
    assert [p.confidence for p in found] == pytest.approx(softmax(56 * scores))
    assert [p.probability for p in found] == pytest.approx(softmax(14 * scores))
    commands.call("predict", f"--model={folder}", small_set.with_name("1.mp4"))
    assert (
        f"{found[0].probability:.1%}  (confidence {found[0].confidence:6.1%})"
        in capsys.readouterr().out
    )


def test_a_run_that_stored_nothing_measures_its_clips_once(small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")
    (folder / "known_footage.safetensors").unlink()
    rcore_jax.Predictor(folder, reject=True)
    ours, theirs = (training_statistics.read(RunFolder(run)) for run in (folder, small_run))
    assert ours.durations == theirs.durations == pytest.approx([16 / 12] * 3, abs=1e-3)
    np.testing.assert_allclose(ours.idle_detector.actions, theirs.idle_detector.actions, atol=1e-3)


def test_a_run_of_the_first_release_says_what_it_assumes(recording, tmp_path, caplog, monkeypatch):
    # Its cache is a relative path.
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(Path(__file__).parents[1] / "data/stored/v1/run", tmp_path / "run")
    assert rcore_jax.Predictor(folder).timeline(recording[0])
    for words in "That is assumed", "Only a still picture", "no temperature":
        assert words in caplog.text
    with pytest.raises(rcore_jax.UserError, match="cannot reject"):
        rcore_jax.Predictor(folder, reject=True)


def test_gaps_lie_between_training_segments_and_under_no_label(recording):
    spans = [(1, 2, "train"), (1.5, 3, "train"), (5, 6, "train"), (6.2, 7, "train")]
    spans += [(9, 10, "test"), (12, 13, "train")]
    rows = [
        {"path": recording[0], "start": a, "end": b, "verb": "v", "object": "o", "split": split}
        for a, b, split in spans
    ]
    assert [c.source.span for c in training_statistics.gap_clips(read_labels(rows), 1.0)] == [
        (3, 4),
        (4, 5),
    ]


def test_idle_is_learnt_from_gaps_and_from_rows(predictor, small_run, recording, tmp_path):
    (path, truth), run = recording, RunFolder(shutil.copytree(small_run, tmp_path / "run"))
    rows = [action._asdict() | {"path": path, "split": "train"} for action in truth]
    rows.append(rows[0] | {"start": 0, "end": truth[0].start, "verb": "Idle", "object": "idle"})
    known = training_statistics.measure(
        run,
        read_labels(rows),
        predictor._classifier.weights,
        inputs.of(run.config.data, run.config.train),
    )
    assert known.gap_count >= 5
    assert f"segments ({known.gap_count} examples) and idle rows (1 example)" in known.idle_method()
    assert training_statistics.read(run).idle_method() == known.idle_method()
    rejecting = rcore_jax.Predictor(run.path, reject=True)
    assert rejecting.predict(path, start=truth[0].start, end=truth[0].end)
    assert not rejecting.predict(path, start=truth[0].end, end=truth[1].start)

    run.note(timeline={"left_out_seconds": 5.0})
    reader = inputs.of(run.config.data, run.config.train)
    weights = predictor._classifier.weights
    wary = training_statistics.measure(run, read_labels(rows), weights, reader)
    assert (wary.gap_count, wary.idle_row_count) == (0, 1)


def test_unknown_footage_gives_no_idle_example(recording):
    spans = [(1, 2, "v"), (3, 4, "unknown"), (6, 7, "v"), (8, 9, "v")]
    rows = [{"path": recording[0], "start": a, "end": b, "class": name} for a, b, name in spans]
    gaps = training_statistics.gap_clips(read_labels(rows).all_in("train"), 1.0)
    assert [clip.source.span for clip in gaps] == [(7, 8)]


def test_scores_on_a_copy_of_a_training_video_are_flagged(small_run, tmp_path):
    run = RunFolder(small_run)
    clip = run.trained_clips()[0].clip
    copy = Path(shutil.copy(clip.source.path, tmp_path))
    labels = read_labels([{"path": copy, "verb": clip.verb, "object": clip.object}])
    assert GroundTruth.of(labels, [], run).trained_on == {copy}


def test_idle_examples_catch_what_distance_cannot_and_wrong_ones_cost_little():
    rng = np.random.default_rng(0)

    def drawn(count, shift=0.0):
        return rng.normal(size=(count, 40)) * np.r_[0.3, 0.3, [1] * 38] + shift * (
            np.arange(40) < 2
        )

    def kept(idle, clips):
        return np.mean(
            IdleDetector.fit(actions, idle, np.eye(300, dtype=bool)).action_scores(clips) >= 0.5
        )

    actions, new, pauses = drawn(300), drawn(500), drawn(500, 0.9)
    assert kept(drawn(0), new) > 0.93
    assert kept(drawn(0), drawn(500) * 2) < 0.05
    assert kept(drawn(0), pauses) > 0.6
    assert kept(drawn(100, 0.9), pauses) < 0.2
    assert min(kept(drawn(100, 0.9), new), kept(drawn(100), new)) > 0.88


def test_a_timeline_trains_a_quick_model_whose_timeline_agrees_with_predict(
    small_run, light_fields, recording, tmp_path
):
    commands.call("timeline", f"--model={small_run}", f"--out={tmp_path}", recording[0])
    header, *rows = (tmp_path / "timeline.csv").read_text().splitlines()
    corrected = [
        row.replace(",".join(row.split(",")[3:5]), ",".join(PAIRS[number % 3]))[:-1] + "1"
        for number, row in enumerate(rows)
    ]
    (tmp_path / "timeline.csv").write_text("\n".join([header, *corrected]))
    fields = light_fields | {"data.labels": tmp_path / "timeline.csv"}
    commands.call(*commands.training(tmp_path / "next", fields, "quick:light"))
    predictor = rcore_jax.Predictor(tmp_path / "next")
    assert predictor._classifier.statistics.gap_count >= 5
    assert_as_predicted(predictor, numbered_videos.write(tmp_path / "a.mp4", 8, rate=6))
    assert shares_frames(predictor)
