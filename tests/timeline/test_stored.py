"""A frame model that a release stored gives that release's segments."""

import json
import shutil

import numpy as np
import pytest

import rcore_jax
from rcore_jax.evaluation.migrations import complete_settings
from rcore_jax.inference.classifier import ClipClassifier, InferenceOptions
from rcore_jax.runs.folder import RunFolder
from rcore_jax.timeline.frames import storage
from rcore_jax.timeline.frames.model import FrameModel
from rcore_jax.timeline.model import open_timeline_model
from rcore_jax.timeline.windows.model import WindowModel
from tests import commands
from tests.data import write_uncut
from tests.reference import DATA

STORED = DATA / "stored/v4/uncut"


@pytest.fixture
def run(tmp_path, monkeypatch):
    # The stored run's cache is a relative path.
    monkeypatch.chdir(tmp_path)
    return RunFolder(shutil.copytree(STORED / "run", tmp_path / "run"))


def assert_as_stored(found):
    expected = json.loads((STORED / "segments.json").read_text())
    for case, segments in found.items():
        assert segments == [pytest.approx(each, abs=2e-3) for each in expected[case]], case


def test_a_stored_frame_model_finds_the_segments_that_it_found(run):
    assert_as_stored(write_uncut.timelines(run.path, STORED / "new.webm"))


def test_a_frame_model_is_written_as_it_was_read(run):
    before = run.frame_model()
    storage.write(storage.read(run), run)
    np.testing.assert_equal(run.frame_model(), before)
    run.write_frame_model(before | {"format_version": np.array(99)})
    with pytest.raises(rcore_jax.UserError, match="Upgrade"):
        storage.read(run)


def test_a_frame_model_that_was_turned_off_as_an_option_of_the_head_stays_off(run):
    assert run.config.timeline.frame_model
    manifest = json.loads((run.path / "config.json").read_text())
    manifest["config"]["model"]["head"]["options"]["frames"] = False
    manifest["architecture"]["head"]["options"]["frames"] = False
    (run.path / "config.json").write_text(json.dumps(manifest))
    migrated = RunFolder(run.path)
    assert not migrated.config.timeline.frame_model
    assert migrated.config.model.head.options == migrated.architecture.head.options == {}

    settings = commands.metrics(run.path)["provenance"]["settings"]
    completed = complete_settings(settings | {"model.head.options.frames": False})
    assert completed == complete_settings(settings) | {"timeline.frame_model": False}


@pytest.mark.parametrize(
    ("options", "window", "engine"),
    [
        ({}, None, FrameModel),
        ({"verbs": ["Push"], "new_share": 0.5}, None, FrameModel),
        ({}, 2.0, WindowModel),
        ({"calibrated": True}, None, WindowModel),
        ({"objects": ["red", "green"]}, None, WindowModel),
    ],
)
def test_windows_serve_only_what_the_frame_model_cannot(run, monkeypatch, options, window, engine):
    loaded = []
    monkeypatch.setattr(ClipClassifier, "__init__", lambda *_: loaded.append("towers"))
    assert type(open_timeline_model(run, InferenceOptions(**options), window)) is engine
    assert loaded == (["towers"] if engine is WindowModel else [])
