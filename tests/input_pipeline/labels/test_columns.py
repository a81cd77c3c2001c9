"""A table's columns under other names, in workbooks, and with one label for both parts."""

import datetime

import openpyxl
import pydantic
import pytest

from input_pipeline.errors import UserError
from input_pipeline.labels import label_files, phrases, read_labels, tables
from input_pipeline.settings import ReadingSettings

SPANS = [(0.5, 2.0), (3.0, 62.25)]


def read(path, **settings):
    """Also checks that the table, saved as `rcore split` saves it, needs no settings."""
    labels = read_labels(path, None, ReadingSettings(**settings))
    table = label_files.read_as_table(path, ReadingSettings(**settings))
    saved = (path if path.is_dir() else path.parent) / "saved.csv"
    tables.write_table(saved, [table.header, *(row.cells for row in table.rows)], table.delimiter)
    assert read_labels(saved).clips == labels.clips
    return labels


def spans(tmp_path, header, cells=("0.5,2", "3,62.25"), files=("a", "a"), **settings):
    rows = "".join(f"{file},open,box,{row}\n" for file, row in zip(files, cells, strict=True))
    (tmp_path / "l.csv").write_text(f"path,verb,object,{header}\n{rows}")
    sources = [clip.source for clip in read(tmp_path / "l.csv", **settings).clips]
    return [source.frames or (source.start, source.end) for source in sources]


@pytest.mark.parametrize(
    "header",
    [
        *("time_start,time_end", "t_start,t_end", "tstart,tend", "clip_start,clip_end"),
        *("onset,offset", "From,To", "in,out", "Time In,Time Out", "start,finish", "t0,t1"),
        *("startTime,endTime", "segmentStartSec,segmentEndSec", "start_at,end_at"),
        *("Start (in seconds),End (in seconds)", "Start (hh:mm:ss),End (hh:mm:ss)", "begin,until"),
    ],
)
def test_spellings_of_start_and_end(tmp_path, header, caplog):
    assert spans(tmp_path, header) == SPANS
    assert not caplog.text


@pytest.mark.parametrize("start", ["1.5 sec", "0:0:0:1:12", "-1"])
def test_a_time_that_cannot_be_read_is_not_dropped(tmp_path, start):
    with pytest.raises(UserError, match="is not a time"):
        spans(tmp_path, "from,to", [f"{start},{start}"] * 2)


def test_lengths_milliseconds_and_frames(tmp_path):
    assert spans(tmp_path, "start,length", ["0.5,1.5", "3,59.25"]) == SPANS
    assert spans(tmp_path, "start_ms,End (msec)", ["500,2000", "3000,62250"]) == SPANS
    assert spans(tmp_path, "first_frame,last_frame", ["0,4", "7,7"]) == [range(5), range(7, 8)]


@pytest.mark.parametrize(
    "header",
    [
        *("startFrame,endFrame", "frame_start,frame_end", "start,stop_frame"),
        *("offset,duration", "start_ms,end", "gesture_start,gesture_end", "Anfang,Ende", "t1,t2"),
    ],
)
def test_columns_that_may_be_times_are_refused_by_name(tmp_path, header):
    with pytest.raises(UserError, match="columns` setting") as refusal:
        spans(tmp_path, header)
    assert any(repr(name) in str(refusal.value) for name in header.split(","))


@pytest.mark.parametrize(
    ("header", "cells", "files"),
    [
        ("von,bis", ["0.5,2", "3,62.25"], "ab"),
        ("when,who", ["0:01-0:03,me", "0:04-0:09,me"], "ab"),
        ("timestamp,who", ["1,me", "2,me"], "ab"),
        ("time_start,who", ["2024-05-01 10:00,me", "2024-05-01 10:01,me"], "ab"),
        ("take,who", ["1,me", "2,me"], "aa"),
    ],
)
def test_less_likely_ones_get_a_warning(tmp_path, caplog, header, cells, files):
    assert spans(tmp_path, header, cells, files) == [(None, None)] * 2
    assert repr(header.partition(",")[0]) in caplog.text


def test_columns_that_are_no_times_change_nothing(tmp_path, caplog):
    cells = ["shelf,table,9.5,gripper,a.jpg", "box,bin,3,hand,b.jpg"]
    header = "from,to,length,end_effector,first_frame"
    assert spans(tmp_path, header, cells, "ab") == [(None, None)] * 2
    cells = ["0.5,2,12,50,7", "3,62.25,75,99,8"]
    assert spans(tmp_path, "start,end,first_frame,last_frame,out", cells) == SPANS
    assert not caplog.text


def test_the_columns_setting(tmp_path):
    assert spans(tmp_path, 'Anfang,"Ende, s"', columns="start=anfang, end=Ende, s") == SPANS
    assert spans(tmp_path, "end,start", columns={"start": "end", "end": "start"}) == SPANS
    assert spans(tmp_path, "from,to", columns="ignore=from,ignore=to") == [(None, None)] * 2
    found = spans(tmp_path, "start,a,b", ["9,0,4", "9,7,7"], columns="first_frame=a,last_frame=b")
    assert found == [range(5), range(7, 8)]
    with pytest.raises(UserError, match="names 'Beginn', but"):
        spans(tmp_path, "a,b", columns="start=Beginn")
    with pytest.raises(UserError, match="Write ours first"):
        spans(tmp_path, "a,b", columns="a=start")
    with pytest.raises(pydantic.ValidationError, match="not of the form"):
        ReadingSettings(columns="start")


def test_only_the_players_zero_changes_the_digest(tmp_path):
    spans(tmp_path, "start,end")
    usual, first, player = (
        read(tmp_path / "l.csv", time_zero=zero) for zero in (None, "first_frame", "player")
    )
    assert usual.digest() == first.digest() != player.digest()
    assert player.clips[0].source.time_zero == "player"


def test_rows_from_code_are_understood_alike():
    span = {"onset": datetime.timedelta(seconds=0.5), "offset": 2}
    (clip,) = read_labels([{"video": "a.mp4", "label": "open: box", **span}]).clips
    assert (clip.verb, clip.object, clip.source.span) == ("open", "box", (0.5, 2))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize(
    "as_stored",
    [
        float,
        str,
        lambda seconds: datetime.timedelta(seconds=seconds),
        lambda seconds: (datetime.datetime.min + datetime.timedelta(seconds=seconds)).time(),
    ],
)
def test_a_workbook_is_the_same_table(tmp_path, as_stored):
    header = ["id", "path", "verb", "object", "recording", "start", "end"]
    rows = [["007", "a.mp4", "open", "Tür", 3, 0, 2.04], [8, "a.mp4", "shut", 12, 3, 3, 3662.28]]
    tables.write_table(tmp_path / "l.csv", [header, *rows])
    stored = [[*row[:5], *map(as_stored, row[5:])] for row in rows]
    book = workbook(tmp_path / "l.xlsx", notes=[["hello"]], clips=[["Title"], [], header, *stored])
    book["clips"].merge_cells("E4:E5")
    book.save(tmp_path / "l.xlsx")
    labels = read(tmp_path / "l.xlsx")
    assert labels.clips == read(tmp_path / "l.csv").clips
    assert labels.clips[1].place == "line 5"


def test_workbooks_that_are_unclear(tmp_path, caplog):
    header, path = ["path", "verb", "object", "start"], tmp_path / "l.xlsx"
    workbook(
        path, May=[header, ["a", "x", "y"]], June=[header, ["b", "x", "y", datetime.time(1, 30)]]
    )
    with pytest.raises(UserError, match=r"\['May', 'June'\].*`sheet`"):
        read(path)
    assert [clip.id for clip in read(path, sheet="May").clips] == ["a"]
    assert read_labels(path, None, ReadingSettings(sheet="June")).clips[0].source.start == 5400
    assert "takes 1:30 for hours and minutes" in caplog.text
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        read(path)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *((text, ("open", "drawer")) for text in ("open drawer", "open_drawer", "open the drawer")),
        ("OpenDrawer", ("Open", "Drawer")),
        ("pick up a cup", ("pick up", "cup")),
        ("pick_up_cup", ("pick up", "cup")),
        ("put-down t-shirt", ("put-down", "t-shirt")),
        ("take out: bin bag", ("take out", "bin bag")),
        *((text, None) for text in ("idle", "pick up", "open top drawer", "a/b/c", "open:", "")),
    ],
)
def test_the_rule_for_one_label(label, expected):
    assert phrases.split_label(label) == expected


def test_a_map_settles_other_labels(tmp_path):
    (path := tmp_path / "l.csv").write_text("file,label\na,open top drawer\nb,Idle\nc,shut box")
    with pytest.raises(UserError, match=r"(?s)line 2: 'open top drawer'.*label_map"):
        read(path, label_form="pairs")
    (tmp_path / "map.csv").write_text("label,verb,object\nopen top drawer,open,top drawer\nidle,,")
    clips = read(path, label_map=str(tmp_path / "map.csv")).clips
    assert [(c.id, c.verb, c.object) for c in clips] == [
        ("a", "open", "top drawer"),
        ("c", "shut", "box"),
    ]
