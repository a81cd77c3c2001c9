"""What a timeline is written as, read back by the label reader and by FFmpeg."""

import csv
import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

from input_pipeline.errors import UserError
from rcore_jax.report.timeline_files import ReviewFolder
from rcore_jax.timeline.segments import Segment, Timeline
from tests.timeline.reviews import SEGMENTS, guesses_in, names, written
from tests.timeline.reviews import timeline as timeline


@pytest.mark.parametrize("name", ["timeline.csv", "day #1 50%.eaf", "."])
def test_it_reads_back_as_the_same_labels_even_after_a_move(timeline, tmp_path, name):
    written(dataclasses.replace(timeline, player_offset=0.25), tmp_path / "out")
    (moved := tmp_path / "moved").mkdir()
    for folder in "out", "my videos":
        shutil.move(tmp_path / folder, moved)
    clips = guesses_in(moved / "out" / name)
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
    assert len(guesses_in(tmp_path / "timeline.csv")) == 9


def test_a_second_command_keeps_the_earlier_videos_even_of_the_same_name(tmp_path):
    for folder, count in ("1", 3), ("2", 2), ("1", 1):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "a.mp4").touch()
        page = written(Timeline(tmp_path / folder / "a.mp4", SEGMENTS[:count], 10.0), tmp_path)
        assert page.name == {"1": "a.html", "2": "a-2.html"}[folder]
    for labels in tmp_path / "timeline.csv", tmp_path:
        assert sorted(c.source.path.parent.name for c in guesses_in(labels)) == [*"122"]


def test_commands_that_run_at_the_same_time_lose_nothing(tmp_path):
    videos = [tmp_path / folder / "a.mp4" for folder in "1234"]
    commands = [ReviewFolder(tmp_path / "out", [video], names()) for video in videos]

    def add(command, video):
        return command.add(Timeline(video, SEGMENTS, 10.0)).name

    with ThreadPoolExecutor(4) as pool:
        pages = list(pool.map(add, commands, videos))
    assert sorted(pages) == ["a-2.html", "a-3.html", "a-4.html", "a.html"]
    found = [row.source.path.resolve() for row in guesses_in(tmp_path / "out")]
    assert sorted(found) == sorted(3 * videos)


def test_an_edit_that_is_made_while_a_command_runs_is_not_overwritten(timeline, tmp_path):
    written(timeline, tmp_path)
    command = ReviewFolder(tmp_path, [tmp_path / "b.mp4"], names())
    table = tmp_path / "timeline.csv"
    table.write_bytes(corrected := table.read_bytes().replace(b"cup", b"mug"))
    with pytest.raises(UserError, match="were edited"):
        command.add(Timeline(tmp_path / "b.mp4", SEGMENTS, 10.0))
    assert table.read_bytes() == corrected


def test_a_video_named_like_a_formula_replaces_its_own_rows(tmp_path):
    for segments in SEGMENTS, SEGMENTS[:1]:
        written(Timeline(tmp_path / "-a.mp4", segments, 10.0), tmp_path)
    [clip] = guesses_in(tmp_path / "timeline.csv")
    assert clip.source.path == tmp_path / "-a.mp4"


def test_a_video_without_actions_leaves_the_others_readable(timeline, tmp_path):
    written(Timeline(tmp_path / "still.mp4", [], 10.0), tmp_path)
    assert not guesses_in(tmp_path)
    written(timeline, tmp_path)
    assert len(guesses_in(tmp_path)) == 3
