"""`rcore convert`, and the slips in a table that it reads as it does a clean one."""

import subprocess
import sys

import pytest

from input_pipeline import video
from input_pipeline.labels import read_labels
from input_pipeline.settings import ReadingSettings
from rcore_jax import cli
from tests import numbered_videos
from tests.input_pipeline.labels.converting import clips, refusal, table, videos, write


def test_the_table_reads_back_as_the_same_clips_from_another_folder(tmp_path):
    text = (
        "id,file,verb,object,split,recording,tool,start,end\n"
        '@1,-a.mp4,=open,"box, red",train,-day,+key,0.5,2\n7,b.mp4,shut,Tür,test,,,,\n'
    )
    labels = write(tmp_path, {"in/l.csv": text} | videos("in/-a.mp4", "in/b.mp4"))
    for out in tmp_path / "in/t.csv", tmp_path / "elsewhere/t.csv":
        cli.main(["convert", f"--labels={labels}", f"--out={out}"])
        assert read_labels(out).clips == read_labels(labels).clips
    cells = [cell for row in table(labels.parent, labels) for cell in row.values()]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_frames_become_seconds_that_select_the_same_frames(tmp_path):
    ticks = [number + number // 3 for number in range(40)]
    numbered_videos.write(tmp_path / "a.mp4", 40, rate="30000/1001", ticks=ticks)
    labels = write(tmp_path, {"l.csv": "path,label,first_frame,last_frame\na,x,7,10\na,y,36,39\n"})
    table(tmp_path, labels)
    for clip, first in zip(read_labels(tmp_path / "converted.csv").clips, (7, 36), strict=True):
        shown = numbered_videos.indices(video.read_frames(clip.source, 4, 48))
        assert shown == list(range(first, first + 4))


def test_nothing_is_replaced_unasked(tmp_path):
    labels = write(tmp_path, {"l.csv": "path,label\na,x\n", "t.csv": "mine"})
    for out, message in ("l.csv", "themselves"), ("t.csv", "--overwrite"), ("t.xlsx", "t.csv"):
        with pytest.raises(SystemExit, match=message):
            cli.main(["convert", f"--labels={labels}", f"--out={tmp_path / out}"])
    assert (tmp_path / "t.csv").read_text() == "mine"


def test_it_prints_the_table_without_importing_jax(tmp_path):
    labels = write(tmp_path, {"l.csv": "path,label\na,x\n", "a.mp4": None})
    program = (
        "import sys, rcore_jax.cli as c; c.main(sys.argv[1:]); assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", program, "convert", f"--labels={labels}"]
    printed = subprocess.check_output(command, text=True)
    assert printed.splitlines() == ["path,start,end,label,split,recording", "a.mp4,,,x,,"]


@pytest.mark.parametrize(
    "typed", ["x/a.1", "X/A.1", "/Users/me/x/a.1.mp4", "C:\\me\\x\\a.1", "file:///home/x/a.1.mp4"]
)
def test_paths_as_people_type_them(tmp_path, typed):
    labels = write(tmp_path, {"l.csv": f"path,label\n{typed},y\n"} | videos("x/a.1.mp4", "x/a.mp4"))
    assert clips(tmp_path, labels) == [("x/a.1.mp4", "y", "")]


def test_paths_that_could_be_several_files_are_not_guessed(tmp_path):
    labels = write(tmp_path, {"l.csv": "path,label\na,x\n"} | videos("a.mp4", "a.mov"))
    assert "a.mov or a.mp4" in refusal(tmp_path, labels)
    write(tmp_path, {"l.csv": "path,label\n/no/cam1/a.mp4,x\n/no/cam2/a.mp4,y\n"})
    assert [path for path, *_ in clips(tmp_path, labels)] == ["/no/cam1/a.mp4", "/no/cam2/a.mp4"]
    write(tmp_path, {"l.csv": "path,label,start,end\na.mp4,x,1,2\n,y,3,4\n"})
    assert "only on its first row" in refusal(tmp_path, labels)


@pytest.mark.parametrize(
    ("header", "cells", "splits"),
    [
        ("subset", ["training", "Testing"], ["train", "test"]),
        ("Set", ["test", "test"], ["test", "test"]),
        ("Usage", ["train", "validation"], ["train", "val"]),
        ("set", ["1", "2"], ["", ""]),
        ("kind", ["training", "training"], ["", ""]),
    ],
)
def test_other_columns_that_give_the_split(tmp_path, header, cells, splits):
    labels = write(tmp_path, {"l.csv": f"path,label,{header}\na,x,{cells[0]}\nb,y,{cells[1]}\n"})
    assert [split for *_, split in clips(tmp_path, labels)] == splits


@pytest.mark.parametrize(
    ("names", "are_pairs"),
    [
        (["HorseRiding", "IceDancing", "TableTennis"], False),
        (["bench press", "leg press", "pull ups"], False),
        (["PlayingGuitar", "PlayingPiano", "HorseRiding", "HorseRace"], False),
        (["open_drawer", "close_drawer", "open_door"], True),
        (["open: drawer", "wipe: table"], True),
    ],
)
def test_labels_are_split_only_on_a_grid(tmp_path, names, are_pairs):
    text = "path,label\n" + "".join(f"{number}.mp4,{name}\n" for number, name in enumerate(names))
    labels = write(tmp_path, {"l.csv": text})
    assert read_labels(labels).vocabulary.has_objects == are_pairs
    table(tmp_path, labels, "--label_form=plain")
    assert [clip.verb for clip in read_labels(tmp_path / "converted.csv").clips] == names


def test_idle_and_unknown_rows_are_written_too(tmp_path):
    text = "path,start,end,verb,object\na,0,2,open,box\na,2,4,idle,\na,4,6,unknown,\n"
    labels = write(tmp_path, {"l.csv": text, "a.mp4": None})
    table(tmp_path, labels)
    given, written = read_labels(labels), read_labels(tmp_path / "converted.csv")
    assert (written.clips, written.idle, written.unknown) == (
        given.clips,
        given.idle,
        given.unknown,
    )
    assert len(written.idle) == len(written.unknown) == 1


def test_a_table_that_was_split_reads_alike_with_the_same_settings(tmp_path):
    rows = "".join(f"{number}.mp4,{'xy'[number % 2]},0.5,1\n" for number in range(20))
    labels = write(tmp_path, {"l.csv": f"path,label,von,bis\n{rows}"})
    flags = ["--columns=start=von,end=bis", "--time_unit=minutes"]
    cli.main(["split", f"--labels={labels}", f"--out={tmp_path / 's.csv'}", *flags])
    settings = ReadingSettings(columns="start=von,end=bis", time_unit="minutes")
    found = read_labels(tmp_path / "s.csv", None, settings)
    assert {clip.source.span for clip in found.clips} == {(30, 60)}
