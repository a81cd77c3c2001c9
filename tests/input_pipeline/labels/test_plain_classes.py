"""Labels that are classes or sentences, and not a verb and an object."""

import logging

import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import drafts, read_labels, tables
from input_pipeline.settings import ReadingSettings
from tests import commands
from tests.input_pipeline.labels.test_columns import read


def table(path, labels, column="label"):
    tables.write_table(
        path, [("path", column), *((f"{path.stem}{i}", x) for i, x in enumerate(labels))]
    )
    return path


def pairs(labels):
    return [(clip.verb, clip.object) for clip in labels.clips]


@pytest.mark.parametrize(
    "labels",
    [
        ["Walk forward", "Sit down", "Turn", "Standing"],
        ["Walk forward", "Turn left"],
        ["Giro 360", "Paso 2"],
        ["open drawer", "close drawer", "idle"],
        ["Pick up the cube, then drop it in the bin", "Pick up the bottle."],
        ["Pick up the bottle."],
        ["Open the drawer, take the spoon"],
        ["Turn on/off the light"],
        ["Open the box - take the pen"],
        ["G1", "17"],
        ["Nimm den Stift, leg ihn in die Tasse"],
        ["pick up marker, put in cup"],
        ["Step 1: pick up the marker"],
        ["Step 1", "Step 2"],
        ["A", "A-"],
    ],
    ids=lambda labels: labels[0],
)
def test_the_whole_file_is_plain_if_any_label_is(tmp_path, labels, caplog):
    caplog.set_level(logging.INFO)
    found = read(table(tmp_path / "l.csv", labels))
    assert pairs(found) == [(label, "") for label in labels]
    assert not found.vocabulary.has_objects
    assert "read as plain classes" in caplog.text


@pytest.mark.parametrize(
    ("labels", "suggests_a_map"),
    [(["fall", "lying", "sit down"], False), (["open door", "close door", "wave"], True)],
)
def test_a_map_is_suggested_only_if_most_labels_are_pairs(tmp_path, labels, suggests_a_map, caplog):
    caplog.set_level(logging.INFO)
    read(table(tmp_path / "l.csv", labels))
    assert ("--draft_map" in caplog.text) == suggests_a_map


def test_pairs_stay_pairs_unless_the_setting_or_the_header_says_otherwise(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    labels = ["open | drawer", "move left: 17", "take out, bin bag", "open: IT rack."]
    split = [("open", "drawer"), ("move left", "17"), ("take out", "bin bag"), ("open", "IT rack.")]
    whole, path = [(label, "") for label in labels], tmp_path / "l.csv"
    assert pairs(read(table(path, labels))) == split
    assert "set `label_form` to plain" in caplog.text
    assert pairs(read(path, label_form="plain")) == whole
    assert pairs(read(table(path, labels, "Class"))) == whole
    assert pairs(read(path, label_form="pairs")) == split


def test_a_map_of_some_labels_does_not_make_an_object_of_a_direction(tmp_path):
    path = table(tmp_path / "l.csv", ["Walk forward", "Sit down"])
    (tmp_path / "map.csv").write_text("label,verb,object\nSit down,sit on,chair")
    with pytest.raises(UserError, match="line 2: 'Walk forward'"):
        read(path, label_map=str(tmp_path / "map.csv"))
    (tmp_path / "map.csv").write_text("label,verb,object\nSit down,Rest,")
    assert pairs(read(path, label_map=str(tmp_path / "map.csv"))) == [
        ("Walk forward", ""),
        ("Rest", ""),
    ]


def test_further_labels_are_of_the_first_ones_kind(tmp_path):
    more = ReadingSettings(more_labels=[table(tmp_path / "b.csv", ["wash dishes", "turn."])])
    found = read_labels(table(tmp_path / "a.csv", ["Turn", "Turn"]), None, more)
    assert pairs(found) == [(name, "") for name in ("Turn", "Turn", "wash dishes", "Turn")]
    (tmp_path / "b.csv").write_text("path,verb,object\nb,open,door")
    with pytest.raises(UserError, match="mix plain classes"):
        read_labels(tmp_path / "a.csv", None, more)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Pick up the marker and put it in the cup", ("put in", "marker")),
        ("Take the lid off the pot and place it on the table", ("take off", "lid")),
        ("Close the left cabinet door.", ("close", "door")),
        ("Slide the mug left", ("slide", "mug")),
        ("Turn the light on", ("turn on", "light")),
        ("Use the towel to wipe the table", ("wipe", "table")),
        ("Walk forward", ("Walk forward", "")),
    ],
)
def test_a_draft(sentence, expected):
    assert drafts.draft(sentence) == expected


def test_the_drafted_map_can_be_used_and_is_never_overwritten(tmp_path):
    labels = ["Open the top drawer.", "open the top drawer", "=Push the block to the left"]
    path, out = table(tmp_path / "l.csv", labels), tmp_path / "map.csv"
    commands.call(*(words := ("audit", f"--labels={path}", f"--draft_map={out}")))
    assert pairs(read(path, label_map=str(out))) == [*[("open", "drawer")] * 2, ("push", "block")]
    assert "\n=" not in out.read_text()
    assert "may hold your corrections" in commands.refusal(*words)
