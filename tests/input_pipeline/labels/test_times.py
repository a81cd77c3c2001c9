"""Times in other units, with gaps, or on another clock: read rightly, or refused with a way out."""

import datetime
import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.labels import time_units
from rcore_jax import cli
from tests.input_pipeline.labels.converting import advice, refusal, segments, videos, write
from tests.input_pipeline.labels.test_columns import read, workbook


def times_table(folder, header, *rows, frames=200, rate=2):
    text = f"path,label,{header}\n" + "".join(f"a.mp4,x{i},{row}\n" for i, row in enumerate(rows))
    return write(folder, {"l.csv": text, "a.mp4": None}, frames, rate)


def spans(labels, *flags):
    return [(start, end) for _, start, end, _ in segments(labels.parent, labels, *flags)]


def ways_out(labels):
    return advice(refusal(labels.parent, labels))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("start (mm.ss),end (mm.ss)", ["0.06,0.3", "1,1.30"]),
        ("Start [min.sec],End", ["0.06,0.30", "1.00,1.3"]),
        ("start_min,end_min", ["0.1,0.5", "1,1.5"]),
        ("Onset (in minutes),Duration (s)", ["0.1,24", "1:00,30"]),
        ("start (mm:ss:ff),end (mm:ss:ff)", ["00:06:00,00:30:00", "01:00:00,01:30:00"]),
        ("start (mm:ss:ms),end (mm:ss:ms)", ["00:06:000,00:30:000", "01:00:000,01:30:000"]),
        ("start (hh:mm:ss:ff),end", ["00:00:06:00,00:00:30", "00:01:00:00,00:01:30:00"]),
        ("start,end", ["00:06:00,00:30:00", "01:00:00,01:30:00"]),
        ("start,end,Start time", ["6,30,2024-05-01", "60,90,2024-05-01"]),
    ],
)
def test_units(tmp_path, header, rows):
    labels = times_table(tmp_path, header, *rows)
    assert spans(labels) == [(6, 30), (60, 90)]
    assert [clip.source.span for clip in read(labels).clips] == [(6, 30), (60, 90)]


def test_a_header_of_the_users_keeps_its_unit(tmp_path):
    labels = times_table(tmp_path, "von (min),bis (min)", "0.1,0.5", "1,1.5")
    assert spans(labels, ways_out(labels)[0]) == [(6, 30), (60, 90)]
    labels = times_table(tmp_path, "start (h),end (h)", "0.01,0.02")
    assert spans(labels) == [(36, 72)]
    assert spans(labels, "--time_unit=minutes") == [(0.6, 1.2)]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("start,end", ["110,129", "140,159"], [(55, 65), (70, 80)]),
        ("start,end", ["5000,9000", "60000,90500"], [(5, 9), (60, 90.5)]),
        ("start (mm.ss),end (mm.ss)", ["0.25,0.75"], [(15, 45)]),
        ("start (mm:ss),end (mm:ss)", ["0.05,1.3"], [(5, 90)]),
        ("start,end", ["0,5.78704E-05", "0.000694444,0.001041667"], [(0, 5), (60, 90)]),
        ("t_min,t_max", ["0.5,1", "2,3"], [(0.5, 1), (2, 3)]),
        ("start (s.ms),end (s.ms)", ["0.5,1", "2,3"], [(0.5, 1), (2, 3)]),
        ("start (m),end (m)", ["0.1,0.5", "1,1.5"], [(6, 30), (60, 90)]),
        ("start,end,unit", ["0.1,0.5,min"], [(6, 30)]),
        ("start (min),duration", ["0.5,1"], [(30, 90)]),
        ("start,end", ["00:01:500,01:02:250"], [(1.5, 62.25)]),
        ("start,end", ["0:00:01:500,0:01:02:250"], [(1.5, 62.25)]),
        ("start (mm:ss),end (mm:ss)", ["0:00:00,0:01:00"], [(0, 1)]),
        ("start,end", ["0:01:00,0:03:00"], [(1, 3)]),
        ("start,end", ["1,", "4,6"], [(1, 4), (4, 6)]),
        ("start,end", [",3", "4,6"], [(0, 3), (4, 6)]),
        ("time", ["0", "2.5"], [(0, 2.5), (2.5, 100)]),
    ],
)
def test_the_first_advice_gives_the_right_times(tmp_path, header, rows, expected):
    labels = times_table(tmp_path, header, *rows)
    assert spans(labels, ways_out(labels)[0]) == expected


def test_minutes_and_seconds_in_two_columns(tmp_path):
    labels = times_table(tmp_path, "start_min,start_sec,end_min,end_sec", "1,5,1,30")
    assert "join them" in refusal(tmp_path, labels)
    assert spans(labels, *ways_out(labels)) == [(5, 30)]


def test_minutes_that_a_workbook_made_hours(tmp_path):
    rows = [["a.mp4", "x", datetime.time(0, 5), datetime.time(0, 1, 2, 500_000)]]
    rows.append(["a.mp4", "y", datetime.time(1, 5), datetime.timedelta(hours=1, minutes=30)])
    workbook(tmp_path / "l.xlsx", clips=[["path", "label", "start", "end"], *rows])
    write(tmp_path, videos("a.mp4"), 200, 2)
    assert spans(tmp_path / "l.xlsx") == [(5, 62.5), (65, 90)]


@pytest.mark.parametrize("value", ["#VALUE!", "#N/A", "=1+1"])
@pytest.mark.parametrize("cell", ["B3", "C3", "D3"])
def test_a_cell_with_an_error_or_no_value(tmp_path, cell, value):
    rows = [["path", "start", "end", "label", "note"], ["a", 1, 3, "x", value], ["b", 4, 6, "y"]]
    book = workbook(tmp_path / "l.xlsx", clips=rows)
    assert spans(tmp_path / "l.xlsx") == [(1, 3), (4, 6)]
    book["clips"][cell] = value
    book.save(tmp_path / "l.xlsx")
    assert f"\n  {cell}, " in refusal(tmp_path, tmp_path / "l.xlsx")


def test_starts_with_no_ends(tmp_path):
    labels = times_table(tmp_path, "start,end", "0:05,", "0:00,", "0:02,", "0:02,")
    assert spans(labels) == [(5, 100), (0, 2), (2, 5), (2, 5)]
    assert spans(labels, "--empty_times=video_edge")[1] == (0, 100)


def test_frames_at_another_rate(tmp_path):
    labels = times_table(tmp_path, "first_frame,last_frame", "30,89")
    assert spans(labels) == [(15, 45)]
    assert spans(labels, "--frame_rate=30") == [(1, 3)]
    labels = times_table(tmp_path, "first_frame,last_frame,fps", "30,89,30", "30,89,2")
    assert spans(labels) == [(1, 3), (15, 45)]


def test_some_rows_in_seconds_and_others_in_frames(tmp_path):
    labels = times_table(tmp_path, "start,end,first_frame,last_frame", "1,2,,", ",,10,19")
    assert spans(labels) == [(1, 2), (5, 10)]


def test_timecode_at_the_videos_rate_or_at_a_given_one(tmp_path):
    labels = times_table(tmp_path, "in,out", "00:00:01:05,00:00:04:12", rate=25)
    assert spans(labels) == [(1.2, 4.48)]
    assert spans(labels, "--frame_rate=50") == [(1.1, 4.24)]
    assert "`frame_rate`" in refusal(tmp_path, labels, "--frame_rate=10")


@given(st.integers(0, 30 * 3600 * 3))
def test_drop_frame_timecode_names_its_frame(frame):
    # Ten minutes have 17,982 frames: 1,800 in the first, and 1,798 in each of the others.
    tens, rest = divmod(frame, 17982)
    number = frame + 18 * tens + 2 * max(0, (rest - 2) // 1798)
    seconds, frames = divmod(number, 30)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02};{frames:02}"
    rate = float(Fraction(30000, 1001))
    assert time_units.seconds(text, None, lambda: time_units.Timebase(rate)) == frame / rate


def test_timecode_counts_from_that_of_the_first_frame():
    timebase = time_units.Timebase(25, "01:00:00:00")
    assert time_units.seconds("01:00:02:05", None, lambda: timebase) == 2.2


def test_an_end_past_the_video(tmp_path, capsys):
    assert spans(times_table(tmp_path, "start,end", "90.5,102.5")) == [(90.5, 100)]
    labels = times_table(tmp_path, "start,end", "1,2", "90.5,120")
    assert "line 3" in refusal(tmp_path, labels)
    cli.main(["convert", f"--labels={labels}", "--no_check"])
    assert "a.mp4,90.5,120," in capsys.readouterr().out


BORIS = "Observation id,Source,Media duration (s),Start time,Behavior,Behavior type,{},Media file\n"
PLAYED = "o,player #1:D:/l/a.mp4;D:/l/b.mp4|player #2:D:/l/c.mp4,8.000;8.000|16.000,2024-01-01"


@pytest.mark.parametrize(
    "text",
    [
        BORIS.format("Start (s),Stop (s)")
        + f"{PLAYED},x,STATE,7,9,D:/l/a.mp4\n{PLAYED},y,STATE,10,12.5,D:/l/b.mp4\n",
        BORIS.format("Time")
        + f"{PLAYED},x,START,7,D:/l/a.mp4\n{PLAYED},x,STOP,9,D:/l/b.mp4\n"
        + f"{PLAYED},y,START,10,D:/l/b.mp4\n{PLAYED},y,STOP,12.5,D:/l/b.mp4\n",
    ],
    ids=["aggregated", "tabular"],
)
def test_boris_with_several_videos_in_an_observation(tmp_path, text):
    labels = write(tmp_path, {"e.csv": text} | videos("a.mp4", "b.mp4"))
    expected = [("a.mp4", 7, 8, "x"), ("b.mp4", 0, 1, "x"), ("b.mp4", 2, 4.5, "y")]
    assert segments(tmp_path, labels) == expected
    assert len(read(labels).clips) == 3
    write(tmp_path, {"e.csv": text.replace("8.000;8.000", "NA")})
    assert "several videos" in refusal(tmp_path, labels)


def test_an_earlier_boris_that_played_more_than_the_one_video(tmp_path):
    text = "Observation id,Media file,Total length,Behavior,Start (s),Stop (s)\no,a.mp4,{},x,5,7\n"
    assert spans(write(tmp_path, {"e.csv": text.format(8), "a.mp4": None})) == [(5, 7)]
    assert "several videos" in refusal(tmp_path, write(tmp_path, {"e.csv": text.format(12)}))


def label_studio(*more):
    values = [{"ranges": [{"start": 25, "end": 72}], "timelinelabels": ["x"]}, *more]
    results = [{"from_name": "labels", "value": value} for value in values]
    return json.dumps([{"data": {"video": "a.mp4"}, "annotations": [{"result": results}]}])


def test_label_studios_rate(tmp_path):
    labels = write(tmp_path, {"l.json": label_studio(), "a.mp4": None})
    default, videos_own = ways_out(labels)
    assert spans(labels, default) == [(1, 3)]
    assert spans(labels, videos_own) == [(2.4, 7.2)]
    write(tmp_path, {"l.json": label_studio({"framesCount": 96, "duration": 8.02, "sequence": []})})
    assert spans(labels) == [(2, 6)]
    write(tmp_path, {"l.json": label_studio(), "a.mp4": None}, rate=24)
    assert spans(labels) == [(1, 3)]
