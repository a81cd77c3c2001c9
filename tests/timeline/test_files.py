"""What a timeline is written as, read back by the label reader and by FFmpeg."""

import csv
import dataclasses
import os
import shutil

import av
import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import read_labels
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline
from tests.timeline.reviews import SEGMENTS, names, rows_of, written
from tests.timeline.reviews import timeline as timeline


@pytest.mark.parametrize("name", ["timeline.csv", "day #1 50%.eaf", "."])
def test_it_reads_back_as_the_same_labels_even_after_a_move(timeline, tmp_path, name):
    written(dataclasses.replace(timeline, player_offset=0.25), tmp_path / "out")
    (moved := tmp_path / "moved").mkdir()
    for folder in "out", "my videos":
        shutil.move(tmp_path / folder, moved)
    clips = read_labels(moved / "out" / name).clips
    assert [(c.source.start, c.source.end, c.verb, c.object) for c in clips] == [
        (s.start + 0.25, s.end + 0.25, s.verb, s.object) for s in SEGMENTS
    ]
    assert {(c.source.path.resolve(), c.source.time_zero) for c in clips} == {
        (moved / "my videos" / timeline.path.name, "player")
    }


def test_ffmpeg_reads_the_subtitles_and_a_spreadsheet_runs_nothing(timeline, tmp_path):
    late = Segment(3599.9996, 3661.5, "a", "b", 1.0, True)
    page = written(dataclasses.replace(timeline, segments=[*SEGMENTS, late]), tmp_path)
    with av.open(str(page.with_suffix(".vtt"))) as container:
        cues = [(p.pts, p.duration, bytes(p).decode()) for p in container.demux() if p.size]
    times = [(500, 1750), (2250, 1750), (7125, 1875), (3_600_000, 61_500)]
    assert [cue[:2] for cue in cues] == times
    assert cues[1][2] == '=1+1 · a "lid", --&gt; big (50%)'
    with (tmp_path / "timeline.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_corrections_are_never_overwritten(timeline, tmp_path):
    written(timeline, tmp_path)
    written(timeline, tmp_path)
    table = tmp_path / "timeline.csv"
    table.write_bytes(corrected := table.read_bytes().replace(b"cup", b"mug"))
    with pytest.raises(UserError, match=r"(?s)were edited.*timeline\.csv"):
        written(timeline, tmp_path)
    assert table.read_bytes() == corrected


def test_videos_of_one_name_get_files_of_their_own(tmp_path):
    videos = [tmp_path / name for name in ("1/a.mp4", "2/A.mov", "a-2.mp4")]
    output = ReviewFolder(tmp_path, videos, names())
    pages = [output.add(Timeline(video, SEGMENTS, 10.0)).name for video in videos]
    assert pages == ["a.html", "A-3.html", "a-2.html"]
    assert len(read_labels(tmp_path / "timeline.csv").clips) == 9


def test_a_second_command_keeps_the_earlier_videos_even_of_the_same_name(tmp_path):
    for folder, count in ("1", 3), ("2", 2), ("1", 1):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "a.mp4").touch()
        page = written(Timeline(tmp_path / folder / "a.mp4", SEGMENTS[:count], 10.0), tmp_path)
        assert page.name == {"1": "a.html", "2": "a-2.html"}[folder]
    for labels in tmp_path / "timeline.csv", tmp_path:
        assert sorted(c.source.path.parent.name for c in read_labels(labels).clips) == [*"122"]


@pytest.mark.parametrize("name", ["timeline.csv", "day #1 50%.eaf"])
def test_the_folder_stands_for_whichever_file_was_corrected(timeline, tmp_path, name, caplog):
    out = written(timeline, tmp_path / "out").parent
    [other] = {"timeline.csv", "day #1 50%.eaf"} - {name}
    (out / name).write_bytes((out / name).read_bytes().replace(b"cup", b"mug"))
    assert rows_of(read_labels(out))[-1] == (7.125, 9.0, "pick up", "mug")
    assert "are not read" not in caplog.text
    assert rows_of(read_labels(out / other))[-1][-1] == "cup"
    assert f"The corrections in {name} are not read" in caplog.text
    (out / other).write_bytes((out / other).read_bytes().replace(b"cup", b"jug"))
    with pytest.raises(UserError, match=r"Both .* were edited"):
        read_labels(out)


def test_guesses_are_never_taken_for_truth_without_a_word(timeline, tmp_path, caplog):
    table = written(timeline, tmp_path).with_name("timeline.csv")
    for labels in table, tmp_path:
        caplog.clear()
        assert len(read_labels(labels).clips) == 3
        assert "guesses are taken as true, 3 in all" in caplog.text
    with table.open(encoding="utf-8", newline="") as file:
        rows = [*csv.DictReader(file)]
    rows[2]["checked"] = "TRUE"
    assert rows_of(read_labels(rows)) == [(7.125, 9.0, "pick up", "cup")]
    assert "not marked as checked are left out: 2 in all" in caplog.text


def test_a_video_named_like_a_formula_replaces_its_own_rows(tmp_path):
    for segments in SEGMENTS, SEGMENTS[:1]:
        written(Timeline(tmp_path / "-a.mp4", segments, 10.0), tmp_path)
    [clip] = read_labels(tmp_path / "timeline.csv").clips
    assert clip.source.path == tmp_path / "-a.mp4"


def test_a_video_without_actions_leaves_the_others_readable(timeline, tmp_path):
    written(Timeline(tmp_path / "still.mp4", [], 10.0), tmp_path)
    with pytest.raises(UserError):
        read_labels(tmp_path)
    written(timeline, tmp_path)
    assert len(read_labels(tmp_path).clips) == 3


@pytest.mark.parametrize("left", [0, 1])
def test_what_a_pages_last_table_lacks_was_deleted(tmp_path, left, caplog):
    for name in "ab":
        written(Timeline(tmp_path / f"{name}.mp4", SEGMENTS, 10.0), tmp_path)
    lines = (tmp_path / "timeline.csv").read_text(encoding="utf-8").splitlines()
    for age, (name, rows) in enumerate([("a.corrected (1).csv", left), ("a.corrected.csv", 3)]):
        (tmp_path / name).write_text("\n".join(lines[: 1 + rows]), encoding="utf-8")
        os.utime(tmp_path / name, (100 - age,) * 2)
    videos = sorted(clip.source.path.stem for clip in read_labels(tmp_path).clips)
    assert videos == ["a"] * left + ["b"] * 3
    assert "replace a.corrected.csv" in caplog.text
