"""From labelled recordings to a scored timeline, a correction, and the next model."""

import json
import re

import numpy as np
import pytest

import rcore_jax
from input_pipeline.labels import read_labels, tables
from input_pipeline.video.recording import Recording
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline import held_out
from tests import commands, numbered_videos
from tests.report.test_pages import browser as browser
from tests.timeline.pages import pick, rows_in, saved, saved_rows, typed
from tests.timeline.pages import shared_tab as shared_tab
from tests.timeline.pages import tab as tab

WAYS = {"push": (0, 2), "pull": (0, -2), "lift": (-2, 0)}
COLOURS = {"red": (1, 0.3, 0.3), "blue": (0.3, 0.3, 1)}
HEADER = "path", "start", "end", "verb", "object"


def record(path, seed, rest_seconds=0):
    """Every pair once, and then a rest: a texture in the object's colour moves the verb's way."""
    rng, frames, rows = np.random.default_rng(seed), [], []
    texture = rng.integers(60, 256, (8, 8, 1)).repeat(6, 0).repeat(6, 1)
    for verb, colour in rng.permutation([(v, c) for v in WAYS for c in COLOURS]).tolist():
        start = len(frames)
        for _ in range(rng.integers(16, 28)):
            texture = np.roll(texture, WAYS[verb], (0, 1))
            frames.append((texture * COLOURS[colour]).astype(np.uint8))
        rows.append((path.name, start / 8, len(frames) / 8, verb, colour))
    frames += [frames[-1]] * (8 * rest_seconds)
    numbered_videos.write(
        path, len(frames), "libvpx", 8, size=(48, 48), draw=lambda i, *_: frames[i]
    )
    return rows


@pytest.fixture(scope="module")
def folder(once, light_fields):
    def fill(folder):
        rows = [row for seed in range(5) for row in record(folder / f"{seed}.webm", seed)]
        tables.write_table(folder / "first.csv", [HEADER, *rows[:-6]])
        tables.write_table(folder / "new.csv", [HEADER, *rows[-6:]])
        fields = light_fields | {"data.labels": folder / "first.csv"}
        commands.call(*commands.training(folder / "run", fields, "quick:light"))

    return once("uncut", fill)


def test_training_reports_the_timeline_on_held_out_recordings(folder):
    scores = commands.metrics(folder / "run")["timeline"]
    assert (scores["videos"], scores["segments"], scores["folds"]) == (4, 24, 4)
    assert scores["f1_50"] > 80 > 60 > scores["blind"]["f1_50"]
    found = scores["overall"]["found"]
    assert f"it found {found} of 24 actions" in (folder / "run/report.html").read_text()
    outcomes = [event.outcome for event in held_out.read(RunFolder(folder / "run")).events]
    assert (outcomes.count("found"), outcomes.count("missed")) == (found, 24 - found)
    assert all(action["curve"] for action in scores["actions"])


def test_without_a_frame_model_timelines_go_by_windows(folder, light_fields, tmp_path, capsys):
    fields = light_fields | {"data.labels": folder / "first.csv", "timeline.frame_model": False}
    commands.call(*commands.training(tmp_path, fields, "quick:light"))
    assert "timeline" not in commands.metrics(tmp_path)
    commands.call("timeline", f"--model={tmp_path}", folder / "4.webm")
    assert "like the training clips" in capsys.readouterr().err


def test_the_command_scores_a_new_recording_and_then_decodes_it_no_more(
    folder, capsys, monkeypatch
):
    words = "timeline", f"--model={folder}/run", "--json"
    commands.call(*words, f"--labels={folder}/new.csv")
    answer = json.loads(capsys.readouterr().out)
    assert min(answer["scores"]["f1_50"], answer["scores"]["frames"]) > 80
    monkeypatch.delattr(Recording, "pictures")
    found = rcore_jax.Predictor(folder / "run").timeline(folder / "4.webm")
    assert [*map(vars, found)] == answer["videos"][0]["segments"]
    commands.call(*words, folder / "4.webm", "--verbs", "push", "pull", "--objects", "red")
    [video] = json.loads(capsys.readouterr().out)
    assert {(s["verb"], s["object"]) for s in video["segments"]} == {
        ("push", "red"),
        ("pull", "red"),
    }
    commands.call(*words[:2], f"--labels={folder}/first.csv")
    printed = capsys.readouterr()
    assert "too kind: the model trained on 4 of the videos" in printed.err
    assert printed.out.endswith("too kind: the model trained on 4 of the videos.\n")
    assert "Without the video" in printed.out
    assert re.search(r"All actions +2\d of 24 +\d+% \(\d+ to \d+\)", printed.out)


def test_a_sensitivity_acts_alike_in_the_command_and_in_the_predictor(folder, capsys):
    video = folder / "4.webm"
    flags = "--sensitivity=push=-1000", "--sensitivity=Lift red=-1000"
    commands.call("timeline", f"--model={folder}/run", "--json", video, *flags)
    printed = capsys.readouterr()
    assert "A sensitivity was given" in printed.err
    [answer] = json.loads(printed.out)
    predictor = rcore_jax.Predictor(folder / "run")
    tuned = predictor.timeline(video, sensitivity={"push": -1000, "lift · red": -1000})
    assert [vars(segment) for segment in tuned] == answer["segments"]
    before = {(segment.verb, segment.object) for segment in predictor.timeline(video)}
    lost = before - {(segment.verb, segment.object) for segment in tuned}
    assert lost == {("push", "red"), ("push", "blue"), ("lift", "red")}


def test_a_correction_in_the_page_is_trained_on_with_the_first_labels(
    folder, light_fields, tab, tmp_path
):
    video = tmp_path / "new.webm"
    *_, (_path, _start, rest_start, _verb, _colour) = record(video, seed=4, rest_seconds=6)
    commands.call("timeline", f"--model={folder}/run", f"--out={tmp_path}/review", video)
    tab.goto((tmp_path / "review/new.html").as_uri())
    guesses = saved_rows(tab)
    # The first model has never seen a rest, and takes it for work.
    assert guesses[-1].end > rest_start + 5

    pick(tab, 1)
    typed(tab, "verb", "twist")
    for index, guess in reversed(list(enumerate(guesses))):
        if guess.start > rest_start - 1:
            pick(tab, index)
            tab.click("#delete")
        elif guess.end > rest_start:
            pick(tab, index)
            typed(tab, "end", str(rest_start))
    tab.click("#watched")
    tab.click("#whole-video")
    tab.click("#nothing-more")
    table = saved(tab, tmp_path / "review")
    rows = rows_in(table.read_text(encoding="utf-8"))
    corrected = [row for row in rows if row.checked and row.label != "idle"]
    assert 0 < len(corrected) < 6

    fields = light_fields | {"data.labels": folder / "first.csv"}
    more = f"--config.data.labels={tmp_path}/review"
    commands.call(*commands.training(tmp_path / "next", fields, "quick:light"), more)
    run = RunFolder(tmp_path / "next")
    assert run.vocabulary.train_counts.sum() == 24 + len(corrected)
    found = rcore_jax.Predictor(run.path).timeline(video)
    [twist] = [segment for segment in found if segment.verb == "twist"]
    assert (twist.start, twist.end) == pytest.approx((guesses[1].start, guesses[1].end), abs=1)
    assert found[-1].end == pytest.approx(rest_start, abs=1)


def test_segments_of_one_file_are_one_recording(folder, tmp_path, capsys):
    commands.call("split", f"--labels={folder}/first.csv", f"--out={tmp_path}/split.csv")
    clips = read_labels(tmp_path / "split.csv").clips
    assert len({(c.source.path, c.split) for c in clips}) == len({c.source.path for c in clips})
    rows = [(folder / "0.webm", i, i + 1, "a", "b", s) for i, s in enumerate(["train", "test"])]
    tables.write_table(tmp_path / "leaky.csv", [(*HEADER, "split"), *rows])
    capsys.readouterr()
    commands.call("audit", f"--labels={tmp_path}/leaky.csv")
    assert "No leaks" not in capsys.readouterr().out
