"""Several sources of labels at once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_pipeline.clips import SPLITS
from input_pipeline.labels import read_labels, tables
from input_pipeline.settings import ReadingSettings
from input_pipeline.splits.split_tables import split_table
from tests import numbered_videos

SLOTS = st.dictionaries(
    st.tuples(st.sampled_from("ab"), st.integers(0, 3)), st.booleans(), min_size=1
)


def merged(folder, first, second, columns=("path", "start", "end", "verb", "object")):
    tables.write_table(folder / "first.csv", [columns, *first])
    tables.write_table(
        folder / "second.csv", [(*columns[:5], "checked", "probability", "seen"), *second]
    )
    reading = ReadingSettings(more_labels=[str(folder / "second.csv")])
    return read_labels(folder / "first.csv", None, reading).clips


@given(SLOTS, SLOTS.filter(lambda slots: any(slots.values())))
def test_checked_rows_replace_or_add_and_guesses_do_neither(tmp_path_factory, first, second):
    clips = merged(
        tmp_path_factory.mktemp("merge"),
        [(f"{video}.mp4", i, i + 1, "old", "x") for video, i in first],
        [(f"{video}.mp4", i, i + 1, "new", "x", int(c)) for (video, i), c in second.items()],
    )
    expected = dict.fromkeys(first, "old") | {slot: "new" for slot in second if second[slot]}
    found = [((c.source.path.stem, int(c.source.start)), c.verb) for c in clips]
    assert sorted(found) == sorted(expected.items())


def test_a_correction_of_a_test_recording_stays_out_of_training(tmp_path):
    first = [("a.mp4", 0, 1, "v", "x", "train"), ("b.mp4", 0, 1, "v", "x", "test")]
    second = [(f"{name}.mp4", 5, 6, "w", "x", 1) for name in "abc"]
    clips = merged(tmp_path, first, second, ("path", "start", "end", "verb", "object", "split"))
    splits = {c.source.path.stem: c.split for c in clips if c.verb == "w"}
    assert splits == {"a": "train", "b": "test", "c": "train"}


@pytest.mark.parametrize(("start", "end"), [(16, 20), (9, 19), (10, 11)])
def test_a_correction_takes_the_split_of_the_footage_that_it_shows(tmp_path, start, end):
    first = [("a.mp4", 10 * i, 10 * i + 10, "v", "x", s) for i, s in enumerate(SPLITS[::2] * 2)]
    columns = "path", "start", "end", "verb", "object", "split"
    clips = merged(tmp_path, first, [("a.mp4", start, end, "w", "x", 1)], columns)
    assert [c.split for c in clips if c.verb == "w"] == ["test"]


def test_so_does_a_correction_in_seconds_of_labels_in_frames(tmp_path):
    numbered_videos.write(tmp_path / "a.mp4", 120)
    first = "path,first_frame,last_frame,verb,object,split\na.mp4,6,17,v,x,train\n"
    (tmp_path / "first.csv").write_text(f"{first}a.mp4,84,107,v,x,test")
    (tmp_path / "second.csv").write_text("path,start,end,verb,object\na.mp4,7,9,w,x")
    reading = ReadingSettings(more_labels=tmp_path / "second.csv")
    clips = read_labels(tmp_path / "first.csv", None, reading).clips
    assert [(c.verb, c.split) for c in clips] == [("v", "train"), ("w", "test")]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([(10, 13, "new")], [(10, 13, "new"), (13, 30, "old")]),
        ([(10, 21, "new")], [(10, 21, "new"), (21, 30, "old")]),
        ([(15, 20, "new")], [(10, 15, "old"), (15, 20, "new"), (20, 30, "old")]),
        ([(10, 20, "old"), (20, 30, "idle")], [(10, 20, "old")]),
        ([(10, 30, "idle")], []),
        ([(25, 35, "unknown")], [(10, 25, "old")]),
        # What confirms a part of an action does not cut it in two.
        ([(12, 27, "old")], [(10, 30, "old")]),
        ([(8, 27, "old")], [(8, 30, "old")]),
        # Nor is a loose edge an action.
        ([(10.2, 29.9, "new")], [(10.2, 29.9, "new")]),
    ],
)
def test_later_covers_earlier_exactly_where_it_lies(tmp_path, later, expected):
    first = [("b.mp4", 0, 1, "old", "x"), ("a.mp4", 10, 30, "old", "x")]
    second = [("a.mp4", *row, "x" * (row[2] in ("old", "new")), 1) for row in later]
    _, *clips = merged(tmp_path, first, second)
    assert sorted((*clip.source.span, clip.verb) for clip in clips) == expected
    assert len({clip.id for clip in clips}) == len(clips)


def test_a_confirmed_action_does_not_take_in_its_repetition(tmp_path):
    first = [("a.mp4", 0, 4, "v", "x"), ("a.mp4", 4, 8, "v", "x")]
    clips = merged(tmp_path, first, [("a.mp4", 1, 5, "v", "x", 1)])
    assert sorted(clip.source.span for clip in clips) == [(0, 5), (5, 8)]


def test_a_label_of_a_whole_video_keeps_what_a_correction_leaves(tmp_path):
    numbered_videos.write(tmp_path / "a.mp4", 120)
    clips = merged(tmp_path, [("a.mp4", "", "", "old", "x")], [("a.mp4", 0, 4, "new", "x", 1)])
    assert [(*c.source.span, c.verb) for c in clips] == [
        (4, pytest.approx(10), "old"),
        (0, 4, "new"),
    ]


def test_labels_in_frames_are_cut_in_frames(tmp_path):
    for name, row in ("first", "0,99,old"), ("second", "30,59,new"):
        (tmp_path / f"{name}.csv").write_text(f"path,first_frame,last_frame,class\nframes,{row}")
    reading = ReadingSettings(more_labels=tmp_path / "second.csv")
    clips = read_labels(tmp_path / "first.csv", None, reading).clips
    assert [clip.source.frames for clip in clips] == [range(30), range(60, 100), range(30, 60)]


def test_each_file_may_have_columns_of_its_own_and_still_names_its_person(tmp_path):
    (tmp_path / "first.csv").write_text("Datei,start,end,Geste,person\na,0,10,hold: jar,Ann")
    (tmp_path / "second.csv").write_text("path,start,end,label,person\nb,2,3,twist lid,Ann")
    columns = "path=Datei,label=Geste,recording=person"
    reading = ReadingSettings(columns=columns, more_labels=tmp_path / "second.csv")
    clips = read_labels(tmp_path / "first.csv", None, reading).clips
    assert [(clip.verb, clip.recording) for clip in clips] == [("hold", "Ann"), ("twist", "Ann")]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("verb,object", ["open,box", "Idle,", "unknown,"]),
        ("label", ["open: box", "Idle", "unknown"]),
    ],
)
def test_idle_and_unknown_rows_need_no_object_and_are_no_clips(tmp_path, header, cells):
    rows = [f"{video}.mp4,{i},{i + 1},{cell}" for video in "abcd" for i, cell in enumerate(cells)]
    (tmp_path / "first.csv").write_text("\n".join([f"path,start,end,{header}", *rows]))
    labels = split_table(
        tmp_path / "first.csv", tmp_path / "split.csv", seed=0, unseen_share=0
    ).labels
    assert (labels.vocabulary.verbs, labels.vocabulary.objects) == (("open",), ("box",))
    assert [row.source.span for row in labels.idle] == [(1, 2)] * 4
    assert [row.source.span for row in labels.unknown] == [(2, 3)] * 4
    assert [row.split for row in labels.idle] == [clip.split for clip in labels.clips]


def test_among_cut_clips_idle_and_unknown_are_classes():
    labels = read_labels([{"path": f"{name}.mp4", "label": name} for name in ("idle", "unknown")])
    assert labels.vocabulary.verbs == ("idle", "unknown")
