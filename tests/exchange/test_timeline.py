"""An export's timeline model, made from one that a release stored, and run without rcore-jax."""

import dataclasses
import json
import re
import shutil
import sys

import pytest

import rcore_jax
from input_pipeline.video.playback import Playback
from rcore_jax.exchange import onnx_graph, timeline_card
from rcore_jax.exchange.timeline_export import TimelineExport
from rcore_jax.runs.folder import RunFolder
from tests import commands, numbered_videos
from tests.timeline.test_stored import STORED, assert_as_stored

VIDEO = STORED / "new.webm"
SENSITIVITY = {"push red": -300.0}
# All that an interpreter has with no more than the four libraries installed.
ALONE = """
import sys

class Absent:
    def find_spec(name, path, target=None):
        present = sys.stdlib_module_names | {"av", "cv2", "numpy", "onnxruntime", "rcore_timeline"}
        if name.partition(".")[0] not in present and not name.startswith("_"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
"""
PROGRAM = """
import dataclasses, json, runpy, cv2, rcore_timeline

model = rcore_timeline.load(threads=1)
cases = {
    "plain": model.timeline("recording.mp4", sensitivity={}),
    "keep_idle": model.timeline("recording.mp4", keep_idle=True, sensitivity={}),
    "exported": model.timeline("recording.mp4"),
    "awkward": model.timeline("awkward.mp4", keep_idle=True),
}
print(json.dumps(cases, default=dataclasses.asdict), end="\\f")
sys.argv = ["", "recording.mp4", "--delay=3", "--threads=1"]
runpy.run_module("rcore_timeline", run_name="__main__")

print(end="\\f")
exec(open("video.py").read())
print(end="\\f")
import itertools, time
time.monotonic = itertools.count(0, 1 / 8).__next__
cv2.VideoCapture = lambda number, open_=cv2.VideoCapture: open_("recording.mp4")
exec(open("camera.py").read())
"""


@pytest.fixture(scope="module")
def folder(once):
    """A run on a player's clock, its export, and what the export's folder alone printed."""

    def fill(folder):
        run = shutil.copytree(STORED / "run", folder / "run")
        manifest = json.loads((run / "config.json").read_text())
        manifest["config"]["data"] |= {"cache": str(folder / "cache"), "time_zero": "player"}
        (run / "config.json").write_text(json.dumps(manifest))
        commands.call(*export(folder, folder / "out"), "--sensitivity=push red=-300")

        device = folder / "device"
        shutil.copytree(folder / "out/rcore_timeline", device / "rcore_timeline")
        shutil.copy(VIDEO, device / "recording.mp4")
        frames = [frame for frame, _ in Playback.open(VIDEO).frames()]
        # It is turned, begins after its sound, and has dropped frames.
        ticks = [6 + index + index // 5 for index in range(60)]
        awkward = {"ticks": ticks, "rotation": 90, "sound": True, "size": (48, 48), "rate": 8}
        numbered_videos.write(device / "awkward.mp4", 60, draw=lambda i, *_: frames[i], **awkward)
        video, camera, *_ = re.findall("```python(.*?)```", card_of(folder / "out"), re.DOTALL)
        (device / "video.py").write_text(video)
        (device / "camera.py").write_text(camera)
        (folder / "printed").write_text(commands.python(ALONE + PROGRAM, cwd=device))

    return once("timeline_export", fill)


@pytest.fixture(scope="module")
def predictor(folder):
    return rcore_jax.Predictor(folder / "run")


def export(folder, out):
    return "export", f"--model={folder / 'run'}", f"--out={out}"


def card_of(out):
    return (out / "README.md").read_text()


def printed(folder):
    return (folder / "printed").read_text().split("\f")


def nearly(segments):
    return [pytest.approx(dataclasses.asdict(segment), abs=2e-3) for segment in segments]


def events_of(predictor, delay):
    stream = predictor.stream(delay=delay, sensitivity=SENSITIVITY)
    events = []
    for frame, seconds in Playback.open(VIDEO).frames():
        events += stream.push(frame, seconds)
    return events + stream.close()


def test_with_four_libraries_it_finds_the_segments_of_the_run(folder, predictor):
    found = json.loads(printed(folder)[0])
    assert_as_stored({case: found[case] for case in ("plain", "keep_idle")})
    assert found["exported"] == nearly(predictor.timeline(VIDEO, sensitivity=SENSITIVITY))
    assert found["exported"] != found["plain"]
    awkward = folder / "device/awkward.mp4"
    expected = predictor.timeline(awkward, keep_idle=True, sensitivity=SENSITIVITY)
    assert found["awkward"] == nearly(expected)
    assert expected[0].start > 0.5


def test_its_stream_tells_what_the_predictors_does(folder, predictor):
    found = [json.loads(line) for line in printed(folder)[1].splitlines()]
    expected = events_of(predictor, delay=3)
    assert [event["kind"] for event in found] == [event.kind for event in expected]
    assert [event["segment"] for event in found] == nearly(event.segment for event in expected)
    pairs = {(event.segment.verb, event.segment.object) for event in expected}
    assert len(pairs) > 2
    assert ("push", "red") not in pairs


def test_the_card_leads_with_the_detector_and_its_examples_run(folder, predictor):
    text = card_of(folder / "out")
    scores = commands.metrics(folder / "run")["timeline"]
    detector, classifier = text.split("# The classifier of clips")
    assert f"in common, is {scores['f1_50']:.0f}, and" in detector
    assert detector.index("has a sensitivity") < detector.index("In new recordings")
    assert "**In new recordings" not in detector
    assert "It is not for uncut video" in classifier

    _, _, of_video, of_camera = printed(folder)
    segments = predictor.timeline(VIDEO, sensitivity=SENSITIVITY)
    assert of_video.splitlines() == [f"{s.start} {s.end} {s.verb} {s.object}" for s in segments]
    told = re.findall(r"(\w+) Segment\(.*verb='(\w+)'", of_camera)
    assert told == [(event.kind, event.segment.verb) for event in events_of(predictor, delay=4)]


def test_the_card_gives_the_figures_at_the_exported_sensitivity(folder, monkeypatch):
    run = RunFolder(folder / "run")
    timeline = TimelineExport.of(run, True, None, {"push": 2, "lift red": 2.5})
    counts = {"labelled": 4, "found": 1, "missed": 3, "false_alarms": 0, "confused_with": []}
    rates = {"recall": 25, "recall_interval": None, "false_alarms_per_hour": 0}
    overall = counts | rates | {"false_alarms_per_hour_interval": None}
    curve = [
        {"sensitivity": value, "found": value + 1, "false_alarms": 6, "seconds": 450}
        for value in (0, 2)
    ]
    actions = [
        overall | {"verb": verb, "object": "red", "curve": curve}
        for verb in ("lift", "pull", "push")
    ]
    scores = run.manifest.timeline | {"actions": actions, "overall": overall, "seconds": 1800}
    scores["recordings"] = 1
    monkeypatch.setattr(RunFolder, "manifest", run.manifest.updated(timeline=scores))
    tuned, untuned = timeline_card.render(RunFolder(run.path), timeline).split("## Before it was")
    assert "There are no intervals" in untuned
    assert "| pull · red | 1 of 4 | 25% | 0 | 0 |" in untuned
    assert re.findall(r"^\| (.* · .*) \|$", tuned, re.MULTILINE) == [
        "lift · red | 2.5 | not measured |  | ",
        "push · red | 2 | 3 of 4 | 12 | 25%",
    ]


def test_without_the_extra_it_is_left_out_aloud_and_an_earlier_one_stays(
    folder, tmp_path, monkeypatch, capsys
):
    unwanted = commands.refusal(*export(folder, folder / "out"), "--no_timeline")
    assert "left out, as --no_timeline asks" in unwanted
    monkeypatch.setitem(sys.modules, "torch", None)
    commands.call(*export(folder, tmp_path))
    for text in capsys.readouterr().out, card_of(tmp_path):
        assert "timeline model was left out, since it needs the `onnx` extra" in text
    assert not (tmp_path / "rcore_timeline").exists()
    assert "pip install" in commands.refusal(*export(folder, tmp_path), "--sensitivity=push=1")
    assert "would be out of date" in commands.refusal(*export(folder, folder / "out"))


def test_an_export_is_renewed_only_if_nothing_is_lost_and_it_agrees_with_jax(
    folder, tmp_path, monkeypatch
):
    out = shutil.copytree(folder / "out", tmp_path / "out")
    (out / "rcore_timeline/alarm.py").touch()
    assert "move alarm.py out of it" in commands.refusal(*export(folder, out))
    (out / "rcore_timeline/alarm.py").unlink()
    assert "'fall'" in commands.refusal(*export(folder, out), "--sensitivity=fall=1")

    earlier = folder / "out/rcore_timeline/appearance.onnx"
    monkeypatch.setattr(onnx_graph, "write_module", lambda *given: shutil.copy(earlier, given[-1]))
    commands.call(*export(folder, out), "--new_share=0.6")
    settings = (out / "rcore_timeline/timeline.json").read_text()
    assert (json.loads(settings)["new_share"], json.loads(settings)["sensitivity"]) == (0.6, {})

    monkeypatch.setattr("rcore_jax.timeline.frames.encoder.jax.image.resize", corner)
    assert "timeline model's scores differ from JAX's" in commands.refusal(*export(folder, out))
    assert (out / "rcore_timeline/timeline.json").read_text() == settings


def corner(grid, shape, method):
    return grid[:, :1, :1].repeat(shape[1], 1).repeat(shape[2], 2)


def test_a_model_of_cut_clips_says_that_it_has_none(small_run):
    assert (
        "has no timeline model" in TimelineExport.of(RunFolder(small_run), True, None, {}).absence
    )
    with pytest.raises(rcore_jax.UserError, match="A stream needs a model that learnt from uncut"):
        rcore_jax.Predictor(small_run).stream()
