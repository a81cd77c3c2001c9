"""A stored run whose label file is now read otherwise keeps the clips that it began with."""

import json
import shutil

import pytest

from input_pipeline.clips import Clip, Source
from input_pipeline.labels import Labels
from input_pipeline.settings import DataSettings
from rcore_jax.runs import training_labels
from rcore_jax.runs.folder import RunFolder
from rcore_jax.training import resuming
from tests.reference import DATA

# A table, the settings that it was read with, and the ids, names and segments that format 4 found.
CASES = {
    "two words": (
        "label\na.mp4,HorseRiding\nb.mp4,TableTennis",
        {},
        [("a.mp4", "Horse", "Riding", {}), ("b.mp4", "Table", "Tennis", {})],
    ),
    "no ends": (
        "label,start\na.mp4,open box,1\na.mp4,shut door,5",
        {},
        [
            ("a.mp4@1.0-", "open", "box", {"start": 1.0}),
            ("a.mp4@5.0-", "shut", "door", {"start": 5.0}),
        ],
    ),
    "a unit": (
        "label,start (mm.ss),end (mm.ss)\na.mp4,sand,1.05,1.3",
        {},
        [("a.mp4@1.05-1.3", "sand", "", {"start": 1.05, "end": 1.3})],
    ),
    "a rate": (
        "label,first_frame,last_frame\na.mp4,sand,30,89",
        {"frame_rate": 30},
        [("a.mp4@frames30-89", "sand", "", {"frames": range(30, 90)})],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_reads_them_as_it_did_until_they_change(tmp_path, case, caplog):
    text, settings, rows = CASES[case]
    table = tmp_path / "l.csv"
    table.write_text(f"path,{text}")
    clips = []
    for id_, verb, object_, segment in rows:
        source = Source(tmp_path / id_.partition("@")[0], **segment)
        clips.append(Clip(id_, verb, object_, source, None))
    folder = shutil.copytree(DATA / "stored/v4/run", tmp_path / "run")
    manifest = json.loads((folder / "config.json").read_text())
    manifest["config"]["data"] |= {"dataset": "custom", "labels": str(table)} | settings
    manifest["labels_digest"] = Labels(table, tuple(clips)).digest()
    (folder / "config.json").write_text(json.dumps(manifest))

    run = RunFolder(folder)
    assert list(training_labels.read_again(run).clips) == clips
    assert "as an earlier release read them" in caplog.text
    asked = DataSettings(labels=str(table), **settings)
    assert resuming.as_begun(run.config, run).data != run.config.data
    table.write_text(f"path,{text}".replace("a.mp4", "c.mp4"))
    assert training_labels.reading_as_begun(run, asked) == asked
